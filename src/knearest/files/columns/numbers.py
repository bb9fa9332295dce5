"""Numbers as people write them: 1,234.5, 1.234,5, $12, (7), 45% or 12 kg."""

from typing import Literal

import polars as pl

from knearest.files.frames import columns_where, columns_with
from knearest.files.gaps import AMONG_VALUES
from knearest.files.options import Mark

CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Rs\.?"
PARTS = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<before>{CURRENCY})? ?(?<inner>[-+(])? ?"
    r"(?<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?<exponent>[eE][-+]?\d+)?"
    rf"(?<space> )?(?<after>%|{CURRENCY}|[\p{{L}}°][\p{{L}}/°23]{{0,9}})?(?<minus>-)?(?<close>\))?$"
)
# The whole part, plain or in groups of three (of two in India), then the fraction.
DIGITS: dict[Mark, str] = {
    "point": r"^(\d*|[1-9]\d{0,2}([,'’ ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$",
    "comma": r"^(\d*|[1-9]\d{0,2}([.'’ ]\d{3})+)(,\d+)?$",
}
THOUSANDS: dict[Mark, str] = {"point": "[,'’ ]", "comma": "[.'’ ]"}
SURE_POINT = r"\.(\d{0,2}|\d{4,})($|[eE])|(^|[-+])0?\.|\d{4}\."  # a point that cannot be a thousands mark
INFINITE = r"^[-+]?((?i:inf|infinity)|∞)$"
CODE = r"^(0\d+|\d{16,})$"  # as numbers these would lose their zeros or their last digits
UNIT = pl.col("unit")


