"""What a shard tells of a query's voters, and how the accounts of several shards merge.

A *tier* is all the rows at one distance from a query. They share one rate of vote, whatever the rule, so the tier's
mass and the sum of its ledger lines stand for them all, and a million tied rows travel as one.

A shard gives its tiers up to the one at which its own mass reaches k. Other shards can only bring the k-th distance
nearer, so that is all that can vote. Merged tiers are points to `voting`, like the merged rows of one index.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from knearest.dask.ledger import Ledger, entries_of, starts_of
from knearest.search.neighborhoods import Neighborhoods
from knearest.voting.ballots import Ballots
from knearest.voting.poll import Rule, cast_ballots
from knearest.voting.sums import sum_by_group

BATCH_PLACES = 2**17  # queries times the longest line, of the tiers that are merged or counted at a time


class Tiers(NamedTuple):
    """Query i has the tiers `starts[i]:starts[i + 1]`, nearest first. The rest have a line for each tier."""

    starts: np.ndarray
    distances: np.ndarray
    masses: np.ndarray
    ledger: Ledger

    @classmethod
    def nobody(cls, queries: int) -> "Tiers":
        ledger = Ledger.of_rows(np.empty((0, 1)), np.empty((0, 1)))
        return cls(np.zeros(queries + 1, np.int64), np.empty(0), np.empty(0), ledger)

    @classmethod
    def of_ballots(cls, ballots: Ballots, masses: np.ndarray, ledger: Ledger, own: Ledger | None = None) -> "Tiers":
        """`masses` (or none, for ones) and `ledger` are by point. `own` has a line for each row that is left out."""
        most = ballots.counts.max()
        voting = np.arange(most) < ballots.counts[:, None]
        points, distances = ballots.points[:, :most][voting], ballots.distances[:, :most][voting]
        masses, ledger = masses[points] if len(masses) else np.ones(len(points)), ledger.take(points)
        starts = starts_of(ballots.counts)
        opens_tier = np.ones(len(points) + 1, bool)
        opens_tier[1:-1], opens_tier[starts] = distances[1:] != distances[:-1], True
        if own is None and opens_tier.all():
            return cls(starts, distances, masses, ledger)
        numbers = np.cumsum(opens_tier) - 1
        tier_of_line, count = numbers[:-1], numbers[-1]
        if own is not None:  # where a left-out row has twins, their point votes without it
            query_of_line = np.repeat(np.arange(len(ballots.counts)), ballots.counts)
            lines = np.flatnonzero(points == ballots.own_points[query_of_line])
            masses[lines] -= ballots.own_masses[query_of_line[lines]]
            left_out = own.take(query_of_line[lines])
            ledger = Ledger.stacked([ledger, left_out._replace(amounts=-left_out.amounts)])
            tier_of_line = np.concatenate((tier_of_line, tier_of_line[lines]))
        masses = sum_by_group(numbers[:-1], masses, count)
        return cls(numbers[starts], distances[opens_tier[:-1]], masses, ledger.summed(tier_of_line, count))

    @classmethod
    def stacked(cls, parts: Sequence["Tiers"]) -> "Tiers":
        """The queries of each part in turn."""
        if len(parts) == 1:
            return parts[0]
        starts, distances, masses, ledgers = zip(*parts, strict=True)
        sizes = np.concatenate([np.diff(each) for each in starts])
        return cls(starts_of(sizes), np.concatenate(distances), np.concatenate(masses), Ledger.stacked(ledgers))

    def take(self, queries: np.ndarray) -> "Tiers":
        starts, tiers = entries_of(self.starts, queries)
        return Tiers(starts, self.distances[tiers], self.masses[tiers], self.ledger.take(tiers))

    def ballots(self, rule: Rule, whole_masses: bool = False, parts: int = 1) -> Iterator[Ballots]:
        """Ballots whose points are these tiers, for batches of queries in order.

        With several `parts`, these are stacked accounts of the same queries, and each query has its tiers in all.
        """
        lines = np.arange(len(self.starts) - 1).reshape(parts, -1).T
        counts = np.diff(self.starts)[lines].sum(axis=1)
        size = max(1, BATCH_PLACES // counts.max(initial=1))
        for start in range(0, len(lines), size):
            some = np.arange(start, min(start + size, len(lines)))
            listed = np.arange(counts[some].max(initial=1)) < counts[some, None]
            tiers = entries_of(self.starts, lines[some].ravel())[1]
            points, distances = np.zeros(listed.shape, np.int32), np.full(listed.shape, np.inf)
            points[listed], distances[listed] = tiers, self.distances[tiers]
            if parts > 1:
                order = np.argsort(distances, axis=1)
                points, distances = np.take_along_axis(points, order, 1), np.take_along_axis(distances, order, 1)
            yield cast_ballots(Neighborhoods(some, counts[some], points, distances), rule, self.masses, whole_masses)


def merge_tiers(k: int, *parts: Tiers) -> Tiers:
    """Several shards' tiers for the same queries, as one shard of all their rows would give them."""
    every = Tiers.stacked(parts)
    batches = every.ballots(Rule(k), parts=len(parts))
    return Tiers.stacked([Tiers.of_ballots(ballots, every.masses, every.ledger) for ballots in batches] or [every])
