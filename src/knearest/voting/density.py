"""Local reachability density and the outlier factor (Breunig, Kriegel, Ng and Sander, 2000), over shared ties."""

from collections.abc import Callable
from threading import Event
from typing import Any

import numpy as np

from knearest.compiled.jit import kernel
from knearest.compiled.threads import run_tasks, thread_count
from knearest.voting.poll import Ballots, Poll, Rule
from knearest.voting.sums import add

SMALLEST_REACH = 1e-10  # scikit-learn's; it keeps the density of duplicate rows finite

# Fitting reads each neighbourhood three times. They are kept if they hold at most this many times k points a row,
# and searched for again if ties make them larger.
KEPT_PER_PLACE = 4


@kernel
def _mean_over_voters(
    ballots: Ballots, masses: np.ndarray, values: np.ndarray, at_least_distance: bool, means: np.ndarray
) -> None:
    for i in range(len(ballots.queries)):
        own_point = ballots.own_points[i] if len(ballots.own_points) else -1
        total, total_error, votes, votes_error = 0.0, 0.0, 0.0, 0.0
        for j in range(ballots.counts[i]):
            point = ballots.points[i, j]
            vote = ballots.rates[i, j] * ((masses[point] if len(masses) else 1.0) - (point == own_point))
            value = values[point]
            if at_least_distance and ballots.distances[i, j] > value:
                value = ballots.distances[i, j]
            total, total_error = add(total, total_error, vote * value)
            votes, votes_error = add(votes, votes_error, vote)
        means[ballots.queries[i]] = (total + total_error) / (votes + votes_error)


class Density:
    """The density around each row of an unweighted poll. `factors` (rows,) is NaN for a row that has no neighbour."""

    def __init__(self, poll: Poll, k: int) -> None:
        self._poll, self._rule = poll, Rule(k)
        self._masses = poll.point_masses
        n_rows = len(poll.index)
        kth_distances, reaches, densities_around = np.empty((3, n_rows))
        kept: list[Ballots] = []
        too_wide = Event()

        def measure(ballots: Ballots) -> None:
            kth_distances[ballots.queries] = ballots.distances[np.arange(len(ballots.counts)), ballots.counts - 1]
            most = ballots.counts.max()
            if most <= KEPT_PER_PLACE * k and not too_wide.is_set():
                points, distances, rates = (
                    part[:, :most].copy() for part in (ballots.points, ballots.distances, ballots.rates)
                )
                kept.append(ballots._replace(points=points, distances=distances, rates=rates))
            else:
                too_wide.set()

        def revisit(tally: Callable[[Ballots], None]) -> None:
            if too_wide.is_set():
                poll.run(None, self._rule, tally)
            else:
                run_tasks(tally, kept, thread_count(poll.index.n_jobs))

        poll.run(None, self._rule, measure)
        self._kth_distances = self._by_point(kth_distances)
        revisit(lambda ballots: _mean_over_voters(ballots, self._masses, self._kth_distances, True, reaches))
        self._densities = self._by_point(1 / (reaches + SMALLEST_REACH))
        revisit(lambda ballots: _mean_over_voters(ballots, self._masses, self._densities, False, densities_around))
        self.factors = densities_around * (reaches + SMALLEST_REACH)

    def factors_of(self, queries: Any) -> np.ndarray:
        """The outlier factor of new rows, (queries,): about 1 among the training rows, and larger away from them."""
        reaches, densities_around = np.empty((2, queries.shape[0]))

        def tally(ballots: Ballots) -> None:
            _mean_over_voters(ballots, self._masses, self._kth_distances, True, reaches)
            _mean_over_voters(ballots, self._masses, self._densities, False, densities_around)

        self._poll.run(queries, self._rule, tally)
        return densities_around * (reaches + SMALLEST_REACH)

    def _by_point(self, by_row: np.ndarray) -> np.ndarray:
        """Identical rows have the same neighbours but for each other, so any of them gives the point's value."""
        index = self._poll.index
        by_point = np.empty(index.n_points)
        by_point[slice(None) if index.point_of_row is None else index.point_of_row] = by_row
        return by_point