class Numbers:
    """A column of text, read as numbers with either decimal mark.

    `marks` are the readings that fit best: none if the mark makes no difference, both if the column cannot tell.
    `unit` is the currency, % or unit to expect; if it is None, the column's commonest is taken.
    """

    def __init__(self, cells: pl.Series, unit: str | None = None) -> None:
        self.cells, parts = cells, _parts(cells)
        self.unit = unit or _commonest_unit(parts, any_word=unit is None)
        # Each distinct cell with its count and its value by either mark.
        self.distinct = parts.select("cell", "count", *(_value(mark, self.unit) for mark in DIGITS))
        self.marks: list[Mark] = []
        point, comma = self.distinct["point"], self.distinct["comma"]
        if not point.eq_missing(comma).all():
            most = max(point.count(), comma.count())
            self.marks = [mark for mark in DIGITS if self.distinct[mark].count() == most]
        self.likeliest_mark: Mark = self.marks[0] if self.marks else "point"

    def values(self, mark: Mark) -> pl.Series:
        """The values, null for a gap and for a cell that is no number."""
        values = self.cells.replace_strict(self.distinct["cell"], self.distinct[mark], default=None)
        return narrowed(values.cast(pl.Float64).to_frame()).to_series()

    def odd(self, mark: Mark) -> pl.Series:
        """The distinct cells that are neither numbers nor gaps."""
        return self.distinct.filter(pl.col(mark).is_null())["cell"]

    def ambiguous(self) -> pl.Series:
        """The distinct cells whose value depends on the mark."""
        return self.distinct.filter(pl.col("point").ne_missing(pl.col("comma")))["cell"]

    def verdict(self) -> Literal["numbers", "mostly", "text"]:
        """Whether this is a column of numbers (even if a few cells are not), of text, or of categories that are
        mostly numbers, such as ticket codes or 0, 1, 2, 3+."""
        value = pl.col(self.likeliest_mark)
        numbers, odd = self.distinct.filter(value.is_not_null()), self.distinct.filter(value.is_null())
        n_numbers, n_odd = numbers["count"].sum(), odd["count"].sum()
        if not len(odd):
            return "numbers" if len(numbers) else "text"
        many_values = len(numbers) >= max(10, 9 * len(odd))
        if n_numbers <= n_odd and not many_values:
            return "text"
        fractions = numbers.select((value % 1 != 0).mean()).item() > 0.5
        return "numbers" if many_values or fractions or n_odd <= max(2, n_numbers // 1000) else "mostly"


def _parts(cells: pl.Series) -> pl.DataFrame:
    """Each distinct cell with its count, the groups of PARTS, and its unit. Gaps are left out."""
    cell = pl.col("cell")
    distinct = cells.drop_nulls().alias("cell").value_counts().filter(~cell.str.contains(f"{AMONG_VALUES}|{INFINITE}"))
    spelt = cell.str.normalize("NFKC").str.replace_all("[−–]", "-").str.replace_all(r"\s+", " ")
    parts = distinct.with_columns(spelt.str.extract_groups(PARTS).struct.unnest())
    return parts.with_columns(unit=pl.coalesce("before", "after", pl.lit("")))


def _commonest_unit(parts: pl.DataFrame, any_word: bool) -> str:
    """A currency if there is one; otherwise %, nothing, or with `any_word` a unit such as kg."""
    is_currency = UNIT.str.contains(f"^({CURRENCY})$")
    # Letters straight after a few digits make a name, as in "3rd" or "4WD".
    measured = (pl.col("space").is_not_null() | (pl.len() > 20)) & any_word
    usable = parts.filter(pl.col("digits").is_not_null(), is_currency | UNIT.is_in(["", "%"]) | measured)
    usable = usable.filter(is_currency) if usable.select(is_currency.any()).item() else usable
    ranked = usable.group_by("unit").agg(pl.col("count").sum()).sort("count", "unit")
    return ranked["unit"][-1] if len(ranked) else ""


def _value(mark: Mark, unit: str) -> pl.Expr:
    """The number that a cell's parts spell, in a column of this unit; null if they spell none."""
    # A bare 45 among percentages could be 45% or 4,500%.
    bare = (UNIT == "") & (pl.col("digits").str.contains("^[0.,]+$") | (unit != "%"))
    bracketed = pl.col("open").is_not_null() | pl.col("inner").eq_missing("(")
    sound = (UNIT.eq(unit) | bare) & (bracketed == pl.col("close").is_not_null())
    sound &= (pl.col("before").is_null() | pl.col("after").is_null()) & pl.col("digits").str.contains(DIGITS[mark])
    digits = pl.col("digits").str.replace_all(THOUSANDS[mark], "").str.replace(",", ".", literal=True)
    exponent = pl.coalesce("exponent", pl.when(UNIT == "%").then(pl.lit("e-2")), pl.lit(""))
    number = (digits + exponent).cast(pl.Float64, strict=False)
    negative = bracketed | pl.any_horizontal(pl.col("sign", "inner", "minus").eq_missing("-"))
    return pl.when(sound & number.is_finite()).then(pl.when(negative).then(-number).otherwise(number)).alias(mark)


def may_be_numbers(cells: pl.Series) -> bool:
    """A quick look at cells from all over a column, which spares most text the full reading."""
    sample = cells.drop_nulls().gather_every(cells.count() // 1000 + 1)
    numeric = sample.str.normalize("NFKC").str.contains(rf"^\W*({CURRENCY})?\W*\d")
    return numeric.any() or (sample.n_unique() < 4 and cells.str.contains(r"\d").any())


def plain_numbers(cells: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The columns of text that hold only numbers as programs write them, and those of them with a decimal point.

    This is the usual case. It takes a few passes over all columns at once, where `Numbers` takes many over each.
    """
    values = cells.select(pl.all().cast(pl.Float64, strict=False))
    names = [name for name in cells.columns if values[name].null_count() == cells[name].null_count() < cells.height]
    names = columns_where(values, names, pl.all().is_finite().all())
    dotted = columns_with(cells, names, r"\.")
    pointed = columns_with(cells, dotted, SURE_POINT)
    unsure = set(dotted).difference(pointed)
    unsure.update(columns_with(cells, list(set(names).difference(dotted)), CODE))
    return narrowed(values.select(name for name in names if name not in unsure)), pointed


def narrowed(values: pl.DataFrame) -> pl.DataFrame:
    """Columns of whole numbers as integers, so that 12 and 12.0 give one table."""
    whole = ((pl.all() == pl.all().floor()) & (pl.all().abs() < 2**53)).all()
    return values.cast(dict.fromkeys(columns_where(values, values.columns, whole), pl.Int64))
