"""The distance between sparse rows that share no column.

Each gap is then one row's own value, so a norm's sum is the size of one row plus that of the other. Rows of unit length
all tie for such a query, to within rounding, and no bound can part them. Since the definition itself sums in this
order, an engine that keeps the sizes knows each distance to the last bit, without reading the row.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from knearest.compiled.jit import kernel, step
from knearest.compiled.memory import frozen, pointer
from knearest.metrics import angles, distances
from knearest.metrics.distances import HUGE, TINY

NO_RULE, GAPS, SQUARES, ROOT_OF_SQUARES, RIGHT_ANGLE = range(5)
RULES: dict[Callable[..., Any], int] = {
    distances.manhattan: GAPS,
    distances.squared_euclidean: SQUARES,
    distances.euclidean: ROOT_OF_SQUARES,
    angles.cosine: RIGHT_ANGLE,
}


@step
def size_of(rule: int, values: Any, count: int) -> float:
    size = 0.0
    for at in range(count):
        size += abs(values[at]) if rule == GAPS else values[at] * values[at]
    return size


@step
def distance_apart(rule: int, sizes: float) -> float:
    """From the sum of the two sizes. NaN where that may have left float64's range, and the pair must be measured."""
    if rule == RIGHT_ANGLE:
        return 1.0
    if not TINY < sizes < HUGE:
        return np.nan
    return math.sqrt(sizes) if rule == ROOT_OF_SQUARES else sizes


@kernel
def _fill_sizes(rule: int, offsets: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> None:
    for row in range(len(sizes)):
        sizes[row] = size_of(rule, pointer(values, offsets[row]), offsets[row + 1] - offsets[row])


def sizes_of(rule: int, offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of each row of a CSR matrix, from its offsets and float64 values."""
    sizes = np.empty(len(offsets) - 1)
    _fill_sizes(rule, offsets.astype(np.int64), frozen(values), sizes)
    return sizes
