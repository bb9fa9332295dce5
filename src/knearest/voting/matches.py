"""A poll for tables, where rows repeat exactly and weights come in any unit."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from knearest.search.index import Index
from knearest.search.neighborhoods import Neighborhoods
from knearest.voting.ballots import Ballots
from knearest.voting.poll import Poll, Rule


class MatchPoll(Poll):
    """Multiplies the votes of rows at distance 0 by `boost`: an exact match may say far more than a near one."""

    def __init__(self, index: Index, weights: np.ndarray, boost: float = 1.0) -> None:
        plain = weights.min() == weights.max() == 1 and index.n_points * 2 > len(weights)
        super().__init__(index, None if plain else weights)
        self.boost = boost
        if not plain and (typical := float(np.median(self.mass.of_point))) > 1:  # type: ignore[arg-type]
            self.mass = self.mass._replace(mean=typical)  # a few heavy points fill a large k, so search for few

    def cast(self, batch: Neighborhoods, rule: Rule, leave_out: bool = False) -> Ballots:
        ballots = super().cast(batch, rule, leave_out)
        if self.boost != 1:
            most = ballots.counts.max()
            ballots.rates[:, :most][ballots.distances[:, :most] == 0] *= self.boost
        return ballots

    def leaving(self, own_masses: np.ndarray) -> "MatchPoll":
        """A poll for casting only, in which a row that is left out takes `own_masses` (rows,) of its weight with it."""
        poll = copy.copy(self)
        poll.mass = self.mass._replace(of_row=own_masses)
        return poll

    def run_left_out(
        self, queries: Any, rows: np.ndarray, rule: Rule, tally: Callable[[np.ndarray, Ballots], object]
    ) -> None:
        """`run` for some training `rows`, at `queries`. `tally` is also told each ballot's position among them."""
        spare = 1 if self.mass.of_row is None else math.ceil(self.mass.of_row[rows].max())

        def consume(batch: Neighborhoods) -> None:
            tally(batch.queries, self.cast(batch._replace(queries=rows[batch.queries]), rule, leave_out=True))

        self.index.visit_nearest(queries, int(rule.k) + spare, consume, self.mass)
