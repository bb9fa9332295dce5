"""What each column holds: numbers, dates or text. Where the file cannot tell, the error names the cell."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from knearest.files.categories import respell, unify
from knearest.files.dates import Dates, Order, may_be_dates
from knearest.files.numbers import CODE, INFINITE, Mark, Numbers, may_be_numbers, plain_numbers
from knearest.files.options import ReadOptions, TableError
from knearest.files.text import counted

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
DATE_SHARE = 0.9  # with this share of dates in a column, the other cells are mistakes


@dataclass
class Style:
    """How a file was written. A model keeps its training file's, to read a short file that cannot tell by itself."""

    separator: str | None = None
    names: list[str] = field(default_factory=list)  # every column, in the file's order
    marks: dict[str, Mark] = field(default_factory=dict)
    orders: dict[str, Order] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    lenient: list[str] = field(default_factory=list)  # the columns where text among numbers is a gap
    keep_case: bool = False


@dataclass
class Template:
    """The columns that a new file must supply: their names, types and categories are those of `rows`."""

    rows: pl.DataFrame
    style: Style = field(default_factory=Style)
    target: str | None = None  # the training file's column that a new file usually lacks


def kind_of(dtype: pl.DataType) -> str:
    """One of "number", "date", "time", "boolean", "text" and "duration"."""
    if dtype.is_numeric():
        return "number"
    kinds = {pl.Date: "date", pl.Datetime: "date", pl.Time: "time", pl.Duration: "duration", pl.Boolean: "boolean"}
    return kinds.get(dtype.base_type(), "text")


