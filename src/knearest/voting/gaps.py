"""Fills each gap with the mean of the nearest rows that have its column."""

import numpy as np

from knearest.search.index import Index
from knearest.search.neighborhoods import Neighborhoods
from knearest.voting.means import MeanTally
from knearest.voting.poll import Ballots, Poll, Rule

# The first search allows for columns that at least this part of the rows have. Lower values widen that search;
# higher ones leave more gaps to a search of their own.
RAREST_COLUMN = 0.25


class _Donors:
    """The rows that have one column."""

    def __init__(self, index: Index, values: np.ndarray) -> None:
        present = ~np.isnan(values)
        self.poll = Poll(index, present.astype(np.float64))
        self.tally = MeanTally(self.poll, np.where(present, values, 0))
        self.part = present.mean()

    def means(self, queries: np.ndarray, rule: Rule) -> np.ndarray:
        means = np.empty((len(queries), 1))
        self.poll.run(queries, rule, lambda ballots: self.tally.means(ballots, means))
        return means[:, 0]


def fill_gaps(index: Index, queries: np.ndarray, gaps: np.ndarray, rule: Rule) -> np.ndarray:
    """Means (queries, columns) wherever `gaps` is true, and NaN elsewhere and where no row has a vote.

    NaN marks a gap in the index and the queries. Each column has its own donors, but one wider search a query nearly
    always holds k of them for all its gaps. The other gaps are searched for by column.
    """
    donors = {column: _Donors(index, index.data[:, column]) for column in np.flatnonzero(gaps.any(axis=0))}
    rarest = max(RAREST_COLUMN, min(each.part for each in donors.values()))
    means, unsettled = np.full(gaps.shape, np.nan), gaps.copy()

    def settle(wide: Ballots) -> None:
        lacking, most = gaps[wide.queries], wide.counts.max()
        for column in np.flatnonzero(lacking.any(axis=0)):
            poll, tally = donors[column].poll, donors[column].tally
            lines = np.flatnonzero(lacking[:, column])
            found = poll.point_masses[wide.points[lines, :most]] * (wide.rates[lines, :most] > 0)
            lines = lines[found.sum(axis=1) >= rule.k]
            batch = Neighborhoods(wide.queries[lines], wide.counts[lines], wide.points[lines], wide.distances[lines])
            means[batch.queries, column] = tally.means(poll.cast(batch, rule))[:, 0]
            unsettled[batch.queries, column] = False

    Poll(index).run(queries, Rule(min(len(index), int(2 * rule.k / rarest) + 4)), settle)
    for column in np.flatnonzero(unsettled.any(axis=0)):
        lines = np.flatnonzero(unsettled[:, column])
        means[lines, column] = donors[column].means(queries[lines], rule._replace(k=min(rule.k, len(index))))
    return means
