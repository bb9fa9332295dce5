"""Tallies ballots into class shares or winning classes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from knearest.compiled.jit import fixed_kernel, step
from knearest.voting.ballots import ALL_ONES, NO_NUMBERS, Ballots, mass_of, own_point_of
from knearest.voting.poll import Poll
from knearest.voting.sums import ROUNDING, add, sum_by_group

TIE_BREAKS = ("first", "nearest")
NOBODY = -1  # the winner where no neighbour has a vote; callers turn it into an error or an outlier label

_NO_SHARES = np.empty((0, 0))


class Entries(NamedTuple):
    """The mass of each class at each point. Point p has entries `starts[p]:starts[p + 1]`, or with no starts only p."""

    starts: np.ndarray
    codes: np.ndarray
    masses: np.ndarray


# The columns of the scratch table, which has a line for each class.
VOTE, ERROR, NEAREST, MOMENT, LAST_QUERY = range(5)


@step
def leads(table: np.ndarray, precedence: np.ndarray, code: int, winner: int) -> bool:
    """Whether `code` takes a tied vote from the `winner` so far. With no `precedence`, the lowest code does."""
    if winner == NOBODY:
        return True
    if len(precedence) == 0:
        return code < winner
    if table[code, NEAREST] != table[winner, NEAREST]:
        return table[code, NEAREST] < table[winner, NEAREST]
    if table[code, MOMENT] < table[winner, MOMENT] * (1 - ROUNDING):
        return True
    if table[winner, MOMENT] < table[code, MOMENT] * (1 - ROUNDING):
        return False
    return precedence[code] < precedence[winner]


@fixed_kernel
def _tally(
    ballots: Ballots,
    entries: Entries,
    row_codes: np.ndarray,
    class_weight: np.ndarray,
    precedence: np.ndarray,
    table: np.ndarray,
    present: np.ndarray,
    places: np.ndarray,
    winners: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Visit only the classes present among a query's voters."""
    starts, codes, masses = entries
    for i in range(len(places)):
        own_point = own_point_of(ballots, i)
        n_present, total, error = 0, 0.0, 0.0
        for j in range(ballots.counts[i]):
            point, distance = ballots.points[i, j], ballots.distances[i, j]
            start, stop = (starts[point], starts[point + 1]) if len(starts) else (point, np.int32(point + 1))
            for entry in range(start, stop):
                code = codes[entry]
                mass = mass_of(masses, entry)
                if point == own_point and code == row_codes[ballots.queries[i]]:
                    mass -= ballots.own_masses[i]
                vote = ballots.rates[i, j] * mass * class_weight[code]
                if vote == 0:
                    continue
                total, error = add(total, error, vote)
                if table[code, LAST_QUERY] != i + 1:
                    table[code, LAST_QUERY] = i + 1
                    table[code, VOTE] = table[code, ERROR] = table[code, MOMENT] = 0.0
                    table[code, NEAREST] = distance
                    present[n_present] = code
                    n_present += 1
                table[code, VOTE], table[code, ERROR] = add(table[code, VOTE], table[code, ERROR], vote)
                table[code, MOMENT] += vote * distance
        total += error
        if total == 0:
            n_present = 0

        highest = 0.0
        for j in range(n_present):
            code = present[j]
            table[code, VOTE] = (table[code, VOTE] + table[code, ERROR]) / total
            if table[code, VOTE] > highest:
                highest = table[code, VOTE]

        winner = NOBODY
        for j in range(n_present):
            code = present[j]
            share = table[code, VOTE]
            if share >= highest * (1 - ROUNDING):
                share = highest  # so that the argmax of the shares sees the same tie
                if leads(table, precedence, code, winner):
                    winner = code
            if len(shares):
                shares[places[i], code] = share
        if len(winners):
            winners[i] = winner


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and each key's place among them as int32."""
    if (
        keys.dtype.kind in "iu" and keys.min() >= 0 and (top := int(keys.max())) <= 4 * len(keys)
    ):  # a table beats sorting
        seen = np.zeros(top + 1, bool)
        seen[keys] = True
        return seen.nonzero()[0].astype(keys.dtype), (seen.cumsum(dtype=np.int32) - 1)[keys]
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, places.astype(np.int32)


