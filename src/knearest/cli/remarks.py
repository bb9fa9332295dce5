"""Remarks on a table's columns and cells, as the commands print them."""

from collections import Counter
from collections.abc import Sequence

from knearest.cli.terminal import tell
from knearest.files.read import Table
from knearest.files.text import counted
from knearest.tables.fields import CellWarning
from knearest.tables.kinds import ColumnInfo

MOST_WARNINGS = 5


def tell_left_out(columns: Sequence[ColumnInfo]) -> None:
    for column in columns:
        if not column.used:
            tell(f"note: Left out the column {column.name!r}: {column.reason}.")


class Warnings:
    """Prints the first warnings about each column and counts the rest, so that one column cannot bury the others."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()

    def add(self, block: Table, found: Sequence[CellWarning], first_row: int = 0) -> None:
        for warning in found:
            self.counts[warning.column, warning.kind] += 1
            if self.counts[warning.column, warning.kind] <= MOST_WARNINGS:
                tell(f"warning: {block.place(first_row + warning.row)}: {warning.message}")

    def close(self, hint: str = "") -> None:
        for (column, kind), count in self.counts.items():
            if count > MOST_WARNINGS:
                what = "a category not seen in training" if kind == "unseen" else "a value far from the training rows"
                tell(f"warning: Column {column!r} has {what} in {counted(count - MOST_WARNINGS, 'more row')}.{hint}")
