"""Local reachability density and the outlier factor (Breunig, Kriegel, Ng and Sander, 2000), over shared ties."""

from collections.abc import Callable
from typing import Any

import numpy as np

from knearest.compiled.jit import fixed_kernel
from knearest.compiled.memory import top_of
from knearest.compiled.threads import run_tasks, thread_count
from knearest.voting.ballots import Ballots, mass_of, own_point_of
from knearest.voting.poll import Poll, Rule
from knearest.voting.sums import NO_VOTES, add_vote, mean_of

SMALLEST_REACH = 1e-10  # scikit-learn's; it keeps the density of duplicate rows finite

# Fitting reads each neighbourhood three times. They are kept if they hold at most this many times k points a row,
# and searched for again if ties make them larger.
KEPT_PER_PLACE = 4


@fixed_kernel
def _mean_over_voters(
    ballots: Ballots, masses: np.ndarray, values: np.ndarray, at_least_distance: bool, means: np.ndarray
) -> None:
    for i in range(len(ballots.queries)):
        sums, own_point = NO_VOTES, own_point_of(ballots, i)
        for j in range(ballots.counts[i]):
            point = np.uint32(ballots.points[i, j])
            vote = ballots.rates[i, j] * (mass_of(masses, point) - (point == own_point))
            value = max(values[point], ballots.distances[i, j]) if at_least_distance else values[point]
            sums = add_vote(sums, vote, vote * value)
        means[ballots.queries[i]] = mean_of(sums)


class Density:
    """The density around each row of an unweighted poll. `factors` (rows,) is NaN for a row that has no neighbour."""

    def __init__(self, poll: Poll, k: int) -> None:
        self._poll, self._rule = poll, Rule(k)
        self._masses = poll.point_masses
        n_rows = len(poll.index)
        kth_distances, reaches, densities_around = np.empty((3, n_rows))
        kept: list[Ballots] = []
        too_wide, threads = False, thread_count(poll.index.n_jobs)

        def measure(ballots: Ballots) -> None:
            nonlocal too_wide
            kth_distances[ballots.queries] = ballots.distances[:, top_of(ballots.counts) - 1]  # short lines are padded
            if too_wide or ballots.points.shape[1] > KEPT_PER_PLACE * k:
                too_wide = True
            else:
                kept.append(ballots)

        def revisit(tally: Callable[[Ballots], None]) -> None:
            if too_wide:
                poll.run(None, self._rule, tally)
            else:
                run_tasks(tally, kept, threads)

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
