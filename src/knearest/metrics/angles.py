"""The definitions of cosine and correlation distance, and the unit vectors in which they are Euclidean."""

import math
from typing import Any

import numpy as np

from knearest.compiled.jit import kernel, routine, step
from knearest.compiled.memory import pointer
from knearest.compiled.vector import magnitude
from knearest.metrics.distances import Pointer, power_of_two, summed

SMALL, LARGE = 1e-140, 1e140  # squared norms whose product is safe

# Each vector is seen as (value × scale − shift). `frame` holds the query's pair, then the row's.
Frame = tuple[float, float, float, float]


@summed
def _products(a: Any, b: Any, at: int, frame: Frame) -> Any:
    return (a * frame[0] - frame[1]) * (b * frame[2] - frame[3])


@summed
def _query_squares(a: Any, b: Any, at: int, frame: Frame) -> Any:
    return (a * frame[0] - frame[1]) * (a * frame[0] - frame[1])


@summed
def _row_squares(a: Any, b: Any, at: int, frame: Frame) -> Any:
    return (b * frame[2] - frame[3]) * (b * frame[2] - frame[3])


@summed
def _query_sizes(a: Any, b: Any, at: int, _: Any) -> Any:
    return magnitude(a)


@summed
def _chord_squares(a: Any, b: Any, at: int, extra: tuple[Frame, float, float]) -> Any:
    frame = extra[0]
    gap = (a * frame[0] - frame[1]) / extra[1] - (b * frame[2] - frame[3]) / extra[2]
    return gap * gap


@step
def _one_minus_cosine(query: Pointer, row: Pointer, columns: int, frame: Frame) -> float:
    """NaN if a vector is zero, or needs another scale."""
    query_squares, row_squares = _query_squares(query, row, columns, frame), _row_squares(query, row, columns, frame)
    if not (SMALL < query_squares < LARGE and SMALL < row_squares < LARGE):
        return np.nan
    distance = 1 - _products(query, row, columns, frame) / math.sqrt(query_squares * row_squares)
    if distance > 1 / 64:
        return min(distance, 2.0)
    # Near zero the subtraction above cancels; half the squared chord between the unit vectors does not.
    return _chord_squares(query, row, columns, (frame, math.sqrt(query_squares), math.sqrt(row_squares))) / 2


@routine
def _frame_of(values: Pointer, columns: int, centred: bool) -> tuple[float, float]:
    """The scale that brings a vector near 1, and its mean at that scale if it is to be centred."""
    low = high = float(values[0])
    for at in range(columns):
        low, high = min(low, values[at]), max(high, values[at])
    if low == high and (centred or low == 0):
        return 0.0, 0.0
    scale, mean = power_of_two(max(high, -low)), 0.0
    if centred:
        for at in range(columns):
            mean += values[at] * scale
    return scale, mean / columns


@routine
def _careful_angle(query: Pointer, row: Pointer, columns: int, centred: bool) -> float:
    query_frame, row_frame = _frame_of(query, columns, centred), _frame_of(row, columns, centred)
    distance = _one_minus_cosine(query, row, columns, query_frame + row_frame)
    return 1.0 if math.isnan(distance) else distance


def cosine(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """A zero vector is at distance 1 from everything."""
    distance = _one_minus_cosine(query, row, columns, (1.0, 0.0, 1.0, 0.0))
    if not math.isnan(distance):
        return distance
    return _careful_angle(query, row, columns, False) if _query_sizes(query, row, columns, 0) else 1.0


def correlation(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """A constant vector is at distance 1 from everything."""
    return _careful_angle(query, row, columns, True)


@kernel
def fill_unit_vectors(rows: np.ndarray, centred: bool, out: np.ndarray) -> None:
    """Each row over its norm, centred just as the distance centres it. A row with no direction becomes zero."""
    columns = rows.shape[1]
    for number in range(len(rows)):
        row, unit = pointer(rows, number * columns), pointer(out, number * columns)
        scale, shift, squares = 1.0, 0.0, 0.0
        for careful in range(centred, 2):
            if careful:
                scale, shift = _frame_of(row, columns, centred)
            squares = _row_squares(row, row, columns, (scale, shift, scale, shift))
            if SMALL < squares < LARGE:
                break
        factor = 1 / math.sqrt(squares) if squares else 0.0
        for at in range(columns):
            unit[at] = (row[at] * scale - shift) * factor