class ClassTally:
    """One column of class codes, counted per point so that duplicate rows cost nothing at a query.

    `codes` (rows,) run from 0 to `n_classes - 1`. `class_weight` (n_classes,) scales each class's votes.

    Under `tie_break="nearest"` a tied vote goes to the class with the nearest voter, then to the one whose voters are
    nearer on average, then to the lowest `precedence` (n_classes,), which by default puts larger classes first.
    """

    def __init__(
        self,
        poll: Poll,
        codes: np.ndarray,
        n_classes: int,
        class_weight: np.ndarray | None = None,
        precedence: np.ndarray | None = None,
    ) -> None:
        self.codes = np.ascontiguousarray(codes, np.int32)
        self.n_classes = n_classes
        self.class_weight = np.ones(n_classes) if class_weight is None else np.array(class_weight, np.float64)
        weights, point_of_row = poll.mass.of_row, poll.index.point_of_row
        self._weights = weights
        if precedence is not None:
            self.precedence = np.array(precedence, np.int32)
        if point_of_row is None:
            self.entries = Entries(NO_NUMBERS, self.codes, ALL_ONES if weights is None else weights)
        else:
            pairs, entry_of_row = numbered(point_of_row.astype(np.int64) * n_classes + self.codes)
            starts = np.searchsorted(pairs, np.arange(poll.index.n_points + 1) * n_classes)
            masses = sum_by_group(entry_of_row, weights, len(pairs))
            self.entries = Entries(starts.astype(np.int32), (pairs % n_classes).astype(np.int32), masses)

    @classmethod
    def of_entries(cls, entries: Entries, class_masses: np.ndarray, class_weight: np.ndarray | None) -> "ClassTally":
        """For points whose classes were counted elsewhere. `class_masses` (n_classes,) covers all training rows."""
        tally = cls.__new__(cls)
        tally.entries, tally.codes, tally.n_classes = entries, NO_NUMBERS, len(class_masses)
        tally.class_masses = class_masses
        tally.class_weight = np.ones(len(class_masses)) if class_weight is None else class_weight
        return tally

    @cached_property
    def class_masses(self) -> np.ndarray:
        return sum_by_group(self.codes, self._weights, self.n_classes)

    @cached_property
    def precedence(self) -> np.ndarray:
        return np.argsort(np.argsort(-self.class_masses, kind="stable")).astype(np.int32)

    def shares(self, ballots: Ballots, out: np.ndarray | None = None, winners: np.ndarray = NO_NUMBERS) -> np.ndarray:
        """Each class's share of the vote, or all zeros where nobody votes.

        Returns (batch, n_classes); or writes to the lines `ballots.queries` of `out`, which must hold zeros.
        `winners`, in the order of the batch, receives the first class with the highest share, or `NOBODY`.
        """
        shares = np.zeros((len(ballots.queries), self.n_classes)) if out is None else out
        self._count(ballots, out is None, NO_NUMBERS, winners, shares)
        return shares

    def winners(self, ballots: Ballots, tie_break: str = "first") -> np.ndarray:
        """The winning code or `NOBODY` for each query of the batch, as int32."""
        if tie_break not in TIE_BREAKS:
            raise ValueError(f"tie_break is {tie_break!r}; give 'first' or 'nearest'.")
        winners = np.empty(len(ballots.queries), np.int32)
        self._count(ballots, False, NO_NUMBERS if tie_break == "first" else self.precedence, winners, _NO_SHARES)
        return winners

    def _count(
        self, ballots: Ballots, in_batch_order: bool, precedence: np.ndarray, winners: np.ndarray, shares: np.ndarray
    ) -> None:
        places = np.arange(len(ballots.queries)) if in_batch_order else ballots.queries
        table, present = np.zeros((self.n_classes, 5)), np.empty(self.n_classes, np.int32)
        _tally(
            ballots, self.entries, self.codes, self.class_weight, precedence, table, present, places, winners, shares
        )
