"""Decides which neighbours vote, and with how much."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import fixed_kernel, step
from knearest.compiled.memory import pointer, top_of
from knearest.search.index import Index
from knearest.search.neighborhoods import Mass, Neighborhoods
from knearest.voting.sums import ROUNDING, add, sum_by_group
from knearest.voting.weightings import Weighting, call_weighting, named_weighting

# Stand-ins for absent arrays, so that each kernel compiles once.
ALL_ONES = np.empty(0)
NO_NUMBERS = np.empty(0, np.int32)

CHUNK_RANKS = 2**18  # distances shown to a user's function at a time: a few heavy points can fill a very large k


class Rule(NamedTuple):
    """Who votes: the nearest rows up to a mass of `k`, or else all rows within `radius`."""

    k: float = np.inf
    weights: str | Weighting | None = "uniform"
    radius: Any = None


class Ballots(NamedTuple):
    """The points that vote on a batch of queries, nearest first. Line i has `counts[i]` voters, or none.

    Up to the longest, lines are padded with their last distance at a rate of 0; what follows means nothing.
    A row's vote is its point's rate times its own sample weight.
    """

    queries: np.ndarray  # int64 (b,)
    counts: np.ndarray  # int64 (b,)
    points: np.ndarray  # int32 (b, width)
    distances: np.ndarray  # float64 (b, width)
    rates: np.ndarray  # float64 (b, width)
    own_points: np.ndarray  # int32 (b,): where query i is a training row that must not vote, its point; else empty
    own_masses: np.ndarray  # float64 (b,): that row's sample weight; else empty


class Voters(NamedTuple):
    """The training rows behind one prediction, by (distance, row). The shares add up to 1."""

    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray


@step
def mass_of(masses: np.ndarray, point: int) -> float:
    return masses[point] if len(masses) else 1.0


@step
def own_point_of(ballots: Ballots, i: int) -> int:
    """The point that holds query i's own row, or -1."""
    return ballots.own_points[i] if len(ballots.own_points) else -1


@fixed_kernel
def _fill(batch: Neighborhoods, masses: np.ndarray, k: float, ballots: Ballots) -> int:
    """Take whole groups of equally distant points while they fit in k, then the same part of each in the next group.

    Returns the most voters that any query has.
    """
    most, room, width = 0, batch.points.shape[1], ballots.points.shape[1]
    for i in range(len(batch.counts)):
        points, distances = pointer(batch.points, i * room), pointer(batch.distances, i * room)
        voters, rates = pointer(ballots.points, i * width), pointer(ballots.rates, i * width)
        voter_distances, own_point = pointer(ballots.distances, i * width), own_point_of(ballots, i)
        remaining, count, first, taken, tied, error = k, batch.counts[i], 0, 0, 0.0, 0.0
        for j in range(count):
            point, distance = points[j], distances[j]
            if distance == np.inf:
                break
            mass = mass_of(masses, point) - (ballots.own_masses[i] if point == own_point else 0.0)
            if mass > 0:
                tied, error = add(tied, error, mass) if tied else (mass, 0.0)
                voters[taken], voter_distances[taken], rates[taken] = point, distance, 1.0
                taken += 1
            if j + 1 < count and distances[j + 1] == distance:
                continue
            tied += error
            if tied > remaining:
                for place in range(first, taken):
                    rates[place] = remaining / tied
            remaining, first, tied, error = remaining - tied, taken, 0.0, 0.0
            if remaining < k * ROUNDING:
                break
        ballots.counts[i], most = taken, max(most, taken)
    for i in range(len(batch.counts)):
        taken = ballots.counts[i]
        for place in range(taken, most):
            ballots.points[i, place] = 0
            ballots.distances[i, place] = ballots.distances[i, taken - 1] if taken else 1.0
            ballots.rates[i, place] = 0.0
    return most


