"""Dates and times as people write them."""

from datetime import date, datetime

import polars as pl

from knearest.files.gaps import AMONG_VALUES
from knearest.files.options import Order

CLOCK = (
    r"(?<hour>\d\d?)(?::|\.)(?<minute>\d\d)(?:[:.](?<second>\d\d(?:\.\d+)?))? ?(?<half>[ap])?(?:\.?m\.?)?"
    r" ?(?:z|utc|gmt|(?<zone>[-+]\d\d):?(?<zone_minute>\d\d)?)?"
)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DAY, YEAR, BREAK = r"(?<day>\d\d?)(?:st|nd|rd|th)?", r"(?<year>\d{4}|\d\d)", r"[-/., ]{1,2}"
# "either" and "other" are the day and the month, in the order of the file.
SPELLINGS = (
    r"(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)",
    rf"(?<either>\d\d?)[-/](?<other>\d\d?)[-/]{YEAR}",
    r"(?<day>\d\d?)\. ?(?<month>\d\d?)\. ?(?<year>\d{4})",
    r"(?<day>\d\d)\.(?<month>\d\d)\.(?<year>\d\d)",
    rf"{WEEKDAY}{DAY}{BREAK}(?<month>{MONTH}){BREAK}{YEAR}",
    rf"{WEEKDAY}(?<month>{MONTH}){BREAK}{DAY}{BREAK}{YEAR}",
    r"(?<year>(?:19|20)\d\d)-(?<month>0\d|1[012])",
    rf"(?<month>{MONTH}){BREAK}(?<year>\d{{4}})",
)
COMPACT = r"(?<year>\d{4})(?<month>\d\d)(?<day>\d\d)"
SERIAL_ORIGIN = datetime(1899, 12, 30)  # day 0 of spreadsheets
TICKS_A_DAY = {"d": 1, "ms": 86_400_000, "us": 86_400_000_000, "ns": 86_400_000_000_000}
FIELDS = ("year", "month", "day", "either", "other")
ORDERS: tuple[Order, ...] = ("day-first", "month-first")
TEXT = pl.col("text")  # a cell in lower case


def _whole(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _since_midnight() -> pl.Expr:
    """The clock's fields as a duration, in UTC where a zone is given; null if they are no time of day."""
    half, hour, minute = pl.col("half"), _whole("hour").fill_null(0), _whole("minute").fill_null(0)
    second = pl.col("second").cast(pl.Float64, strict=False).fill_null(0)
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    sign = 1 - 2 * pl.col("zone").str.starts_with("-")
    offset = (_whole("zone") * 60 + sign * _whole("zone_minute").fill_null(0)).fill_null(0)
    since = pl.duration(minutes=hours * 60 + minute - offset, microseconds=(second * 1e6).round().cast(pl.Int64))
    return pl.when(hour < 24, minute < 60, second < 61).then(since)


def _moment(order: Order) -> pl.Expr:
    day, month = ("either", "other") if order == "day-first" else ("other", "either")
    named = pl.col("month").str.head(3).replace_strict(MONTHS, range(1, 13), default=None, return_dtype=pl.Int64)
    year = _whole("year")
    year = pl.when(pl.col("year").str.len_bytes() > 2).then(year).otherwise((year - 69) % 100 + 1969)
    iso = pl.format(
        "{}-{}-{}", year, pl.coalesce(_whole("month"), named, _whole(month)), pl.coalesce(_whole("day"), _whole(day), 1)
    )
    return (iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False) + _since_midnight()).alias(order)


