"""Decides what each column is, and which ones say nothing about how alike two rows are."""

import datetime
import re
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from knearest.tables.columns import MOMENTS, WORDS, Column, Table
from knearest.tables.reading import from_array, read_table

USED_KINDS = ("number", "boolean", "category", "ordered", "date")
LEFT_OUT_KINDS = ("constant", "empty", "id", "text")

# A number with a leading zero, such as 007, is a code.
NUMBER = re.compile(r"\s*[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)
EPOCH, MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
# Among numbers or dates these are gaps. pandas' reader makes them so, but Polars' leaves the whole column as text.
GAP_WORDS = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?"))
ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|key)|id[\W_].*|(row|record|serial)[\W_]?(no|number|names?)?|idx|unnamed: \d+|index|)"
    r"|.*[a-z]I[dD]"
)

FEWEST_TO_JUDGE = 5  # fewer values than this may all differ by chance
ID_DISTINCT = 0.9  # the part of an id's values that are distinct; repeated rows keep it below 1
TEXT_DISTINCT, TEXT_WORDS = 0.5, 4  # free text is this varied, and has this many words on average


class ColumnInfo(NamedTuple):
    """What a column was taken for, how many gaps it has, and why it was left out, if it was."""

    name: str
    kind: str
    missing: int
    reason: str = ""

    @property
    def used(self) -> bool:
        return self.kind in USED_KINDS


def describe(table: Any) -> list[ColumnInfo]:
    """The kind of each column of a pandas or Polars table, or of an array.

    >>> describe([[1.5, "a"], [2.5, "a"]])[1].kind
    'constant'
    """
    return judge(read_table(table))


def judge(table: Table) -> list[ColumnInfo]:
    infos = []
    for column in map(parse_strings, table.columns):
        kind, reason = _kind(column, may_count_rows=table.named and len(table.columns) > 3)
        infos.append(ColumnInfo(column.name, kind, int(column.missing.sum()), reason))
    return infos


def parse_strings(column: Column) -> Column:
    """Plain strings that are all numbers, or all ISO 8601 dates, as those; any other column as it is."""
    if column.dtype != "string":
        return column
    for pattern, parse, dtype in (NUMBER, float, "float64"), (ISO_DATE, parse_moment, "datetime64[us]"):
        if all(pattern.fullmatch(word) or is_gap_word(word) for word in column.levels):
            gaps = np.fromiter(map(is_gap_word, column.levels), bool, len(column.levels))
            if gaps.all():
                break
            parsed = np.zeros(len(gaps), dtype)
            try:
                parsed[~gaps] = np.array(list(map(parse, compress(column.levels, ~gaps))), dtype)
            except ValueError:  # shaped like dates, but with a month of 13
                break
            return from_array(column.name, parsed[column.values], column.missing | gaps[column.values])
    return column


def is_gap_word(word: str) -> bool:
    return word.strip().lower() in GAP_WORDS


def parse_moment(text: str) -> int:
    """ISO 8601 text as microseconds since 1970. Without a time zone it is taken to be in UTC."""
    moment = datetime.datetime.fromisoformat(text)
    return (moment - (EPOCH.replace(tzinfo=datetime.UTC) if moment.tzinfo else EPOCH)) // MICROSECOND


def _kind(column: Column, may_count_rows: bool) -> tuple[str, str]:
    present = column.values[~column.missing]
    if len(present) == 0:
        return "empty", "it has no values"
    if present.min() == present.max() and len(present) == len(column.values):
        return "constant", "every row has the same value"
    if column.dtype in WORDS:
        return _kind_of_words(column, np.flatnonzero(np.bincount(present)), len(present))
    if column.dtype in MOMENTS:
        return "date", ""
    if column.dtype == "boolean":
        return "boolean", ""
    if column.dtype in ("integer", "float") and len(present) >= FEWEST_TO_JUDGE:
        # Distinct whole numbers may well be prices or years, so it takes a name or an exact count to leave them out.
        if ID_NAME.fullmatch(column.name.strip()):
            if (present == np.floor(present)).all() and len(np.unique(present)) >= ID_DISTINCT * len(present):
                return "id", "its name and its distinct whole numbers mark it as an id"
        elif may_count_rows and len(present) >= 4 * FEWEST_TO_JUDGE and _counts_rows(present):
            return "id", "it only numbers the rows"
    return "number", ""


def _counts_rows(values: np.ndarray) -> bool:
    first = values.min()
    if first not in (0, 1) or values.max() != first + len(values) - 1:
        return False
    return np.array_equal(np.sort(values), first + np.arange(len(values)))


def _kind_of_words(column: Column, codes: np.ndarray, n_present: int) -> tuple[str, str]:
    if column.dtype == "ordered":
        return "ordered", ""
    distinct = len(codes) / n_present
    if n_present >= FEWEST_TO_JUDGE and distinct > TEXT_DISTINCT:
        sample = codes[:: len(codes) // 1000 + 1]
        if column.dtype == "string" and np.mean([len(column.levels[code].split()) for code in sample]) >= TEXT_WORDS:
            return "text", "it is free text"
        if distinct >= ID_DISTINCT:
            return "id", "nearly every row has a value of its own, as with a name or an id"
    return "category", ""
