"""What every screen provides, and what it is given."""

from collections.abc import Callable
from typing import Any, NamedTuple

from knearest.compiled.jit import step
from knearest.compiled.tiles import Recipe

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


class Screen(NamedTuple):
    """For a query and a tile of rows, `gain * (lower_bounds(...) + base)` is at most each row's cost."""

    name: str
    recipe: Recipe
    payload: Callable[[int], int]  # columns -> bytes
    encode_row: Callable[..., Any]  # (frame, point, line) -> its two terms
    encode_query: Callable[..., Any]  # (frame, point, floor, line, terms) -> gain, base; `floor` is the box's cost
    lower_bounds: Callable[..., Any]  # (frame, the tile's results, the rows' two terms, the query's terms) -> vector


@step
def float32_rounding(frame: Frame) -> float:
    """A generous bound on the error of a float32 sum over a line, relative to the sum of its terms' sizes."""
    return (frame.columns / 4 + 64) * 2.0**-23
