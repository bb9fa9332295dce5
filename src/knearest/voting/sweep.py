"""Counts one batch of neighbourhoods at many values of k in one pass, by carrying the tally from each k to the next.

This equals casting and tallying at each k in turn, for any weighting in which a vote does not depend on k.
"""

from typing import NamedTuple

import numpy as np

from knearest.compiled.jit import kernel, step
from knearest.voting.ballots import Ballots, mass_of, own_point_of
from knearest.voting.classes import LAST_QUERY, MOMENT, NEAREST, NOBODY, VOTE, ClassTally, Entries, leads
from knearest.voting.means import MeanTally
from knearest.voting.sums import ROUNDING

# Two more columns of the class table: the votes and moments of the points that are nearer than the present group.
SETTLED, SETTLED_MOMENT, PENDING = 5, 6, 7


class Outcomes(NamedTuple):
    """What a score needs to know of each query's vote at each k: three (queries, ks) arrays."""

    winners: np.ndarray  # int32
    true_shares: np.ndarray  # the share of the query's own class
    squared_shares: np.ndarray  # summed over the classes


@step
def _group_end(ballots: Ballots, i: int, start: int) -> int:
    """The end of the group of equally distant points that opens at `start`."""
    stop = start + 1
    while stop < ballots.counts[i] and ballots.distances[i, stop] == ballots.distances[i, start]:
        stop += 1
    return stop


@kernel
def _sweep_classes(
    ballots: Ballots,
    entries: Entries,
    truths: np.ndarray,
    class_weight: np.ndarray,
    precedence: np.ndarray,
    ks: np.ndarray,
    table: np.ndarray,
    present: np.ndarray,
    outcomes: Outcomes,
) -> None:
    starts, codes, masses = entries
    for i in range(len(truths)):
        own_point = own_point_of(ballots, i)
        n_present, filled, start, m = 0, 0.0, 0, 0
        while m < len(ks) and start < ballots.counts[i]:
            stop, distance, tied = _group_end(ballots, i, start), ballots.distances[i, start], 0.0
            for j in range(start, stop):
                point = ballots.points[i, j]
                first, last = (starts[point], starts[point + 1]) if len(starts) else (point, np.int32(point + 1))
                for entry in range(first, last):
                    code = codes[entry]
                    mass = mass_of(masses, entry)
                    if point == own_point and code == truths[i]:
                        mass -= ballots.own_masses[i]
                    tied += mass
                    vote = ballots.rates[i, j] * mass * class_weight[code]
                    if vote != 0:
                        if table[code, LAST_QUERY] != i + 1:
                            table[code, LAST_QUERY], table[code, NEAREST] = i + 1, distance
                            table[code, SETTLED] = table[code, SETTLED_MOMENT] = table[code, PENDING] = 0.0
                            present[n_present] = code
                            n_present += 1
                        table[code, PENDING] += vote

            while m < len(ks) and (ks[m] * (1 - ROUNDING) <= filled + tied or stop == ballots.counts[i]):
                part = (ks[m] - filled) / tied if ks[m] < filled + tied else 1.0
                total, squares, highest, true_vote = 0.0, 0.0, 0.0, 0.0
                for j in range(n_present):
                    code = present[j]
                    vote = table[code, VOTE] = table[code, SETTLED] + part * table[code, PENDING]
                    table[code, MOMENT] = table[code, SETTLED_MOMENT] + part * table[code, PENDING] * distance
                    total, squares = total + vote, squares + vote * vote
                    highest = vote if vote > highest else highest
                    true_vote = vote if code == truths[i] else true_vote
                winner = NOBODY
                for j in range(n_present):
                    code = present[j]
                    if table[code, VOTE] >= highest * (1 - ROUNDING) and leads(table, precedence, code, winner):
                        winner = code
                if n_present:
                    outcomes.winners[i, m], outcomes.true_shares[i, m] = winner, true_vote / total
                    outcomes.squared_shares[i, m] = squares / total / total
                m += 1

            for j in range(n_present):
                code = present[j]
                table[code, SETTLED] += table[code, PENDING]
                table[code, SETTLED_MOMENT] += table[code, PENDING] * distance
                table[code, PENDING] = 0.0
            filled, start = filled + tied, stop


@kernel
def _sweep_means(
    ballots: Ballots, masses: np.ndarray, sums: np.ndarray, own_values: np.ndarray, ks: np.ndarray, means: np.ndarray
) -> None:
    for i in range(len(means)):
        own_point = own_point_of(ballots, i)
        filled, total, votes, start, m = 0.0, 0.0, 0.0, 0, 0
        while m < len(ks) and start < ballots.counts[i]:
            stop, tied, tied_total, tied_votes = _group_end(ballots, i, start), 0.0, 0.0, 0.0
            for j in range(start, stop):
                point = ballots.points[i, j]
                mass, point_sum = mass_of(masses, point), sums[point]
                if point == own_point:
                    mass -= ballots.own_masses[i]
                    point_sum -= ballots.own_masses[i] * own_values[i]
                tied += mass
                tied_total += ballots.rates[i, j] * point_sum
                tied_votes += ballots.rates[i, j] * mass
            while m < len(ks) and (ks[m] * (1 - ROUNDING) <= filled + tied or stop == ballots.counts[i]):
                part = (ks[m] - filled) / tied if ks[m] < filled + tied else 1.0
                means[i, m] = (total + part * tied_total) / (votes + part * tied_votes)
                m += 1
            filled, total, votes, start = filled + tied, total + tied_total, votes + tied_votes, stop


def sweep_classes(tally: ClassTally, ballots: Ballots, truths: np.ndarray, ks: np.ndarray, tie_break: str) -> Outcomes:
    """`ballots` must be cast with an infinite k, and `ks` (float64) must increase. `truths` are the queries' codes."""
    shape = len(truths), len(ks)
    outcomes = Outcomes(np.full(shape, NOBODY, np.int32), np.zeros(shape), np.zeros(shape))
    table, present = np.zeros((tally.n_classes, PENDING + 1)), np.empty(tally.n_classes, np.int32)
    precedence = tally.precedence[: None if tie_break == "nearest" else 0]
    _sweep_classes(ballots, tally.entries, truths, tally.class_weight, precedence, ks, table, present, outcomes)
    return outcomes


class MeanSweep:
    """The first output of a `MeanTally`, at many k."""

    def __init__(self, tally: MeanTally) -> None:
        self.unit, self.masses = tally.units[0], tally.masses
        self.values = tally.values[:, 0] / self.unit
        if len(tally.point_sums):
            self.sums = tally.point_sums[:, 0].copy()
        else:
            self.sums = self.values * self.masses if len(self.masses) else self.values

    def means(self, ballots: Ballots, ks: np.ndarray) -> np.ndarray:
        """(queries, ks) means, from ballots and ks as for `sweep_classes`."""
        means = np.full((len(ballots.queries), len(ks)), np.nan)
        own_values = self.values[ballots.queries[: len(ballots.own_points)]]
        _sweep_means(ballots, self.masses, self.sums, own_values, ks, means)
        return means * self.unit
