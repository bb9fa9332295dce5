"""What every screen provides, and what it is given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import step
from knearest.compiled.memory import load
from knearest.compiled.tiles import Recipe
from knearest.compiled.vector import convert, maximum, minimum

LANES = 16
ROW_TERMS, QUERY_TERMS = 2, 4


class Frame(NamedTuple):
    """A block, as its screen sees it. Lines of coordinates are padded with zeros to `width`."""

    columns: int
    width: int
    centre: Any
    box: Any
    unit: float
    extremes: Any  # two numbers, at first zero, that `encode_row` may raise
    local: Any  # float32 scratch, a line long


class Encoding(NamedTuple):
    """How rows become the lines of a tile."""

    name: str
    recipe: Recipe
    encode_row: Callable[..., Any]  # (frame, point, line) -> its two terms
    column_bytes: int = 1
    terms: int = ROW_TERMS  # that are kept: both, or none
    # A frame's unit is at least these multiples of its usual rows' reach from the centre, in a column and in L2.
    margins: tuple[float, float] = (1.2, 0.0)


class Screen(NamedTuple):
    """For a query and a tile of rows, `gain * (lower_bounds(...) + base)` is at most each row's cost."""

    rows: Encoding
    encode_query: Callable[..., Any]  # (frame, point, line, terms) -> gain, base
    lower_bounds: Callable[..., Any]  # (frame, the tile's results, the rows' two terms, the query's terms) -> vector


@step
def in_frame(frame: Frame, values: Any, at: int, edge: float) -> Any:
    """The LANES coordinates from column `at` on, in units from the centre, as float32 clipped to ±`edge`."""
    offsets = convert((values - load(frame.centre, at, LANES)) * (1 / frame.unit), np.float32)
    return minimum(maximum(offsets, -edge), edge)


@step
def float32_rounding(frame: Frame) -> float:
    """A generous bound on the error of a float32 sum over a line, relative to the sum of its terms' sizes."""
    return (frame.columns / 4 + 64) * 2.0**-23