class ColumnReader:
    """Gives types to the blocks of one file. What one block settles, such as the decimal mark, holds for the rest."""

    def __init__(self, style: Style, options: ReadOptions, like: Template | None, notes: list[str]) -> None:
        self.style, self.options, self.like, self.notes = style, options, like, notes
        self.trained = like.style if like else Style()
        self.known: dict[str, pl.Series] = {}
        self.file_marks: set[Mark] = set()
        self.file_orders: set[Order] = set()

    def read(self, block: pl.DataFrame, categories: Sequence[str], place: Callable[[int], str]) -> pl.DataFrame:
        """`block` with types. `place` words a row's position for messages."""
        self.place = place
        if self.style.missing:
            block = pl.DataFrame([self._without_missing(cells) for cells in block])
        plain = self._plain(block, categories)
        readings = [plain[it.name] if it.name in plain else self._reading(it, it.name in categories) for it in block]
        # A column that cannot tell its decimal mark or its order of dates follows the others.
        for reading in readings:
            if isinstance(reading, Numbers) and len(reading.marks) == 1:
                self.file_marks.update(reading.marks)
            elif isinstance(reading, Dates) and len(reading.orders) == 1:
                self.file_orders.update(reading.orders)
        finish = {Numbers: self._numbers, Dates: self._dates}
        return pl.DataFrame([finish[type(it)](it) if type(it) in finish else it for it in readings])  # type: ignore

    def _plain(self, block: pl.DataFrame, categories: Sequence[str]) -> dict[str, pl.Series]:
        """The values of the columns that leave nothing to decide."""
        kinds = self.like.rows.schema if self.like else {}
        names = [
            name
            for name, dtype in block.schema.items()
            if dtype == pl.String
            and (kinds[name].is_numeric() if self.like else name not in categories)
            and "comma" not in (self.style.marks.get(name), self.style.separator and self.options.decimal)
        ]
        values, pointed = plain_numbers(block.select(names))
        for name in pointed:
            self.style.marks[name] = "point"
            self.file_marks.add("point")
        return values.to_dict()

    def _without_missing(self, cells: pl.Series) -> pl.Series:
        if kind_of(cells.dtype) not in ("number", "text"):
            return cells
        missing = pl.Series(self.style.missing)
        numbers = missing.cast(pl.Float64, strict=False).drop_nulls()
        text = cells.cast(pl.String)
        values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        return cells.set(text.is_in(missing.implode()) | values.is_in(numbers.implode()).fill_null(False), None)

    def _reading(self, cells: pl.Series, is_category: bool) -> pl.Series | Numbers | Dates:
        """The column's values, or their reading where that waits for the other columns."""
        name, kind = cells.name, kind_of(cells.dtype)
        wanted = kind_of(self.like.rows.schema[name]) if self.like else None
        if kind == "duration" or (wanted == "duration" and kind != "text"):
            return cells
        if is_category and not self.like:
            return self._text(cells.cast(pl.String)).cast(pl.Categorical)
        if kind == "number" and wanted in (None, kind):
            return cells if cells.dtype.is_integer() else self._finite(cells.cast(pl.Float64))
        if (wanted is None and cells.dtype != pl.String) or wanted == kind != "text":
            return cells
        cells = cells.cast(pl.String)
        if wanted == "number" or name in self.style.lenient:
            return Numbers(cells, self.trained.units.get(name, "") if self.like else None)
        if wanted in ("date", "time"):
            return Dates(cells, expected=True)
        if wanted == "boolean":
            return self._booleans(cells)
        if self.like:
            if name not in self.known:
                self.known[name] = self.like.rows[name].drop_nulls().unique().cast(pl.String)
            return respell(cells, self.known[name], self.style.keep_case)
        return self._guess(cells)

    def _guess(self, cells: pl.Series) -> pl.Series | Numbers | Dates:
        name = cells.name
        verdict = (numbers := Numbers(cells)).verdict() if may_be_numbers(cells) else "text"
        if verdict == "numbers" and not numbers.marks and len(codes := cells.filter(cells.str.contains(CODE))):
            self.notes.append(
                f"Column {name!r} holds codes such as {codes[0]!r}, so it is text. {_option('number', name)} reads "
                "it as numbers."
            )
        elif verdict == "numbers":
            return numbers
        elif may_be_dates(cells) and (dates := Dates(cells)).share >= DATE_SHARE:
            return dates
        elif verdict == "mostly":
            odd = cells.filter(cells.is_in(numbers.odd(numbers.marks[0] if numbers.marks else "point").implode()))
            self.notes.append(
                f"Column {name!r} is text, although most of it is numbers: {counted(len(odd), 'cell')} such as "
                f"{odd[0]!r} are not. {_option('number', name)} reads those as missing."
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
        if (infinite := values.is_infinite()).any():
            self.notes.append(f"{self.place(infinite.arg_true()[0])}: infinity in {values.name!r} was read as missing.")
        return values.set(~values.is_finite(), None)

    def _numbers(self, numbers: Numbers) -> pl.Series:
        cells, name = numbers.cells, numbers.cells.name
        mark = self._mark(numbers)
        odd = numbers.odd(mark)
        if len(odd) and name not in self.style.lenient:
            cure = f"Correct the cell, or read it as a gap with {_option('missing', self._first(cells, odd)[1])}."
            if not self.like:
                cure += f" {_option('number', name)} does so for all such cells, {_option('category', name)} reads "
                cure += f"the column as text, and {_option('ignore', name)} leaves it out."
            written = f" with a decimal {mark}" if self._first(cells, odd)[1] in numbers.ambiguous() else ""
            unit = f" in {numbers.unit}" if numbers.unit else ""
            raise self._error(cells, odd, f"is not a number{unit}{written}, as the column's other values are", cure)
        if len(odd):
            self.notes.append(f"In column {name!r}, text such as {self._first(cells, odd)[1]!r} was read as missing.")
        if numbers.unit:
            self.style.units[name] = numbers.unit
        if len(infinite := cells.str.contains(INFINITE).arg_true()):
            self.notes.append(f"{self.place(infinite[0])}: infinity in {name!r} was read as missing.")
        return numbers.values(mark)

    def _mark(self, numbers: Numbers) -> Mark:
        """The decimal mark: the user's, this column's, this file's, or else the training file's."""
        name, separator = numbers.cells.name, self.style.separator
        if not numbers.marks:
            return "point"
        own = numbers.marks[0] if len(numbers.marks) == 1 else None
        # A workbook's true numbers reach this code with a point, whatever the mark in its cells of text.
        mark = (self.options.decimal if separator or not own else None) or self.style.marks.get(name) or own
        if separator:
            mark = mark or _only(self.file_marks)
            mark = mark or (self.trained.marks.get(name) if separator == self.trained.separator else None)
        commas = numbers.cells.str.contains(",", literal=True).any()
        if not mark and separator != "," and (commas or separator == ";" or "comma" in self.file_marks):
            cure = "Give --decimal point or --decimal comma."
            raise self._error(numbers.cells, numbers.ambiguous(), "may have a decimal mark or a thousands mark", cure)
        self.style.marks[name] = mark or "point"
        return self.style.marks[name]

    def _dates(self, dates: Dates) -> pl.Series:
        cells, name = dates.cells, dates.cells.name
        order: Order | None = "day-first"
        if dates.orders:
            order = self.options.dates or self.style.orders.get(name) or _only(dates.orders) or _only(self.file_orders)
            if not (order := order or self.trained.orders.get(name)):
                cure = f"Give --dates day-first or --dates month-first, or else {_option('category', name)}."
                raise self._error(cells, dates.ambiguous(), "may have the day or the month first", cure)
            self.style.orders[name] = order
        values, odd = dates.values(order or "day-first"), dates.odd(order or "day-first")
        kind = kind_of(self.like.rows.schema[name] if self.like else values.dtype)
        if kind != kind_of(values.dtype):
            odd = pl.concat([odd.rename(name), cells.filter(values.is_not_null())])
        if len(odd):
            what = f"is not a {order + ' ' if order and dates.orders else ''}{kind}, as the column's other values are"
            cure = f"Correct the cell, or read it as a gap with {_option('missing', self._first(cells, odd)[1])}."
            raise self._error(cells, odd, what, cure)
        return values

    def _first(self, cells: pl.Series, among: pl.Series) -> tuple[int, str]:
        row = cells.is_in(among.implode()).arg_true()[0]
        return row, cells[row]

    def _error(self, cells: pl.Series, odd: pl.Series, problem: str, cure: str) -> TableError:
        row, cell = self._first(cells, odd)
        return TableError(f"{self.place(row)}, column {cells.name!r}: {cell[:80]!r} {problem}. {cure}")


def _only(choices: Any) -> Any:
    return next(iter(choices)) if len(choices) == 1 else None


def _option(name: str, value: str) -> str:
    return f"--{name} {shlex.quote(value[:80])}"
