"""Turns a table into one matrix of numbers and category codes, the same way at fit and for every later query."""

import difflib
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knearest.tables.columns import MICROSECONDS_PER_DAY, MOMENTS, SPANS, WORDS, Column, Table, from_codes, spell
from knearest.tables.kinds import ColumnInfo, judge, parse_strings

UNSEEN = -1.0  # the code of a category that no training row had
LARGEST = 1e150  # leaves room for squares and sums
MANY_LEVELS = 100
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class Field(NamedTuple):
    """One column of the matrix: a table's column, or one part of a date. A gap is NaN.

    A category holds positions in the column's levels, or `UNSEEN`. An ordered category is a number.
    """

    column: int
    part: str  # "number", "category", or a key of DATE_PARTS


def _day_of_year(days: np.ndarray) -> np.ndarray:
    dates = np.floor(days).astype(np.int64).astype("datetime64[D]")
    return (dates - dates.astype("datetime64[Y]")).astype(np.float64)


# Each cycle of a date, from days since 1970 (which began on a Thursday), and the days that it takes to repeat.
DATE_PARTS = {
    "hour": (lambda days: np.round(days % 1 * 24, 6), 1),
    "weekday": (lambda days: (np.floor(days) + 3) % 7, 7),
    "season": (_day_of_year, 365),
}


class TableWarning(UserWarning):
    """A column was left out, or a query holds something that the training rows say little about."""


class CellWarning(NamedTuple):
    """A query's cell that the training rows say little about. `row` counts from 0."""

    row: int
    column: str
    kind: str  # "unseen" or "far"
    value: str
    message: str


def fold(text: str) -> str:
    """The text without the differences of case and spacing that people make by accident."""
    return " ".join(text.casefold().split())


