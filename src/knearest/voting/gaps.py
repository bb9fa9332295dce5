"""Fills each gap with the mean of the nearest rows that have its column, which are its donors."""

from functools import partial

import numpy as np

from knearest.compiled.jit import kernel
from knearest.search.index import Index
from knearest.search.neighborhoods import Neighborhoods
from knearest.voting.means import listed_means
from knearest.voting.poll import Ballots, Poll, Rule

# The first search allows for columns that at least this part of the rows have. Lower values widen that search;
# higher ones leave more gaps to a search of their own.
RAREST_COLUMN = 0.25
CHUNK_PLACES = 2**16  # donors listed at a time, over all gaps


@kernel
def _list_donors(
    near: Neighborhoods,
    lines: np.ndarray,
    columns: np.ndarray,
    table: np.ndarray,
    row_of_point: np.ndarray,
    masses: np.ndarray,
    k: float,
    donors: Neighborhoods,
    values: np.ndarray,
    found: np.ndarray,
) -> None:
    """For each gap, copy from its line of `near` the points that have its column, up to the k-th and its ties."""
    for gap in range(len(lines)):
        i, taken, mass = lines[gap], 0, 0.0
        for j in range(near.counts[i]):
            point, distance = near.points[i, j], near.distances[i, j]
            if mass >= k and distance > donors.distances[gap, taken - 1]:
                break
            value = table[row_of_point[point], columns[gap]]
            if value == value:
                donors.points[gap, taken], donors.distances[gap, taken], values[gap, taken] = point, distance, value
                mass += masses[point] if len(masses) else 1.0
                taken += 1
        donors.counts[gap], found[gap] = taken, mass


class Donors:
    """The rows of an index in which NaN marks a gap."""

    def __init__(self, index: Index) -> None:
        self.index, self._poll = index, Poll(index)
        self._row_of_point = np.arange(index.n_points, dtype=np.int32)
        if index.point_of_row is not None:  # identical rows have the same gaps, so any stands for its point
            self._row_of_point[index.point_of_row] = np.arange(len(index))
        self._present_parts = 1 - np.isnan(index.data).mean(axis=0)

    def means(self, queries: np.ndarray, gaps: np.ndarray, rule: Rule) -> np.ndarray:
        """Means (queries, columns) wherever `gaps` is true, and NaN elsewhere and where no row has a vote.

        Each column has its own donors, but one wider search a query nearly always holds k of them for all its gaps.
        The other gaps are searched for by column, among the donors alone.
        """
        index, k = self.index, int(rule.k)
        means, unsettled = np.full(gaps.shape, np.nan), gaps.copy()

        def settle(wide: Ballots) -> None:
            lines, columns = np.nonzero(gaps[wide.queries])
            averages, found = self._average(Neighborhoods(*wide[:4]), lines, columns, rule)
            means[wide.queries[lines], columns], unsettled[wide.queries[lines], columns] = averages, found < k

        def settle_column(column: int, numbers: np.ndarray, near: Neighborhoods) -> None:
            lines = np.arange(len(near.queries))
            means[numbers[near.queries], column] = self._average(near, lines, np.full_like(lines, column), rule)[0]

        rarest = max(RAREST_COLUMN, self._present_parts[gaps.any(axis=0)].min())
        self._poll.run(queries, Rule(int(2 * k / rarest) + 4), settle)
        for column in np.flatnonzero(unsettled.any(axis=0)).tolist():
            numbers, mass = np.flatnonzero(unsettled[:, column]), index.weigh(~np.isnan(index.data[:, column]))
            index.visit_nearest(queries[numbers], k, partial(settle_column, column, numbers), mass)
        return means

    def _average(self, near: Neighborhoods, lines: np.ndarray, columns: np.ndarray, rule: Rule) -> np.ndarray:
        """For each gap, the mean of the donors in its line of `near`, and their mass: (2, gaps)."""
        results, width = np.empty((2, len(lines))), max(1, near.counts.max())
        poll, size = self._poll, 1 + CHUNK_PLACES // width
        for start in range(0, len(lines), size):
            some_lines, some_columns = (each[start : start + size].copy() for each in (lines, columns))
            averages, found = (each[start : start + size] for each in results)
            shape = len(some_lines), width
            donors = Neighborhoods(some_lines, np.empty_like(some_lines), np.empty(shape, np.int32), np.empty(shape))
            values, table, masses = np.zeros(shape), self.index.data, poll.point_masses
            _list_donors(
                near, some_lines, some_columns, table, self._row_of_point, masses, float(rule.k), donors, values, found
            )
            averages[:] = listed_means(poll, poll.cast(donors, rule), values)
        return results
