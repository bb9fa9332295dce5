"""Fills each gap with the mean of the nearest rows that have its column, which are its donors."""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from knearest.compiled.jit import kernel
from knearest.search.index import Index
from knearest.search.neighborhoods import Neighborhoods
from knearest.voting.ballots import Ballots, mass_of
from knearest.voting.means import unit_for
from knearest.voting.poll import Poll, Rule
from knearest.voting.sums import NO_VOTES, add_vote, mean_of

# The first search allows for columns that at least this part of the rows have. Lower values widen that search;
# higher ones leave more gaps to a search of their own.
RAREST_COLUMN = 0.25
CHUNK_PLACES = 2**16  # donors listed at a time, over all gaps


class Table(NamedTuple):
    """The values of the points, with NaN for a gap."""

    rows: np.ndarray
    row_of_point: np.ndarray
    masses: np.ndarray


@kernel
def _list_donors(
    near: Neighborhoods, table: Table, columns: np.ndarray, k: float, donors: Neighborhoods, settled: np.ndarray
) -> None:
    """For each gap, copy from its line of `near` the points that have its column, up to the k-th and its ties.

    `donors.queries` holds those lines. A gap is `settled` if no farther point could have a vote.
    """
    for gap in range(len(columns)):
        i, taken, mass, distance = donors.queries[gap], 0, 0.0, 0.0
        for j in range(near.counts[i]):
            point, distance = near.points[i, j], near.distances[i, j]
            if distance == np.inf or (mass >= k and distance > donors.distances[gap, taken - 1]):
                break
            if not np.isnan(table.rows[table.row_of_point[point], columns[gap]]):
                donors.points[gap, taken], donors.distances[gap, taken] = point, distance
                mass += mass_of(table.masses, point)
                taken += 1
        donors.counts[gap], settled[gap] = taken, mass >= k or distance == np.inf


@kernel
def _average_donors(ballots: Ballots, table: Table, columns: np.ndarray, means: np.ndarray) -> None:
    for gap in range(len(columns)):
        largest = 0.0
        for j in range(ballots.counts[gap]):
            largest = max(largest, abs(table.rows[table.row_of_point[ballots.points[gap, j]], columns[gap]]))
        sums, unit = NO_VOTES, unit_for(largest)
        for j in range(ballots.counts[gap]):
            point, rate = ballots.points[gap, j], ballots.rates[gap, j]
            mass, value = mass_of(table.masses, point), table.rows[table.row_of_point[point], columns[gap]]
            sums = add_vote(sums, rate * mass, rate * (mass * (value / unit)))
        means[gap] = mean_of(sums) * unit


class Donors:
    """The rows of an index in which NaN marks a gap."""

    def __init__(self, index: Index) -> None:
        self.index, self._poll = index, Poll(index)
        self._row_of_point = np.arange(index.n_points, dtype=np.int32)
        if index.point_of_row is not None:  # identical rows have the same gaps, so any stands for its point
            self._row_of_point[index.point_of_row] = np.arange(len(index))
        self.present_parts = 1 - np.isnan(index.data).sum(axis=0) / len(index)

    @cached_property
    def _column_means(self) -> np.ndarray:
        """Summed in order of value, so that the order of the rows changes no bit."""
        present = (np.sort(column[~np.isnan(column)]).astype(np.float64) for column in self.index.data.T)
        return np.array([(values / len(values)).sum() for values in present])

    def means(self, queries: np.ndarray, gaps: np.ndarray, rule: Rule) -> np.ndarray:
        """A value for each place where `gaps` (queries, columns) is true: its column's mean if no row has a vote."""
        means = np.full(gaps.shape, np.nan)
        # A blank query is infinitely far from every row, which a search would learn only by measuring them all.
        blank = np.isnan(queries).all(axis=1) & (self.index.metric == "nan_euclidean")
        if len(asked := (~blank).nonzero()[0]):
            means[asked] = self._search(queries.take(asked, axis=0), gaps.take(asked, axis=0), rule)
        found = means[gaps]
        if np.count_nonzero(unvoted := np.isnan(found)):
            found[unvoted] = self._column_means[gaps.nonzero()[1][unvoted]]
        return found

    def _search(self, queries: np.ndarray, gaps: np.ndarray, rule: Rule) -> np.ndarray:
        """The donors' means, in the places of the gaps; NaN where there is no donor.

        Each column has its own donors, but one wider search a query nearly always holds k of them for all its gaps.
        The other gaps are searched for by column, among the donors alone.
        """
        index, k = self.index, int(rule.k)
        means, settled = np.empty(gaps.shape), ~gaps

        def settle(near: Neighborhoods) -> None:
            lines, columns = divmod(gaps[near.queries].ravel().nonzero()[0], gaps.shape[1])
            places = near.queries[lines], columns
            means[places], settled[places] = self._average(near, lines, columns, rule)

        def settle_column(column: int, numbers: np.ndarray, near: Neighborhoods) -> None:
            lines = np.arange(len(near.queries))
            means[numbers[near.queries], column] = self._average(near, lines, np.full_like(lines, column), rule)[0]

        rarest = max(RAREST_COLUMN, self.present_parts[gaps.any(axis=0)].min())
        index.visit_nearest(queries, math.floor(2 * k / rarest) + 4, settle, self._poll.mass)
        for column in np.flatnonzero(~settled.all(axis=0)).tolist():
            numbers, mass = np.flatnonzero(~settled[:, column]), index.weigh(~np.isnan(index.data[:, column]))
            index.visit_nearest(queries[numbers], k, partial(settle_column, column, numbers), mass)
        return means

    def _average(
        self, near: Neighborhoods, lines: np.ndarray, columns: np.ndarray, rule: Rule
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each gap, the mean of the donors in its line of `near`, and whether that line held them all."""
        table = Table(self.index.data, self._row_of_point, self._poll.point_masses)
        means, settled, width = np.empty(len(lines)), np.empty(len(lines), bool), near.points.shape[1]
        size = 1 + CHUNK_PLACES // width
        for start in range(0, len(lines), size):
            some = slice(start, start + size)
            shape = len(lines[some]), width
            donors = Neighborhoods(
                lines[some], np.empty(shape[0], np.int64), np.empty(shape, np.int32), np.empty(shape)
            )
            _list_donors(near, table, columns[some], float(rule.k), donors, settled[some])
            _average_donors(self._poll.cast(donors, rule), table, columns[some], means[some])
        return means, settled
