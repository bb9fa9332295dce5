"""One partition of the training rows, indexed on its worker, and what it answers."""

from copy import copy
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from knearest.dask.cluster import with_threads
from knearest.dask.ledger import Ledger
from knearest.dask.tiers import Tiers
from knearest.search.index import Index
from knearest.voting.ballots import Ballots
from knearest.voting.poll import Poll, Rule

Nearest = tuple[np.ndarray, np.ndarray]  # distances and global rows, (queries, k or fewer)


class Shard:
    """`ledger` has a line for each row, or is None if there are no targets.

    In the methods, `queries=None` stands for this shard's own rows, each left out of its own neighbours.
    """

    def __init__(self, index: Index, first_row: int, weights: np.ndarray | None, ledger: Ledger | None) -> None:
        self.poll, self.first_row = Poll(index, weights), first_row
        self.row_ledger = self.point_ledger = ledger
        self.votes = weights is None or bool(weights.any())
        if ledger is not None and index.point_of_row is not None:
            self.point_ledger = ledger.summed(index.point_of_row, index.n_points)

    def __sizeof__(self) -> int:
        """Dask weighs this against moving a shard. An engine's codes take about a byte for each value."""
        rows = self.rows()
        return sizeof([rows, self.poll.point_masses, self.row_ledger]) + rows.size + 16 * rows.shape[0]

    def rows(self) -> Any:
        return self.poll.index.data

    def nearest(self, queries: Any, k: int, n_jobs: int | None) -> Nearest:
        index = with_threads(self.poll.index, n_jobs)
        count, k = len(index) if queries is None else queries.shape[0], min(k, len(index) - (queries is None))
        if not count or not k:
            return np.empty((count, k)), np.empty((count, k), np.int64)
        distances, rows = index.search(queries, k)
        rows += self.first_row
        return distances, rows

    def tiers(self, queries: Any, k: int, n_jobs: int | None) -> Tiers:
        poll, by_row, by_point = copy(self.poll), self.row_ledger, self.point_ledger
        assert by_row is not None
        assert by_point is not None
        poll.index = with_threads(poll.index, n_jobs)
        count = len(poll.index) if queries is None else queries.shape[0]
        if not count or not self.votes:
            return Tiers.nobody(count)
        batches = []

        def condense(ballots: Ballots) -> None:
            own = by_row.take(ballots.queries) if queries is None and by_point is not by_row else None
            batches.append((ballots.queries, Tiers.of_ballots(ballots, poll.point_masses, by_point, own)))

        poll.run(queries, Rule(k), condense)
        numbers, parts = zip(*batches, strict=True)
        return Tiers.stacked(parts).take(np.argsort(np.concatenate(numbers)))


def merge_nearest(k: int, *parts: Nearest) -> Nearest:
    """The k nearest of several shards' rows. The shards come in order, so a stable sort breaks ties by row."""
    distances, rows = (np.hstack(each) for each in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)