class Poll:
    """The rows of an index as voters. Build it again after `index.add`."""

    def __init__(self, index: Index, sample_weight: np.ndarray | None = None) -> None:
        self.index = index
        self.mass = index.weigh(sample_weight)
        weights, point_of_row = self.mass.of_row, index.point_of_row
        if weights is not None and point_of_row is not None:
            self.mass = self.mass._replace(of_point=sum_by_group(point_of_row, weights, index.n_points))
        self.point_masses = ALL_ONES if self.mass.of_point is None else self.mass.of_point
        self.whole_masses = weights is None or bool((weights == np.floor(weights)).all())

    @classmethod
    def of_points(cls, masses: np.ndarray, whole_masses: bool = False) -> "Poll":
        """Points that were found elsewhere. It can only `cast`. `whole_masses` is that of the rows behind them."""
        poll = cls.__new__(cls)
        poll.mass, poll.point_masses, poll.whole_masses = Mass(of_point=masses), masses, whole_masses
        return poll

    def run(self, queries: Any, rule: Rule, tally: Callable[[Ballots], object]) -> None:
        """Search, and call `tally` on worker threads with ballots that cover each query once.

        With `queries=None` every training row is a query, and has no vote on itself.
        """

        def consume(batch: Neighborhoods) -> None:
            tally(self.cast(batch, rule, queries is None))

        if rule.radius is None:
            self.index.visit_nearest(queries, math.ceil(rule.k), consume, self.mass)
        else:
            self.index.visit_within(queries, rule.radius, consume)

    def cast(self, batch: Neighborhoods, rule: Rule, leave_out: bool = False) -> Ballots:
        """The ballots of one batch, which may come from a search for any k at least as large as the rule's."""
        own_points, own_masses = NO_NUMBERS, ALL_ONES
        if leave_out:
            point_of_row, weights = self.index.point_of_row, self.mass.of_row
            own_points = batch.queries.astype(np.int32) if point_of_row is None else point_of_row[batch.queries]
            own_masses = np.ones(len(own_points)) if weights is None else weights[batch.queries]
        shape = len(batch.counts), top_of(batch.counts) or 1
        counts, points = np.empty(shape[0], np.int64), np.empty(shape, np.int32)
        ballots = Ballots(batch.queries, counts, points, np.empty(shape), np.empty(shape), own_points, own_masses)
        most = _fill(batch, self.point_masses, float(rule.k), ballots)
        if callable(rule.weights):
            size = 1 + CHUNK_RANKS // max(1, most if rule.k == np.inf else math.ceil(rule.k))
            for start in range(0, shape[0] if most else 0, size):
                some = Ballots(*(part[start : start + size] for part in ballots))
                some.rates[:, :most] *= self._user_weights(rule.weights, rule.k, some, most)
        elif (weighting := named_weighting(rule.weights)) is not None and most:
            rates = ballots.rates[:, :most]
            rates *= weighting(ballots.distances[:, :most])
        return ballots

    def _user_weights(self, function: Weighting, k: float, ballots: Ballots, most: int) -> np.ndarray:
        """Show the function k distances a query, as scikit-learn does, since it may weigh by rank.

        Tied points then get the mean weight of the ranks that they share. Fractional masses and radius searches have
        no k ranks, so there the function sees each point's distance.
        """
        distances, points, rates = (part[:, :most] for part in (ballots.distances, ballots.points, ballots.rates))
        if self.mass.of_point is None and most == k and (ballots.counts == k).all() and np.diff(distances).all():
            return call_weighting(function, distances)
        opens_group = np.ones(distances.shape, bool)
        opens_group[:, 1:] = distances[:, 1:] != distances[:, :-1]
        groups = np.cumsum(opens_group).reshape(distances.shape) - 1
        if self.whole_masses and float(k).is_integer():
            masses = np.ones(points.shape) if self.mass.of_point is None else self.mass.of_point[points]
            if len(ballots.own_points):
                masses -= (points == ballots.own_points[:, None]) * ballots.own_masses[:, None]
            ends = np.rint(np.cumsum(masses * rates, axis=1)).astype(np.int64)
            filled = np.arange(int(k)) < ends[:, -1:]
            ends[:, -1] = k
            repeats = np.diff(ends, axis=1, prepend=0).ravel()
            ranked_distances = np.repeat(distances, repeats).reshape(filled.shape)
            ranked_groups = np.repeat(groups, repeats).reshape(filled.shape)
        else:
            filled, ranked_distances, ranked_groups = rates > 0, distances, groups
        weights, voting = np.zeros(filled.shape), ballots.counts > 0
        if voting.any():
            weights[voting] = call_weighting(function, ranked_distances[voting])
        ranks = np.bincount(ranked_groups[filled], minlength=groups[-1, -1] + 1)
        totals = np.bincount(ranked_groups[filled], weights[filled], minlength=len(ranks))
        return (totals / np.maximum(ranks, 1))[groups]

    def voters(self, queries: Any, rule: Rule, row_scales: np.ndarray | None = None) -> list[Voters]:
        """For each query, every row that has a vote, and its share. `row_scales` (rows,) carries class weights."""
        point_of_row, found = self.index.point_of_row, {}
        if point_of_row is not None:
            by_point = np.argsort(point_of_row, kind="stable")
            starts = np.concatenate(([0], np.cumsum(np.bincount(point_of_row))))

        def list_rows(ballots: Ballots) -> None:
            for i, (query, count) in enumerate(zip(ballots.queries, ballots.counts, strict=True)):
                rows = ballots.points[i, :count].astype(np.int64)
                distances, votes = ballots.distances[i, :count], ballots.rates[i, :count]
                if point_of_row is not None and count:
                    sizes = starts[rows + 1] - starts[rows]
                    rows = np.concatenate([by_point[starts[point] : starts[point + 1]] for point in rows])
                    distances, votes = np.repeat(distances, sizes), np.repeat(votes, sizes)
                for factors in (self.mass.of_row, row_scales):
                    votes = votes if factors is None else votes * factors[rows]
                if queries is None:
                    votes = votes * (rows != query)
                order = np.lexsort((rows, distances))
                order = order[votes[order] != 0]
                found[query] = Voters(rows[order], distances[order], votes[order] / votes.sum())

        self.run(queries, rule, list_rows)
        return [found[query] for query in range(len(found))]