def _as_dates(distinct: pl.DataFrame, expected: bool) -> pl.DataFrame:
    """Each cell with its moment in either order, by the first spelling that it fits."""
    readings = []
    for spelling in (*SPELLINGS, COMPACT) if expected else SPELLINGS:
        pattern = f"^{spelling}(?:(?:t|,? +){CLOCK})?$"
        if len(distinct) and (fits := distinct["text"].str.contains(pattern)).any():
            parts = distinct.filter(fits).select("cell", TEXT.str.extract_groups(pattern).struct.unnest())
            parts = parts.with_columns(pl.lit(None, pl.String).alias(name) for name in FIELDS if name not in parts)
            readings.append(parts.select("cell", *map(_moment, ORDERS)))
            distinct = distinct.filter(~fits)
    serial = TEXT.str.extract(r"^(\d{5}([.,]\d+)?)$").str.replace(",", ".").cast(pl.Float64, strict=False)
    moment = pl.lit(SERIAL_ORIGIN) + pl.duration(seconds=(serial * 86400).round().cast(pl.Int64))
    rest = distinct.select("cell", *(pl.when(expected).then(moment).alias(order) for order in ORDERS))
    return pl.concat([*readings, rest])


def _as_times(distinct: pl.DataFrame) -> pl.DataFrame:
    """Each cell with its time of day, under both orders."""
    parts = distinct.with_columns(TEXT.str.extract_groups(f"^{CLOCK}$").struct.unnest())
    # 12.30 is a number; 12:30 and 12.30.00 are times.
    is_time = pl.col("hour").is_not_null() & (TEXT.str.contains(":") | pl.col("second").is_not_null())
    time = pl.when(is_time).then((pl.lit(SERIAL_ORIGIN) + _since_midnight()).dt.time())
    return parts.select("cell", *(time.alias(order) for order in ORDERS))


def _most_read(readings: pl.DataFrame) -> int:
    return max(readings[order].count() for order in ORDERS)


class Dates:
    """A column of text, read as dates in either order, or as times of day.

    `orders` are the readings that fit best: none if the order makes no difference, both if the column cannot tell.
    Where `expected` is true, spreadsheets' serial numbers and 20240131 are dates too.
    """

    def __init__(self, cells: pl.Series, expected: bool = False) -> None:
        self.cells, cell = cells, pl.col("cell")
        distinct = cells.drop_nulls().unique().alias("cell").to_frame().filter(~cell.str.contains(AMONG_VALUES))
        distinct = distinct.with_columns(text=cell.str.normalize("NFKC").str.to_lowercase())
        self.distinct = _as_dates(distinct, expected)
        if _most_read(self.distinct) < len(distinct):
            self.distinct = max(self.distinct, _as_times(distinct), key=_most_read)
        most = _most_read(self.distinct)
        self.share = most / max(1, len(distinct))  # of the distinct cells, those that can be read
        self.orders = [it for it in ORDERS if self.distinct[it].count() == most] if len(self.ambiguous()) else []

    def values(self, order: Order) -> pl.Series:
        """Dates, datetimes or times; null for a gap and for a cell that is none of these."""
        found = self.distinct[order]
        if found.dtype == pl.Datetime and (found == found.dt.truncate("1d")).all():
            found = found.dt.date()
        return self.cells.replace_strict(self.distinct["cell"], found, default=None, return_dtype=found.dtype)

    def odd(self, order: Order) -> pl.Series:
        """The distinct cells that are neither dates nor gaps."""
        return self.distinct.filter(pl.col(order).is_null())["cell"]

    def ambiguous(self) -> pl.Series:
        """The distinct cells whose value depends on the order."""
        return self.distinct.filter(pl.col("day-first").ne_missing(pl.col("month-first")))["cell"]


def beyond_calendar(moments: pl.Series) -> pl.Series:
    """A mask of the dates or datetimes outside the years 1 to 9999, which Python cannot hold."""
    days = moments.to_physical() // TICKS_A_DAY[getattr(moments.dtype, "time_unit", "d")]
    return ~days.is_between((date.min - date(1970, 1, 1)).days, (date.max - date(1970, 1, 1)).days)


def may_be_dates(cells: pl.Series) -> bool:
    """A quick look at the first cells, which spares most text columns the full reading."""
    return cells.drop_nulls().head(200).str.contains(rf"(?i)\d[-/.:]\s?\d|{MONTH}\W+\d").any()
