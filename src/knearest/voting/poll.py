"""Takes a vote: searches an index, and casts the ballots of each batch under a rule."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.memory import top_of
from knearest.search.index import Index
from knearest.search.neighborhoods import Neighborhoods
from knearest.voting.ballots import ALL_ONES, NO_NUMBERS, Ballots, fill
from knearest.voting.ranks import weigh_by_rank
from knearest.voting.sums import sum_by_group
from knearest.voting.weightings import Weighting, named_weighting


class Rule(NamedTuple):
    """Who votes: the nearest rows up to a mass of `k`, or else all rows within `radius`."""

    k: float = np.inf
    weights: str | Weighting | None = "uniform"
    radius: Any = None


def cast_ballots(
    batch: Neighborhoods,
    rule: Rule,
    masses: np.ndarray,
    whole_masses: bool,
    own_points: np.ndarray = NO_NUMBERS,
    own_masses: np.ndarray = ALL_ONES,
) -> Ballots:
    """The ballots of a batch, which may come from a search for any k at least as large as the rule's.

    `masses` are the points'. `whole_masses` says whether every row behind them weighs a whole number.
    """
    shape = len(batch.counts), top_of(batch.counts) or 1
    counts, points = np.empty(shape[0], np.int64), np.empty(shape, np.int32)
    ballots = Ballots(batch.queries, counts, points, np.empty(shape), np.empty(shape), own_points, own_masses)
    most = fill(batch, masses, float(rule.k), ballots)
    if callable(rule.weights):
        weigh_by_rank(rule.weights, rule.k, ballots, masses, whole_masses)
    elif (weighting := named_weighting(rule.weights)) is not None and most:
        rates = ballots.rates[:, :most]
        rates *= weighting(ballots.distances[:, :most])
    return ballots


class Poll:
    """The rows of an index as voters. Build it again after `index.add`."""

    def __init__(self, index: Index, sample_weight: np.ndarray | None = None) -> None:
        self.index = index
        self.mass = index.weigh(sample_weight)
        weights, point_of_row = self.mass.of_row, index.point_of_row
        if weights is not None and point_of_row is not None:  # summed again, so that row order changes no bit
            self.mass = self.mass._replace(of_point=sum_by_group(point_of_row, weights, index.n_points))
        self.point_masses = ALL_ONES if self.mass.of_point is None else self.mass.of_point
        self.whole_masses = weights is None or bool((weights == np.floor(weights)).all())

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
        """`cast_ballots` on these rows. If `leave_out`, `batch.queries` are rows, and have no vote on themselves."""
        if not leave_out:
            return cast_ballots(batch, rule, self.point_masses, self.whole_masses)
        point_of_row, weights = self.index.point_of_row, self.mass.of_row
        own_points = batch.queries.astype(np.int32) if point_of_row is None else point_of_row[batch.queries]
        own_masses = np.ones(len(own_points)) if weights is None else weights[batch.queries]
        return cast_ballots(batch, rule, self.point_masses, self.whole_masses, own_points, own_masses)
