"""What rows bring to a vote, in a form that adds up: mass under their classes, or weighted values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knearest.voting.classes import numbered
from knearest.voting.sums import sums_and_errors


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where lines of these sizes start when laid end to end, and then where the last ends."""
    return np.concatenate(([0], np.cumsum(sizes)))


def entries_of(starts: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For some lines of a ragged table: their new starts, and the old place of each of their entries."""
    firsts = starts[lines]
    sizes = starts[1:][lines] - firsts
    if (sizes == 1).all():  # as in a ledger of one output where nothing is tied
        return np.arange(len(lines) + 1), firsts
    taken = starts_of(sizes)
    return taken, np.repeat(firsts - taken[:-1], sizes) + np.arange(taken[-1])


class Ledger(NamedTuple):
    """A sparse table with a line for each row or set of rows. Line i has the entries `starts[i]:starts[i + 1]`.

    A line may name a column twice: a sum is followed by its rounding error, so that it matters little in which order,
    or on which shards, the rows were added.
    """

    starts: np.ndarray
    columns: np.ndarray  # int32
    amounts: np.ndarray

    @classmethod
    def of_rows(cls, columns: np.ndarray, amounts: np.ndarray) -> "Ledger":
        """From two arrays that broadcast to (rows, entries of a row)."""
        columns, amounts = np.broadcast_arrays(columns, amounts)
        return cls(np.arange(len(columns) + 1) * columns.shape[1], columns.astype(np.int32).ravel(), amounts.flatten())

    @classmethod
    def stacked(cls, parts: Sequence["Ledger"]) -> "Ledger":
        starts, columns, amounts = zip(*parts, strict=True)
        sizes = np.concatenate([np.diff(each) for each in starts])
        return cls(starts_of(sizes), np.concatenate(columns), np.concatenate(amounts))

    def take(self, lines: np.ndarray) -> "Ledger":
        starts, entries = entries_of(self.starts, lines)
        return Ledger(starts, self.columns[entries], self.amounts[entries])

    def between(self, first: int, stop: int) -> "Ledger":
        """The entries in a span of columns, which are numbered from 0 again."""
        kept = (first <= self.columns) & (self.columns < stop)
        return Ledger(starts_of(kept)[self.starts], self.columns[kept] - np.int32(first), self.amounts[kept])

    def summed(self, groups: np.ndarray, n_groups: int) -> "Ledger":
        """A line for each group: the sum of its lines."""
        if not len(self.columns):
            return self._replace(starts=np.zeros(n_groups + 1, np.int64))
        width = int(self.columns.max()) + 1
        cells, cell_of_entry = numbered(self._cells(groups, width))
        amounts = np.column_stack(sums_and_errors(cell_of_entry, self.amounts, len(cells))).ravel()
        cells = np.repeat(cells, 2)[amounts != 0]
        starts = np.searchsorted(cells, np.arange(n_groups + 1) * width)
        return Ledger(starts, (cells % width).astype(np.int32), amounts[amounts != 0])

    def dense(self, width: int) -> np.ndarray:
        lines = len(self.starts) - 1
        sums = np.bincount(self._cells(np.arange(lines), width), self.amounts, lines * width)
        return sums.astype(np.float64, copy=False).reshape(lines, width)

    def _cells(self, groups: np.ndarray, width: int) -> np.ndarray:
        return np.repeat(groups.astype(np.int64) * width, np.diff(self.starts)) + self.columns
