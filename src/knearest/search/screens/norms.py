"""The byte screens for the three norms: how a row or a query becomes a line of bytes, and what that proves.

Each block of rows has a frame: coordinates are measured from its centre, in its own unit, and clipped. Clipping
only brings points closer, so a lower bound in the frame is a lower bound on the true cost.
"""

import math
from typing import Any

import numpy as np

from knearest.compiled import tiles
from knearest.compiled.jit import specialized, step
from knearest.compiled.memory import load, pointer, reinterpret, store
from knearest.compiled.tiles import DOT_CHUNK, LEVEL, PARTIAL_NORM, QUERY_OFFSET, Recipe
from knearest.compiled.vector import (
    convert,
    fma,
    lane_list,
    largest,
    magnitude,
    maximum,
    minimum,
    rounded,
    shuffle,
    splat,
    total,
)
from knearest.metrics.geometry import Space
from knearest.search.partition import box_cost
from knearest.search.screens.screen import LANES, Encoding, Frame, Screen, float32_rounding, in_frame

# L2. In the frame, a row x = s·codes + a residual of norm r, and likewise a query q. By Cauchy-Schwarz,
#     q·x ≤ s_q s_x (codes·codes) + (|q| + r_q) r_x + r_q |x|,
# where r_x / s_x and |x| / s_x are at most the block's `extremes`.
# That bounds |q − x|² = |q|² + |x|² − 2 q·x from below. Every row and query has its own scale s, so an outlier
# spoils no other row, and a far query loses nothing. No term exceeds a few times |q|² + |x|², so shrinking those
# two by `float32_rounding` covers the arithmetic.

FIRST_HALF, SECOND_HALF = (lane_list(at for at in range(LANES) if at // 2 % 2 == half) for half in (0, 1))
HALF_NORM = PARTIAL_NORM - math.sqrt(DOT_CHUNK / 2) / 2 - 0.1  # rounding adds up to half a step to each code


@step
def _quantize(frame: Frame, point: Any, line: Any, is_row: bool) -> tuple[Any, Any, Any]:
    """Returns the norm, the scale and the residual's norm."""
    zeros = splat(np.float32(0), LANES)
    widest, squares, heaviest = zeros, zeros, np.float32(0)
    for start in range(0, frame.width, DOT_CHUNK):
        chunk = zeros
        for at in range(start, min(start + DOT_CHUNK, frame.width), LANES):
            values = in_frame(frame, load(point, at, LANES), at, 1e15)
            store(frame.local, at, values)
            widest, chunk = maximum(widest, magnitude(values)), fma(values, values, chunk)
        squares += chunk
        if tiles.HALF_SUMS:
            halves = total(shuffle(chunk, chunk, FIRST_HALF)), total(shuffle(chunk, chunk, SECOND_HALF))
            heaviest = max(heaviest, halves[0], halves[1])
    scale = np.float32(max(largest(widest) * (1 / LEVEL), math.sqrt(heaviest) * (1 / HALF_NORM), 1e-15))
    per_step, residuals = np.float32(1) / scale, zeros
    for start in range(0, frame.width, DOT_CHUNK):
        lead, sums = start + start // DOT_CHUNK * 4, zeros
        for at in range(start, min(start + DOT_CHUNK, frame.width), LANES):
            steps = load(frame.local, at, LANES) * per_step
            codes = rounded(steps)
            residuals, sums = fma(steps - codes, steps - codes, residuals), sums + codes
            store(
                line,
                lead + 4 + at - start,
                convert(convert(codes + (0 if is_row else QUERY_OFFSET), np.int32), np.uint8),
            )
        if is_row:
            halves = total(shuffle(sums, sums, FIRST_HALF)), total(shuffle(sums, sums, SECOND_HALF))
            reinterpret(pointer(line, lead), np.int32)[0] = tiles.starting_sum(int(halves[0]), int(halves[1]))
    return math.sqrt(total(squares)), scale, math.sqrt(total(residuals)) * scale


@step
def _l2_row(frame: Frame, point: Any, line: Any) -> tuple[float, float]:
    norm, scale, residual = _quantize(frame, point, line, True)
    frame.extremes[0], frame.extremes[1] = (
        max(frame.extremes[0], residual / scale),
        max(frame.extremes[1], norm / scale),
    )
    return _halved_square(frame, norm), scale


@step
def _l2_query(frame: Frame, point: Any, line: Any, terms: Any) -> tuple[float, float]:
    norm, scale, residual = _quantize(frame, point, line, False)
    terms[0], terms[1] = -scale, -(norm + residual) * frame.extremes[0] - residual * frame.extremes[1]
    return 2 * frame.unit * frame.unit, _halved_square(frame, norm)


@step
def _halved_square(frame: Frame, norm: float) -> float:
    return np.float64(norm) * norm * (1 - float32_rounding(frame)) / 2 - 1e-25


@step
def _l2_bounds(frame: Frame, products: Any, halved_squares: Any, scales: Any, terms: Any) -> Any:
    return fma(scales, fma(products, terms[0], terms[1]), halved_squares)


# L1 and MAX. Rows and queries share one grid, whose edge is one unit from the centre. By the triangle inequality
# the cost is at least that between the grid points, less the norms of the two residuals. For L1, the way from a
# query to a row passes through the query's nearest point in the box, so the box's cost adds on.

GRID = 127


@step
def _snap(frame: Frame, point: Any, line: Any, summed: bool) -> float:
    """Returns the residual's norm, in steps."""
    residuals = splat(np.float32(0), LANES)
    for at in range(0, frame.width, LANES):
        values = load(point, at, LANES)
        if summed:
            values = minimum(maximum(values, load(frame.box, at, LANES)), load(frame.box, frame.width + at, LANES))
        steps = in_frame(frame, values, at, 1.0) * GRID
        codes = rounded(steps)
        residuals = residuals + magnitude(steps - codes) if summed else maximum(residuals, magnitude(steps - codes))
        store(line, at, convert(convert(codes + 128, np.int32), np.uint8))
    return total(residuals) + frame.columns * (1e-4 + float32_rounding(frame)) if summed else largest(residuals) + 1e-4


def _grid_screen(name: str, recipe: Recipe, summed: bool) -> Screen:
    def encode_row(frame: Frame, point: Any, line: Any) -> tuple[float, float]:
        return _snap(frame, point, line, summed), 0.0

    def encode_query(frame: Frame, point: Any, line: Any, terms: Any) -> tuple[float, float]:
        size, high, floor = frame.unit / GRID, pointer(frame.box, frame.width), 0.0
        if summed:
            floor = box_cost(Space.L1, point, frame.box, high, frame.width, splat(0.0, LANES))
        return size, min(floor / size, 1e300) * (1 - 1e-9) - _snap(frame, point, line, summed)

    row_step, query_step = (step(specialized(function, name)) for function in (encode_row, encode_query))
    return Screen(Encoding(name, recipe, row_step), query_step, _grid_bounds)


@step
def _grid_bounds(frame: Frame, gaps: Any, residuals: Any, _: Any, terms: Any) -> Any:
    return gaps - residuals


L2_SCREEN = Screen(Encoding("l2", tiles.DOT_PRODUCT, _l2_row), _l2_query, _l2_bounds)
L1_SCREEN = _grid_screen("l1", tiles.SUM_OF_GAPS, summed=True)
MAX_SCREEN = _grid_screen("max", tiles.WIDEST_GAP, summed=False)