def suggest(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


class Schema:
    """The training table's columns, and the fields that are made of them."""

    def __init__(self, table: Table, infos: list[ColumnInfo], fields: list[Field]) -> None:
        self.table, self.infos, self.fields = table, infos, fields
        self._spellings: dict[int, dict[str, int]] = {}

    @classmethod
    def learn(cls, table: Table, rows: np.ndarray | None = None, textbook: bool = False) -> "Schema":
        """Judge the columns by `rows`, or by all. Unless the metric is a `textbook` one, a date gives its cycles."""
        judged = table if rows is None else table.take(rows)
        infos, fields = judge(judged), []
        if (
            textbook
            and all(info.kind == "constant" for info in infos)
            and {c.dtype for c in table.columns} <= {"float", "integer"}
        ):
            infos = [info._replace(kind="number", reason="") for info in infos]  # identical rows simply all tie
        for place, (info, column) in enumerate(zip(infos, judged.columns, strict=True)):
            if info.used:
                fields.append(Field(place, "category" if info.kind == "category" else "number"))
            if info.kind == "date" and not textbook:
                days = parse_strings(column).values[~column.missing] / MICROSECONDS_PER_DAY
                for part, (extract, period) in DATE_PARTS.items():
                    if np.ptp(days) > period and np.ptp(extract(days)) > 0:
                        fields.append(Field(place, part))
        if not fields:
            reasons = "; ".join(f"{info.name!r}: {info.reason}" for info in infos[:5])
            raise ValueError(f"No column can tell rows apart ({reasons}). Add a column of numbers or categories.")
        return cls(table, infos, fields)

    @property
    def used(self) -> list[int]:
        """The positions of the columns that have a field."""
        return sorted({field.column for field in self.fields})

    @property
    def n_levels(self) -> list[int]:
        """For each field, how many levels it has, or 0 if it is a number."""
        return [len(self.table.columns[field.column].levels) * (field.part == "category") for field in self.fields]

    def encode(self, table: Table) -> np.ndarray:
        """The (rows, fields) float64 matrix of `table`."""
        matrix = np.empty((table.n_rows, len(self.fields)))
        matched = self.match(table)
        for values, field in zip(matrix.T, self.fields, strict=True):
            given, trained, kind = (
                matched[field.column],
                self.table.columns[field.column],
                self.infos[field.column].kind,
            )
            if given.missing.all():
                values[:] = np.nan
            elif kind in ("category", "ordered"):
                values[:] = self._codes(field.column, given)
                if kind == "ordered":
                    values[values == UNSEEN] = np.nan
            else:
                values[:] = _days(given) if kind == "date" else _numbers(given, trained.dtype in SPANS)
                if field.part in DATE_PARTS:
                    values[~given.missing] = DATE_PARTS[field.part][0](values[~given.missing])
        return matrix

    def match(self, table: Table) -> dict[int, Column]:
        """The column of `table` for each used training column: by name if both have names, else by position."""
        if not (table.named and self.table.named):
            if len(table.columns) != len(self.infos):
                raise ValueError(
                    f"X has {len(table.columns)} features, but AutoKNN is expecting {len(self.infos)} features as "
                    "input; give the columns that it was fitted on, in the same order."
                )
            return {place: table.columns[place]._replace(name=self.infos[place].name) for place in self.used}
        exact = {column.name: column for column in table.columns}
        known = {info.name for info in self.infos}
        loose = {fold(name): column for name, column in exact.items() if name not in known}
        matched, absent = {}, []
        for place in self.used:
            name = self.infos[place].name
            if (column := exact.get(name) or loose.pop(fold(name), None)) is None:
                absent.append(repr(name) + suggest(name, exact.keys() - known))
            else:
                matched[place] = column
        if absent:
            listed = ", ".join(absent[:8]) + (f" and {len(absent) - 8} more" if len(absent) > 8 else "")
            raise ValueError(f"The table lacks columns that the model needs: {listed}. Add them, empty if unknown.")
        return matched

    def unseen(self, table: Table) -> list[CellWarning]:
        """The cells of `table` that hold a category which no training row had."""
        found = []
        for place, given in self.match(table).items():
            if self.infos[place].kind not in ("category", "ordered") or given.missing.all():
                continue
            if place in self._open_ended:
                continue
            levels = self.table.columns[place].levels
            messages: dict[str, str] = {}
            for row in np.flatnonzero(self._codes(place, given) == UNSEEN).tolist():
                if (value := given.cell(row)) not in messages:
                    hint = suggest(value, levels) if len(levels) * (len(messages) + 1) < 5000 else ""
                    messages[value] = f"{value!r} in column {given.name!r} is a category not seen in training{hint}"
                found.append(CellWarning(row, given.name, "unseen", value, messages[value]))
        return found

    @cached_property
    def _open_ended(self) -> set[int]:
        """Columns such as ticket numbers, where so many values occur once that a new one is no news."""
        found = set()
        for place, column in enumerate(self.table.columns):
            if len(column.levels) > MANY_LEVELS:
                counts = np.bincount(column.values[~column.missing])
                if np.count_nonzero(counts == 1) > counts.sum() / 3:
                    found.add(place)
        return found

    def _codes(self, place: int, given: Column) -> np.ndarray:
        levels = self.table.columns[place].levels
        if given.dtype not in WORDS:
            _, first, codes = np.unique(given.values, return_index=True, return_inverse=True)
            given = from_codes(given.name, "string", np.where(given.missing, -1, codes), list(map(given.cell, first)))
        if given.levels == levels:
            return given.numbers()
        if place not in self._spellings:
            loose = {_loosely(level): code for code, level in enumerate(levels)}
            self._spellings[place] = loose | {level: code for code, level in enumerate(levels)}
        known = self._spellings[place]
        codes = np.array([known[word] if word in known else known.get(_loosely(word), UNSEEN) for word in given.levels])
        return np.where(given.missing, np.nan, codes[given.values])


def _loosely(word: str) -> str:
    """A key that equates Red with red, and the code 007 with the 7 that a reader of numbers makes of it."""
    word = fold(word)
    return (word.lstrip("0") or "0") if word.isdecimal() else word


def _refuse(column: Column, bad: np.ndarray, wanted: str) -> ValueError:
    row = int(np.argmax(bad & ~column.missing))
    return ValueError(
        f"Column {column.name!r} has {column.cell(row)!r} in row {row} (counting from 0), where the model needs "
        f"{wanted}. Correct the cell, or leave it empty."
    )


def _parse_levels(column: Column, parse: Callable[[str], Any], wanted: str) -> np.ndarray:
    parsed = np.full(len(column.levels), np.nan)
    for code in np.unique(column.values[~column.missing]):
        try:
            parsed[code] = parse(column.levels[code].strip())
        except ValueError:
            raise _refuse(column, column.values == code, wanted) from None
    return np.where(column.missing, np.nan, parsed[column.values])


def _numbers(column: Column, span: bool) -> np.ndarray:
    if column.dtype in MOMENTS or span != (column.dtype in SPANS):
        raise _refuse(column, ~column.missing, "a time or a duration" if span else "a number")
    if column.dtype in WORDS:
        numbers = _parse_levels(column, lambda word: float(TRUTHS.get(word.casefold(), word)), "a number")
    else:
        numbers = column.numbers() / 1e6 if span else column.numbers()
    if (huge := np.abs(numbers) > LARGEST).any():
        raise _refuse(column, huge, f"a finite number no larger than {spell(LARGEST)}")
    return numbers


def _days(column: Column) -> np.ndarray:
    if column.dtype in WORDS:
        microseconds = _parse_levels(column, lambda word: np.datetime64(word, "us").astype(np.int64), "a date")
    elif column.dtype in MOMENTS:
        microseconds = column.numbers()
    else:
        raise _refuse(column, ~column.missing, "a date")
    return microseconds / MICROSECONDS_PER_DAY
