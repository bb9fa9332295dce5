"""Tallies ballots into weighted means."""

from functools import cached_property

import numpy as np

from knearest.compiled.jit import kernel
from knearest.voting.poll import ALL_ONES, Ballots, Poll
from knearest.voting.sums import add, sums_and_errors

_NO_SUMS = np.empty((0, 0))

# Values above HUGE are summed in units of UNIT, a power of two, so that no sum overflows.
HUGE = 2.0**800
UNIT = 2.0**224


@kernel
def _average(
    ballots: Ballots,
    values: np.ndarray,
    point_sums: np.ndarray,
    point_errors: np.ndarray,
    masses: np.ndarray,
    units: np.ndarray,
    places: np.ndarray,
    means: np.ndarray,
) -> None:
    for i in range(len(places)):
        own_point = ballots.own_points[i] if len(ballots.own_points) else -1
        for output in range(values.shape[1]):
            unit = units[output]
            total, total_error, votes, votes_error = 0.0, 0.0, 0.0, 0.0
            for j in range(ballots.counts[i]):
                point = ballots.points[i, j]
                mass = masses[point] if len(masses) else 1.0
                point_sum = point_sums[point, output] if len(point_sums) else mass * (values[point, output] / unit)
                if point == own_point:
                    mass -= ballots.own_masses[i]
                    point_sum -= ballots.own_masses[i] * (values[ballots.queries[i], output] / unit)
                    point_sum += point_errors[point, output] if len(point_errors) else 0.0
                total, total_error = add(total, total_error, ballots.rates[i, j] * point_sum)
                votes, votes_error = add(votes, votes_error, ballots.rates[i, j] * mass)
            votes += votes_error
            means[places[i], output] = (total + total_error) / votes * unit if votes != 0 else np.nan


def units_for(values: np.ndarray) -> np.ndarray:
    return np.where(np.maximum(values.max(axis=0), -values.min(axis=0)) > HUGE, UNIT, 1.0)


def listed_means(poll: Poll, ballots: Ballots, values: np.ndarray) -> np.ndarray:
    """Means (batch,) of finite `values` that are given for each place of each ballot, (batch, width)."""
    places = np.arange(values.size, dtype=np.int32).reshape(values.shape)
    masses = poll.point_masses.take(ballots.points.ravel(), mode="clip") if len(poll.point_masses) else ALL_ONES
    column, means = values.reshape(-1, 1), np.empty((len(values), 1))
    lines = np.arange(len(values))
    _average(ballots._replace(points=places), column, _NO_SUMS, _NO_SUMS, masses, units_for(column), lines, means)
    return means[:, 0]


def summed_means(ballots: Ballots, point_sums: np.ndarray, masses: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Means (batch, outputs) of points whose weighted values were summed elsewhere, (points, outputs) in `units`."""
    means = np.empty((len(ballots.queries), len(units)))
    _average(ballots, point_sums, point_sums, _NO_SUMS, masses, units, np.arange(len(means)), means)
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
        _average(ballots, self.values, self.point_sums, errors, self.masses, self.units, places, means)
        return means
