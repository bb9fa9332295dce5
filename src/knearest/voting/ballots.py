"""Who votes on each query, and with how much: the nearest points fill the mass k, and ties share what is left."""

from typing import NamedTuple

import numpy as np

from knearest.compiled.jit import fixed_kernel, step
from knearest.compiled.memory import pointer
from knearest.search.neighborhoods import Neighborhoods
from knearest.voting.sums import ROUNDING, add

# Stand-ins for absent arrays, so that each kernel compiles once.
ALL_ONES = np.empty(0)
NO_NUMBERS = np.empty(0, np.int32)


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


@step
def mass_of(masses: np.ndarray, point: int) -> float:
    return masses[point] if len(masses) else 1.0


@step
def own_point_of(ballots: Ballots, i: int) -> int:
    """The point that holds query i's own row, or -1."""
    return ballots.own_points[i] if len(ballots.own_points) else -1


@fixed_kernel
def fill(batch: Neighborhoods, masses: np.ndarray, k: float, ballots: Ballots) -> int:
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
