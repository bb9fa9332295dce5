"""The screens that need no frame: packed bits, hashed values, and float32 values with gaps."""

from typing import Any

import numpy as np

from knearest.compiled import tiles
from knearest.compiled.jit import step
from knearest.compiled.memory import load, reinterpret
from knearest.compiled.tiles import BITS_A_BYTE
from knearest.compiled.vector import bits, convert, fma, maximum, splat, total
from knearest.search.screens.screen import LANES, Frame, Screen, float32_rounding

# BIT_RATIO. With n the number of true columns, differ = n_q + n_x − 2·both and neither = columns − n_q − n_x + both,
# so each side of the ratio is linear in `both` and n_x. The counts are exact in float32, so only the division rounds.


@step
def _pack(frame: Frame, point: Any, line: Any) -> float:
    """Returns the number of true columns."""
    counts = splat(0.0, LANES)
    for at in range(0, frame.width, LANES):
        true = load(point, at, LANES) != 0.0
        counts += convert(true, np.float64)
        for part in range(LANES // BITS_A_BYTE):
            line[at // BITS_A_BYTE + part] = bits(true) >> part * BITS_A_BYTE & (1 << BITS_A_BYTE) - 1
    return total(counts)


@step
def _ratio_row(frame: Frame, point: Any, line: Any) -> tuple[float, float]:
    count = _pack(frame, point, line)
    a, b, c, _, e = frame.ratio
    return (a - b) * count, (c - e) * count


@step
def _ratio_query(frame: Frame, point: Any, floor: float, line: Any, terms: Any) -> tuple[float, float]:
    count = _pack(frame, point, line)
    a, b, c, _, e = frame.ratio
    terms[0], terms[1] = (a - b) * count + b * frame.columns, (c - e) * count + e * frame.columns
    return 1.0, -1e-6


@step
def _ratio_bounds(frame: Frame, both: Any, above: Any, below: Any, terms: Any) -> Any:
    a, b, c, d, e = frame.ratio
    return fma(both, b - 2 * a, above + terms[0]) / maximum(fma(both, d + e - 2 * c, below + terms[1]), 1.0)


# UNEQUAL. Each value becomes a byte. Equal values get equal bytes, so counting unequal bytes can only fall short.


@step
def _hash_row(frame: Frame, point: Any, line: Any) -> tuple[float, float]:
    words = reinterpret(point, np.int64)
    for at in range(frame.width):
        value = point[at]
        line[at] = int(value) if 0 <= value < 256 and value == int(value) else words[at] * 0x2545F4914F6CDD1D >> 56
    return 0.0, 0.0


@step
def _hash_query(frame: Frame, point: Any, floor: float, line: Any, terms: Any) -> tuple[float, float]:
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
def _copy_query(frame: Frame, point: Any, floor: float, line: Any, terms: Any) -> tuple[float, float]:
    terms[0] = _copy_row(frame, point, line)[0]
    return frame.columns * max(1 - 4 * float32_rounding(frame), 1e-9), -1e-30


@step
def _present_bounds(frame: Frame, squares: Any, over_present: Any, _: Any, terms: Any) -> Any:
    """No more columns are shared than either has."""
    return squares * maximum(over_present, terms[0])


RATIO_SCREEN = Screen(
    "ratio", tiles.COMMON_BITS, lambda columns: -(-columns // BITS_A_BYTE), _ratio_row, _ratio_query, _ratio_bounds
)
UNEQUAL_SCREEN = Screen("unequal", tiles.EQUAL_BYTES, int, _hash_row, _hash_query, _unequal_bounds)
PRESENT_SCREEN = Screen(
    "present", tiles.PRESENT_SQUARES, lambda columns: 4 * columns, _copy_row, _copy_query, _present_bounds
)
