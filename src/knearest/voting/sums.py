"""Sums that do not depend on the order of their terms.

Rows at one distance arrive in row order, and a plain sum would round differently when they are shuffled. Carrying each
addition's rounding error beside the sum gives about 106 bits, and only the last step rounds to 53.
"""

import numpy as np

from knearest.compiled.jit import kernel, step

# Masses and votes that differ by less than this part are equal: 0.1 + 0.2 ties with 0.3, and three thirds with one.
ROUNDING = 1e-13

Sums = tuple[float, float, float, float]  # toward a mean: the weighted values and the votes, each with its error
NO_VOTES: Sums = (0.0, 0.0, 0.0, 0.0)


@step
def add(total: float, error: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum. The sum so far is `total + error`."""
    rounded = total + term
    taken = rounded - total
    return rounded, error + ((total - (rounded - taken)) + (term - taken))


@step
def add_vote(sums: Sums, vote: float, weighted_value: float) -> Sums:
    return add(sums[0], sums[1], weighted_value) + add(sums[2], sums[3], vote)


@step
def mean_of(sums: Sums) -> float:
    """NaN if there are no votes."""
    votes = sums[2] + sums[3]
    return (sums[0] + sums[1]) / votes if votes != 0 else np.nan


@kernel
def _add_by_group(groups: np.ndarray, terms: np.ndarray, totals: np.ndarray, errors: np.ndarray) -> None:
    for i in range(len(groups)):
        group = groups[i]
        totals[group], errors[group] = add(totals[group], errors[group], terms[i])


def sums_and_errors(groups: np.ndarray, terms: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's sum in float64, and what that rounding left out."""
    totals, errors = np.zeros(n_groups), np.zeros(n_groups)
    _add_by_group(np.ascontiguousarray(groups, np.int32), np.ascontiguousarray(terms, np.float64), totals, errors)
    sums = totals + errors
    return sums, errors - (sums - totals)


def sum_by_group(groups: np.ndarray, terms: np.ndarray | None, n_groups: int) -> np.ndarray:
    """Like `np.bincount`, in float64. No terms means ones."""
    if terms is None:
        return np.bincount(groups, minlength=n_groups).astype(np.float64)
    return sums_and_errors(groups, terms, n_groups)[0]
