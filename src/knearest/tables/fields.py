"""Turns a column's cells into the float64 values of a field, the same way at fit and for every later query."""

import difflib
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knearest.tables.columns import MICROSECONDS_PER_DAY, MOMENTS, SPANS, WORDS, Column, spell
from knearest.tables.kinds import is_gap_word, parse_moment

UNSEEN = -1.0  # the code of a category that no training row had
LARGEST = 1e150  # leaves room for squares and sums
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class Field(NamedTuple):
    """One column of the matrix: a table's column, or one part of a date. A gap is NaN.

    A category holds positions in the column's levels, or `UNSEEN`. An ordered category is a number.
    """

    column: int
    part: str  # "number", "category", or a key of DATE_PARTS


class Cycle(NamedTuple):
    position: Callable[[np.ndarray], np.ndarray]  # from days since 1970, which began on a Thursday
    days: int  # that it takes to repeat


def _day_of_year(days: np.ndarray) -> np.ndarray:
    dates = np.floor(days).astype(np.int64).astype("datetime64[D]")
    return (dates - dates.astype("datetime64[Y]")).astype(np.float64)


DATE_PARTS = {
    "hour": Cycle(lambda days: np.round(days % 1 * 24, 6), 1),
    "weekday": Cycle(lambda days: (np.floor(days) + 3) % 7, 7),
    "season": Cycle(_day_of_year, 365),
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


class Levels:
    """Finds a training column's levels in other columns: as they are spelt, or else loosely."""

    def __init__(self, levels: tuple[str, ...]) -> None:
        self.levels = levels

    def codes(self, column: Column) -> np.ndarray:
        """Each cell's position among the levels, or `UNSEEN`."""
        if column.dtype not in WORDS:
            _, firsts, places = np.unique(column.values, return_index=True, return_inverse=True)
            words: Iterable[str] = map(column.cell, firsts)
        elif column.levels == self.levels:
            return column.numbers()
        else:
            words, places = column.levels, column.values
        codes = [
            self._exact[word] if word in self._exact else self._loose.get(_loosely(word), UNSEEN) for word in words
        ]
        return np.where(column.missing, np.nan, np.array(codes)[places])

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        return {_loosely(level): code for code, level in enumerate(self.levels)} | self._exact


def as_numbers(column: Column, span: bool) -> np.ndarray:
    """With `span`, the column must hold durations or times of day, and they are given in seconds."""
    if column.dtype in MOMENTS or span != (column.dtype in SPANS):
        raise _refusal(column, ~column.missing, "a time or a duration" if span else "a number")
    if column.dtype in WORDS:
        numbers = _parse_levels(column, lambda word: float(TRUTHS.get(word.casefold(), word)), "a number")
    else:
        numbers = column.numbers() / 1e6 if span else column.numbers()
    if (huge := np.abs(numbers) > LARGEST).any():
        raise _refusal(column, huge, f"a finite number no larger than {spell(LARGEST)}")
    return numbers


def as_days(column: Column) -> np.ndarray:
    """Days since 1970."""
    if column.dtype in WORDS:
        return _parse_levels(column, parse_moment, "a date such as 2024-12-31") / MICROSECONDS_PER_DAY
    if column.dtype not in MOMENTS:
        raise _refusal(column, ~column.missing, "a date")
    return column.numbers() / MICROSECONDS_PER_DAY


def _loosely(word: str) -> str:
    """A key that equates Red with red, and the code 007 with the 7 that a reader of numbers makes of it."""
    word = fold(word)
    return (word.lstrip("0") or "0") if word.isdecimal() else word


def _parse_levels(column: Column, parse: Callable[[str], float], wanted: str) -> np.ndarray:
    parsed = np.full(len(column.levels), np.nan)
    for code in np.unique(column.values[~column.missing]).tolist():
        word = column.levels[code].strip()
        try:
            parsed[code] = np.nan if is_gap_word(word) else parse(word)
        except ValueError:
            raise _refusal(column, column.values == code, wanted) from None
    return np.where(column.missing, np.nan, parsed[column.values])


def _refusal(column: Column, bad: np.ndarray, wanted: str) -> ValueError:
    row = int(np.argmax(bad & ~column.missing))
    return ValueError(
        f"Column {column.name!r} has {column.cell(row)!r} in row {row} (counting from 0), where the model needs "
        f"{wanted}. Correct the cell, or leave it empty."
    )
