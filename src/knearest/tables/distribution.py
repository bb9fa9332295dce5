"""The distribution of one numeric field, where a row's weight counts as so many copies of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

FENCE = 3.0  # a value is wild this many times the width of the middle 90% beyond it


@dataclass(frozen=True)
class Distribution:
    """The distinct values in increasing order, and the count of each. A field of nothing but gaps has one 0."""

    values: np.ndarray
    counts: np.ndarray
    has_gaps: bool
    is_fenced: bool = False

    @classmethod
    def of(cls, field: np.ndarray, weights: np.ndarray) -> "Distribution":
        present = ~np.isnan(field)
        if not present.any():
            return cls(np.zeros(1), np.ones(1), True)
        if weights.min() == weights.max():
            values, counts = np.unique(field[present], return_counts=True)
            counts = counts * weights[0]
        else:
            values, which = np.unique(field[present], return_inverse=True)
            counts = np.bincount(which, weights[present])
        return cls(values, counts / min(1.0, counts.min()), not present.all())

    @cached_property
    def span(self) -> float:
        return float(self.values[-1] - self.values[0])

    @cached_property
    def mean(self) -> float:
        return float(self.values[0] + np.average(self.values - self.values[0], weights=self.counts))

    @cached_property
    def deviation(self) -> float:
        """The standard deviation, taken in units of the span so that no square overflows or vanishes."""
        span = self.span or 1.0
        return span * float(np.sqrt(np.average(np.square((self.values - self.mean) / span), weights=self.counts)))

    @cached_property
    def median(self) -> float:
        return float(self.quantiles(0.5))

    @cached_property
    def ranks(self) -> np.ndarray:
        """The mid-rank of each distinct value, from 0 for the least to 1 for the greatest."""
        middles = np.cumsum(self.counts) - self.counts / 2
        return (middles - middles[0]) / ((middles[-1] - middles[0]) or 1.0)

    @cached_property
    def ranked(self) -> "Distribution":
        return Distribution(self.ranks, self.counts, self.has_gaps)

    def fenced(self, most: float = 1.0) -> "Distribution":
        """With wild values, such as typing errors or -9999, moved to just beyond the others.

        The fences are set by the distinct values, so neither a common code nor a mass of zeros moves them. A tail that
        holds more than the part `most` of the rows stays.
        """
        values, tail = self.values, len(self.values) // 20
        reach = values[-1 - tail] - values[tail]
        low, high = values < values[tail] - FENCE * reach, values > values[-1 - tail] + FENCE * reach
        low, high = (side & (self.counts[side].sum() <= most * self.counts.sum()) for side in (low, high))
        if not (low.any() or high.any()):
            return self
        tame = values[~(low | high)]
        moved = np.where(low, tame[0] - reach / 4, np.where(high, tame[-1] + reach / 4, values))
        values, which = np.unique(moved, return_inverse=True)
        return Distribution(values, np.bincount(which, self.counts), self.has_gaps, True)

    def quantiles(self, levels: Any) -> np.ndarray:
        """As `np.quantile` gives them for the copies."""
        ends = np.cumsum(self.counts)
        below, fraction = np.divmod(np.multiply(levels, ends[-1] - 1), 1)
        low, high = (self.values.take(np.searchsorted(ends, below + step, "right"), mode="clip") for step in (0, 1))
        return low + fraction * (high - low)

    def knots(self, pieces: int) -> np.ndarray:
        """Positions in `values` that cut the field into about `pieces` parts, however heavy its ties are."""
        if len(self.values) <= pieces + 1:
            return np.arange(len(self.values))
        levels = (self.ranks + np.linspace(0, 1, len(self.values))) / 2
        return np.unique(np.searchsorted(levels, np.linspace(0, 1, pieces + 1)).clip(max=len(levels) - 1))
