"""Tallies ballots into weighted means."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from knearest.compiled.jit import fixed_kernel, step
from knearest.voting.ballots import Ballots, mass_of, own_point_of
from knearest.voting.poll import Poll
from knearest.voting.sums import NO_VOTES, add_vote, mean_of, sums_and_errors

_NO_SUMS = np.empty((0, 0))

# Values above HUGE are summed in units of UNIT, a power of two, so that no sum overflows.
HUGE = 2.0**800
UNIT = 2.0**224


@step
def unit_for(largest: float) -> float:
    return UNIT if largest > HUGE else 1.0


def units_for(values: np.ndarray) -> np.ndarray:
    """`unit_for` each column."""
    return np.where(np.maximum(values.max(axis=0), -values.min(axis=0)) > HUGE, UNIT, 1.0)


class Values(NamedTuple):
    """What the points bring to a mean. `sums` is empty where each point is one row."""

    of_row: np.ndarray  # (rows, outputs)
    sums: np.ndarray  # (points, outputs): the weighted values, in `units`
    masses: np.ndarray
    units: np.ndarray  # (outputs,)


@fixed_kernel
def _average(ballots: Ballots, values: Values, errors: np.ndarray, places: np.ndarray, means: np.ndarray) -> None:
    for i in range(len(places)):
        own_point = own_point_of(ballots, i)
        for output in range(len(values.units)):
            sums, unit = NO_VOTES, values.units[output]
            for j in range(ballots.counts[i]):
                point, rate = ballots.points[i, j], ballots.rates[i, j]
                mass = mass_of(values.masses, point)
                total = values.sums[point, output] if len(values.sums) else mass * (values.of_row[point, output] / unit)
                if point == own_point:
                    mass -= ballots.own_masses[i]
                    total -= ballots.own_masses[i] * (values.of_row[ballots.queries[i], output] / unit)
                    total += errors[point, output] if len(errors) else 0.0
                sums = add_vote(sums, rate * mass, rate * total)
            means[places[i], output] = mean_of(sums) * unit


def summed_means(ballots: Ballots, point_sums: np.ndarray, masses: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Means (batch, outputs) of points whose weighted values were summed elsewhere, (points, outputs) in `units`."""
    means = np.empty((len(ballots.queries), len(units)))
    _average(ballots, Values(_NO_SUMS, point_sums, masses, units), _NO_SUMS, np.arange(len(means)), means)
    return means


class MeanTally:
    """Finite numbers (rows, outputs), summed per point so that duplicate rows cost nothing at a query."""

    def __init__(self, poll: Poll, values: np.ndarray) -> None:
        self.values = np.array(values, np.float64, order="C").reshape(len(values), -1)
        self.units = units_for(self.values)
        self.masses = poll.point_masses
        self._weights, self._point_of_row = poll.mass.of_row, poll.index.point_of_row
        self._n_points = poll.index.n_points
        self.point_sums = self._sum_by_point(0)
        self._by_point = Values(self.values, self.point_sums, self.masses, self.units)

    @cached_property
    def _point_errors(self) -> np.ndarray:
        """What rounding took from `point_sums`. It is all that remains once a dominant row is left out of its point."""
        return self._sum_by_point(1)

    def _sum_by_point(self, part: int) -> np.ndarray:
        if self._point_of_row is None:
            return _NO_SUMS
        terms = self.values / self.units * (1.0 if self._weights is None else self._weights[:, None])
        return np.stack([sums_and_errors(self._point_of_row, each, self._n_points)[part] for each in terms.T], axis=1)

    def means(self, ballots: Ballots, out: np.ndarray | None = None) -> np.ndarray:
        """The voters' mean, or NaN where nobody votes.

        Returns (batch, outputs); or writes to the lines `ballots.queries` of `out`.
        """
        places = np.arange(len(ballots.queries)) if out is None else ballots.queries
        means = np.empty((len(places), self.values.shape[1])) if out is None else out
        errors = self._point_errors if len(ballots.own_points) else _NO_SUMS
        _average(ballots, self._by_point, errors, places, means)
        return means
