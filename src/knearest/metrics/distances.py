"""The definition of every metric on numbers: float64, from direct differences, in one fixed order of summation.

Each takes `(query, row, columns, parameters)`, all but `columns` pointers. `parameters[0]` is Minkowski's p, and
whatever belongs to the columns (weights, a matrix) follows it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from knearest.compiled.jit import Compiled, routine, specialized, step
from knearest.compiled.memory import load, pointer
from knearest.compiled.vector import convert, magnitude, maximum, pairwise_total, power, splat, square_root, where

LANES = 8  # part of the definition: it fixes the order of every sum, on any processor
Pointer = Any

# Outside this range, a sum of powers may have lost terms to underflow or overflow.
TINY, HUGE = 1e-280, 1e300


def summed(term: Callable[..., Any]) -> Compiled:
    """Turn `term(a, b, column, extra)`, on vectors of query and row values, into its sum over the columns."""
    compiled = step(term)

    def over_columns(query: Pointer, row: Pointer, columns: int, extra: Any) -> float:
        whole = columns & -LANES
        result = 0.0
        if whole:
            sums = splat(0.0, LANES)
            for at in range(0, whole, LANES):
                sums += compiled(load(query, at, LANES), convert(load(row, at, LANES), np.float64), at, extra)
            result = pairwise_total(sums)
        for at in range(whole, columns):
            result += pairwise_total(compiled(load(query, at, 1), convert(load(row, at, 1), np.float64), at, extra))
        return result

    return step(specialized(over_columns, term.__name__))


@summed
def _squares(a: Any, b: Any, at: int, _: Any) -> Any:
    return (a - b) * (a - b)


@summed
def sum_of_gaps(a: Any, b: Any, at: int, _: Any) -> Any:
    return magnitude(a - b)


@routine
def _careful_norm(query: Pointer, row: Pointer, columns: int, p: float, weights: Pointer, weighted: bool) -> float:
    """Any p-norm, scaled by its largest term so that no power leaves float64's range. Skips columns with a NaN."""
    widest = 0.0
    for at in range(columns):
        gap = abs(query[at] - row[at])
        if gap > widest and (not weighted or weights[at] > 0):
            widest = gap
    if widest == 0 or widest == np.inf or p == np.inf:
        return widest
    result = 0.0
    for at in range(columns):
        share = abs(query[at] - row[at]) / widest
        if share <= 1:
            result += share**p * (weights[at] if weighted else 1.0)
    return widest * result ** (1 / p)


def euclidean(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    squares = _squares(query, row, columns, 0)
    return math.sqrt(squares) if TINY < squares < HUGE else _careful_norm(query, row, columns, 2.0, parameters, False)


def squared_euclidean(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    return _squares(query, row, columns, 0)


def manhattan(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    return sum_of_gaps(query, row, columns, 0)


def chebyshev(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    widest = 0.0
    for at in range(columns):
        widest = max(widest, abs(query[at] - row[at]))
    return widest


@step
def _raised(gaps: Any, p: float) -> Any:
    """gaps ** p. Whole and half powers need only products and a square root."""
    result = square_root(gaps) if p % 1 else splat(1.0, gaps)
    for _ in range(int(p)):
        result *= gaps
    return result


@summed
def _powers(a: Any, b: Any, at: int, parameters: Pointer) -> Any:
    p, gaps = parameters[0], magnitude(a - b)
    return (_raised(gaps, p) if p <= 16 and 2 * p == int(2 * p) else power(gaps, p)) * load(parameters, 1 + at, a)


def minkowski(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """(Σ wᵢ |qᵢ − xᵢ|ᵖ)^(1/p), for any p > 0 and weights w ≥ 0."""
    p = parameters[0]
    powers = _powers(query, row, columns, parameters) if p < np.inf else 0.0
    if not TINY < powers < HUGE:
        return _careful_norm(query, row, columns, p, pointer(parameters, 1), True)
    return powers if p == 1 else math.sqrt(powers) if p == 2 else powers ** (1 / p)


def mahalanobis(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    widest = _careful_norm(query, row, columns, np.inf, parameters, False)
    if widest == 0 or widest == np.inf:
        return widest
    unit = power_of_two(widest)
    result = 0.0
    for at in range(columns):
        result += (
            (query[at] - row[at])
            * unit
            * _weighted_gaps(query, row, columns, (pointer(parameters, 1 + at * columns), unit))
        )
    return math.sqrt(max(result, 0.0)) / unit


@summed
def _weighted_gaps(a: Any, b: Any, at: int, extra: tuple[Pointer, float]) -> Any:
    return (a - b) * extra[1] * load(extra[0], at, a)


@step
def power_of_two(size: float) -> float:
    """A factor that brings `size` near 1 and rounds nothing."""
    return 2.0 ** -max(math.floor(math.log2(size)), -1000)


@summed
def _unequal(a: Any, b: Any, at: int, parameters: Pointer) -> Any:
    return where(a != b, load(parameters, 1 + at, a), 0.0)


def hamming(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """The weighted share of columns that differ. `parameters[0]` is the total weight."""
    return _unequal(query, row, columns, parameters) / parameters[0]


@summed
def _mixed_gaps(a: Any, b: Any, at: int, lines: tuple[Pointer, Pointer]) -> Any:
    weights = load(lines[0], at, a)
    counted = (a != b) & (weights > 0.0)
    return where(counted, where(load(lines[1], at, a) > 0.0, weights, magnitude(a - b) * weights), 0.0)


def gower(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """`parameters` holds each column's weight, and then a 1 for each column of codes."""
    return _mixed_gaps(query, row, columns, (parameters, pointer(parameters, columns)))


@summed
def _relative_gaps(a: Any, b: Any, at: int, _: Any) -> Any:
    halve = where(maximum(magnitude(a), magnitude(b)) > HUGE, splat(0.5, a), 1.0)
    size = magnitude(a * halve) + magnitude(b * halve)
    return where(size > 0.0, magnitude(a * halve - b * halve) / size, 0.0)


def canberra(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    return _relative_gaps(query, row, columns, 0)


@summed
def _scaled_gaps(a: Any, b: Any, at: int, scales: tuple[float, float]) -> Any:
    return magnitude(a * scales[0] - b * scales[1])


def bray_curtis(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """Σ|q − x| / Σ|q + x|: zero for two zero vectors, infinite for opposite ones."""
    gaps, sizes = _scaled_gaps(query, row, columns, (1.0, 1.0)), _scaled_gaps(query, row, columns, (1.0, -1.0))
    if gaps + sizes > HUGE:
        small = 2.0**-64
        gaps, sizes = (
            _scaled_gaps(query, row, columns, (small, small)),
            _scaled_gaps(query, row, columns, (small, -small)),
        )
    return gaps / sizes if gaps else 0.0


@summed
def _present_squares(a: Any, b: Any, at: int, _: Any) -> Any:
    return maximum((a - b) * (a - b), 0.0)  # a NaN loses the comparison


@summed
def _present(a: Any, b: Any, at: int, _: Any) -> Any:
    return where(a - b == a - b, splat(1.0, a), 0.0)


def nan_euclidean(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """Euclidean over the columns that both have, scaled up to all columns. Infinite if they share none."""
    shared, squares = _present(query, row, columns, 0), _present_squares(query, row, columns, 0)
    if TINY < squares < HUGE:
        return math.sqrt(squares / shared * columns)
    return (
        _careful_norm(query, row, columns, 2.0, parameters, False) * math.sqrt(columns / shared) if shared else np.inf
    )
