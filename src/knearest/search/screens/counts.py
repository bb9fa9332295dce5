"""The screens that need no frame: hashed values, and float32 values with gaps."""

from typing import Any

import numpy as np

from knearest.compiled import tiles
from knearest.compiled.jit import step
from knearest.compiled.memory import reinterpret
from knearest.compiled.vector import maximum
from knearest.search.screens.screen import Encoding, Frame, Screen, float32_rounding

# UNEQUAL. Each value becomes a byte. Equal values get equal bytes, so counting unequal bytes can only fall short.


@step
def _hash_row(frame: Frame, point: Any, line: Any) -> tuple[float, float]:
    words = reinterpret(point, np.int64)
    for at in range(frame.width):
        value = point[at]
        line[at] = int(value) if 0 <= value < 256 and value == int(value) else words[at] * 0x2545F4914F6CDD1D >> 56
    return 0.0, 0.0


@step
def _hash_query(frame: Frame, point: Any, line: Any, terms: Any) -> tuple[float, float]:
    _hash_row(frame, point, line)
    return 1.0, float(frame.columns + 3 & -4)  # the padding is always equal


@step
def _unequal_bounds(frame: Frame, equal: Any, first: Any, second: Any, terms: Any) -> Any:
    return 0.0 - equal


# PRESENT_L2. The coordinates are float32 already, so the tile computes the sum itself, up to rounding.


@step
def _copy_row(frame: Frame, point: Any, line: Any) -> tuple[float, float]:
    """The first term is one over the number of columns that are present."""
    values, present = reinterpret(line, np.float32), 0.0
    for at in range(frame.columns):
        values[at] = point[at]
        present += point[at] == point[at]
    return 1 / max(present, 1.0), 0.0


@step
def _copy_query(frame: Frame, point: Any, line: Any, terms: Any) -> tuple[float, float]:
    terms[0] = _copy_row(frame, point, line)[0]
    return frame.columns * max(1 - 4 * float32_rounding(frame), 1e-9), -1e-30


@step
def _present_bounds(frame: Frame, squares: Any, over_present: Any, _: Any, terms: Any) -> Any:
    """No more columns are shared than either has."""
    return squares * maximum(over_present, terms[0])


UNEQUAL_SCREEN = Screen(Encoding("unequal", tiles.EQUAL_BYTES, _hash_row), _hash_query, _unequal_bounds)
PRESENT_SCREEN = Screen(Encoding("present", tiles.PRESENT_SQUARES, _copy_row, 4), _copy_query, _present_bounds)
