"""What each column holds: numbers, dates or text. Where the file cannot tell, the error names the cell."""

from collections.abc import Callable, Sequence

import polars as pl

from knearest.files.columns.categories import respell, unify
from knearest.files.columns.conventions import Conventions
from knearest.files.columns.dates import Dates, beyond_calendar, may_be_dates
from knearest.files.columns.numbers import CODE, INFINITE, Numbers, may_be_numbers, plain_numbers
from knearest.files.options import TableError
from knearest.files.template import Template
from knearest.files.text import as_option, counted

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
DATE_SHARE = 0.9  # with this share of dates in a column, the other cells are mistakes

Reading = pl.Series | Numbers | Dates  # a column's values, or what waits for the other columns' conventions


def kind_of(dtype: pl.DataType) -> str:
    """One of "number", "date", "time", "boolean", "text" and "duration"."""
    if dtype.is_numeric():
        return "number"
    kinds = {pl.Date: "date", pl.Datetime: "date", pl.Time: "time", pl.Duration: "duration", pl.Boolean: "boolean"}
    return kinds.get(dtype.base_type(), "text")


class ColumnReader:
    """Gives types to one block of a file: those of `like`, if it is given. `place` words a row's position."""

    def __init__(
        self, conventions: Conventions, like: Template | None, notes: list[str], place: Callable[[int], str]
    ) -> None:
        self.conventions, self.style = conventions, conventions.style
        self.like, self.notes, self.place = like, notes, place

    def read(self, block: pl.DataFrame, categories: Sequence[str]) -> pl.DataFrame:
        if self.style.missing:
            block = pl.DataFrame([_without_markers(cells, self.style.missing) for cells in block])
        readings: dict[str, Reading] = {**self._plain(block, categories)}
        for cells in block:
            if cells.name not in readings:
                reading = self._as_expected(cells, self.like) if self.like else self._as_found(cells, categories)
                if not isinstance(reading, pl.Series):
                    self.conventions.saw(reading)
                readings[cells.name] = reading
        return pl.DataFrame([self._values(readings[name]) for name in block.columns])

    def _plain(self, block: pl.DataFrame, categories: Sequence[str]) -> dict[str, pl.Series]:
        """The values of the columns that leave nothing to decide."""
        names = [name for name, dtype in block.schema.items() if dtype == pl.String]
        if self.like:
            names = [name for name in names if self.like.schema[name].is_numeric()]
        else:
            names = [name for name in names if name not in categories]
        values, pointed = plain_numbers(block.select(name for name in names if self.conventions.may_have_point(name)))
        for name in pointed:
            self.conventions.saw_point(name)
        return values.to_dict()

    def _as_found(self, cells: pl.Series, categories: Sequence[str]) -> Reading:
        if cells.name in categories and cells.dtype != pl.Duration:
            return self._text(cells.cast(pl.String)).cast(pl.Categorical)
        if cells.dtype != pl.String:
            return self._finite(cells)
        return Numbers(cells) if cells.name in self.style.lenient else self._guess(cells)

    def _as_expected(self, cells: pl.Series, like: Template) -> Reading:
        name, kind, wanted = cells.name, kind_of(cells.dtype), kind_of(like.schema[cells.name])
        if kind == wanted != "text" or kind == "duration" or (wanted == "duration" and kind != "text"):
            return self._finite(cells)
        cells = cells.cast(pl.String)
        if wanted == "number" or name in self.style.lenient:
            return Numbers(cells, like.style.units.get(name, ""))
        if wanted in ("date", "time"):
            return Dates(cells, expected=True)
        if wanted == "boolean":
            return self._booleans(cells)
        if wanted == "duration":
            if len(filled := cells.drop_nulls()):
                raise self._error(cells, filled, "is text, not a duration", "Give this table as Parquet.")
            return cells.cast(pl.Int64).cast(like.schema[name])
        return respell(cells, like.categories(name), self.style.keep_case)

    def _guess(self, cells: pl.Series) -> Reading:
        name = cells.name
        verdict = (numbers := Numbers(cells)).verdict() if may_be_numbers(cells) else "text"
        if verdict == "numbers" and not numbers.marks and len(codes := cells.filter(cells.str.contains(CODE))):
            self.notes.append(
                f"Column {name!r} holds codes such as {codes[0]!r}, so it is text. {as_option('number', name)} reads "
                "it as numbers."
            )
        elif verdict == "numbers":
            return numbers
        elif may_be_dates(cells) and (dates := Dates(cells)).share >= DATE_SHARE:
            return dates
        elif verdict == "mostly":
            odd = cells.filter(cells.is_in(numbers.odd(numbers.likeliest_mark).implode()))
            self.notes.append(
                f"Column {name!r} is text, although most of it is numbers: {counted(len(odd), 'cell')} such as "
                f"{odd[0]!r} are not. {as_option('number', name)} reads those as missing."
            )
        return self._text(cells)

    def _text(self, cells: pl.Series) -> pl.Series:
        values, changes = unify(cells, self.style.keep_case)
        if changes:
            more = f" and {counted(len(changes) - 1, 'other spelling')} likewise" if len(changes) > 1 else ""
            self.notes.append(
                f"In column {cells.name!r}, {changes[-1][0]!r} was read as {changes[-1][1]!r}{more}. "
                "--keep-case keeps them apart."
            )
        return values

    def _booleans(self, cells: pl.Series) -> pl.Series:
        text = unify(cells, keep_case=False)[0].str.to_lowercase()
        values = text.replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)
        if len(odd := cells.filter(values.is_null() & text.is_not_null())):
            raise self._error(cells, odd, "is neither true nor false", "Correct the cell, or empty it.")
        return values

    def _finite(self, values: pl.Series) -> pl.Series:
        """With gaps in place of NaN, infinity, and dates beyond the calendar."""
        if values.dtype in (pl.Date, pl.Datetime):
            if len(rows := beyond_calendar(values).arg_true()):
                self.notes.append(f"{self.place(rows[0])}: an impossible year in {values.name!r} was read as missing.")
            return values.clone().scatter(rows, None)
        if not values.dtype.is_numeric() or values.dtype.is_integer():
            return values
        values = values.cast(pl.Float64)
        self._note_infinity(values.is_infinite())
        return values.set(~values.is_finite(), None)

    def _note_infinity(self, infinite: pl.Series) -> None:
        if len(rows := infinite.arg_true()):
            self.notes.append(f"{self.place(rows[0])}: infinity in {infinite.name!r} was read as missing.")

    def _values(self, reading: Reading) -> pl.Series:
        if isinstance(reading, Numbers):
            return self._numbers(reading)
        return self._dates(reading) if isinstance(reading, Dates) else reading

    def _numbers(self, numbers: Numbers) -> pl.Series:
        cells, name = numbers.cells, numbers.cells.name
        if not (mark := self.conventions.mark(numbers)):
            cure = "Give --decimal point or --decimal comma."
            raise self._error(cells, numbers.ambiguous(), "may have a decimal mark or a thousands mark", cure)
        if len(odd := numbers.odd(mark)):
            cell = cells[_first_among(cells, odd)]
            if name not in self.style.lenient:
                unit = f" in {numbers.unit}" if numbers.unit else ""
                written = f" with a decimal {mark}" if cell in numbers.ambiguous() else ""
                others = (
                    f" {as_option('number', name)} does so for all such cells, {as_option('category', name)} "
                    f"reads the column as text, and {as_option('ignore', name)} leaves it out."
                )
                raise self._stray(cells, odd, f"number{unit}{written}", "" if self.like else others)
            self.notes.append(f"In column {name!r}, text such as {cell!r} was read as missing.")
        if numbers.unit:
            self.style.units[name] = numbers.unit
        self._note_infinity(cells.str.contains(INFINITE))
        return numbers.values(mark)

    def _dates(self, dates: Dates) -> pl.Series:
        cells, name = dates.cells, dates.cells.name
        if not (order := self.conventions.order(dates)):
            cure = f"Give --dates day-first or --dates month-first, or else {as_option('category', name)}."
            raise self._error(cells, dates.ambiguous(), "may have the day or the month first", cure)
        values, odd = dates.values(order), dates.odd(order)
        kind = kind_of(self.like.schema[name] if self.like else values.dtype)
        if kind != kind_of(values.dtype):  # times where dates are wanted, or the reverse
            odd = pl.concat([odd.rename(name), cells.filter(values.is_not_null())])
        if len(odd):
            raise self._stray(cells, odd, f"{order} {kind}" if dates.orders else kind)
        return self._finite(values)

    def _stray(self, cells: pl.Series, odd: pl.Series, kind: str, other_cures: str = "") -> TableError:
        cure = f"Correct the cell, or read it as a gap with {as_option('missing', cells[_first_among(cells, odd)])}."
        return self._error(cells, odd, f"is not a {kind}, as the column's other values are", cure + other_cures)

    def _error(self, cells: pl.Series, odd: pl.Series, problem: str, cure: str) -> TableError:
        row = _first_among(cells, odd)
        return TableError(f"{self.place(row)}, column {cells.name!r}: {cells[row][:80]!r} {problem}. {cure}")


def _first_among(cells: pl.Series, among: pl.Series) -> int:
    return cells.is_in(among.implode()).arg_true()[0]


def _without_markers(cells: pl.Series, markers: Sequence[str]) -> pl.Series:
    """With gaps in place of the user's markers. The marker -200 stands for -200,0 too."""
    if kind_of(cells.dtype) not in ("number", "text"):
        return cells
    texts = pl.Series(markers)
    numbers = texts.cast(pl.Float64, strict=False).drop_nulls()
    text = cells.cast(pl.String)
    values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return cells.set(text.is_in(texts.implode()) | values.is_in(numbers.implode()).fill_null(False), None)
