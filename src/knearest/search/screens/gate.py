"""The gate: a coarse L2 screen, all in integers, that spares most pairs of a query and a tile the fine one.

Rows and queries are clipped to the cube of one unit around the centre, which only brings them closer, and rounded to
one grid. If a row x is within R steps of a query q, then their grid points x̂ and q̂ are within ρ = R + r_q + r_x,
where the r are the norms of what rounding took off. So

    |x̂|²/2 − q̂·x̂  ≤  (ρ² − |q̂|²)/2.

A tile computes the left side, and the right side is the query's threshold. The left side is at least −|q̂|²/2. So if
that and the threshold both fit the tile's integers, the sum of no such row wraps around; a far row's may, and then
merely passes. If they do not fit, the threshold is the largest integer, which lets every row pass.
"""

import math
from typing import Any

import numpy as np

from knearest.compiled.jit import step
from knearest.compiled.memory import load, reinterpret, store
from knearest.compiled.tiles import GATE_PRODUCT, LEVEL, QUERY_OFFSET
from knearest.compiled.vector import convert, fma, lane_list, rounded, shuffle, splat, total
from knearest.search.screens.screen import LANES, Encoding, Frame, in_frame

MOST_COLUMNS = 512  # float32 sums this many squared codes exactly
GROUP = GATE_PRODUCT.group
REPEATS = 4 // GROUP  # of each group in a query's line
REPEATED = lane_list(first + at for first in range(0, LANES, GROUP) for _ in range(REPEATS) for at in range(GROUP))
SUM = np.int16 if GROUP == 2 else np.int32
LARGEST = int(np.iinfo(SUM).max)
USUAL_NORM = 1.05 * math.sqrt(LARGEST)  # in steps; more is finer, but lets more sums wrap


@step
def _snap(frame: Frame, point: Any, line: Any, is_row: bool) -> tuple[float, float, float]:
    """Returns the grid point's squared norm, the sum of its codes, and the residual's norm."""
    squares = sums = residuals = splat(np.float32(0), LANES)
    for at in range(0, frame.width, LANES):
        steps = in_frame(frame, load(point, at, LANES), at, 1.0) * LEVEL
        codes = rounded(steps)
        squares, sums, residuals = (
            fma(codes, codes, squares),
            sums + codes,
            fma(steps - codes, steps - codes, residuals),
        )
        if is_row:
            store(line, GROUP + at, convert(convert(0.0 - codes, np.int32), np.uint8))
        else:
            shifted = convert(convert(codes + QUERY_OFFSET, np.int32), np.uint8)
            store(line, 4 + REPEATS * at, shuffle(shifted, shifted, REPEATED))
    return total(squares), total(sums), math.sqrt(total(residuals)) + 0.01  # float32 is off by far less


@step
def _encode_row(frame: Frame, point: Any, line: Any) -> tuple[float, float]:
    """The codes are negated, and the starting sum is |x̂|²/2, rounded down, plus what cancels the query's offset."""
    square, code_sum, residual = _snap(frame, point, line, True)
    reinterpret(line, SUM)[0] = (int(square) >> 1) + QUERY_OFFSET * int(code_sum)
    frame.extremes[0] = max(frame.extremes[0], residual)
    return 0.0, 0.0


@step
def encode_query(frame: Frame, point: Any, slack: float, line: Any, terms: Any) -> None:
    """`slack` is how far rounding may have moved the query and a row apart. Fills three `terms` for `set_threshold`."""
    square, _, residual = _snap(frame, point, line, False)
    per_step = LEVEL / frame.unit
    terms[0], terms[2] = per_step, square
    terms[1] = slack * per_step + residual + frame.extremes[0] if square <= 2 * LARGEST else np.inf


@step
def set_threshold(line: Any, terms: Any, reach: float) -> None:
    """Let every row pass that may be within the distance `reach` of the query."""
    radius = reach * terms[0] + terms[1]
    highest = (radius * radius - terms[2]) / 2 + 1
    for at in range(REPEATS):
        reinterpret(line, SUM)[at] = int(highest if highest < LARGEST else LARGEST)


GATE = Encoding("gate", GATE_PRODUCT, _encode_row, terms=0, margins=(1.3, LEVEL / USUAL_NORM))
