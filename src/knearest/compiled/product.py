"""A float32 matrix product on the screen's register tile.

NumPy's would run on BLAS's own threads, which ignore `n_jobs`, and would promise nothing about rounding.
"""

from typing import Any

import numpy as np

from knearest.compiled.jit import kernel, step, unrolled
from knearest.compiled.memory import aligned_zeros, frozen, pointer, reinterpret, store
from knearest.compiled.tiles import FLOAT_PRODUCT, TILE_QUERIES, TILE_ROWS, tile_operation

BAND = 8 * TILE_QUERIES  # lines that pass over each tile of the other factor while it is in cache

EDGE = 1e15  # offsets from the centre are clipped to this, so that no sum overflows
IN_ORDER = np.arange(BAND, dtype=np.int32)

_run_tile = tile_operation(FLOAT_PRODUCT)


def _store_line(line: int, values: Any, out: Any, stride: int) -> None:
    store(out, line * stride, values)


_store_lines = unrolled(step(_store_line))


@kernel
def _multiply(left: np.ndarray, centre: np.ndarray, right: np.ndarray, band: np.ndarray, out: np.ndarray) -> None:
    depth, stride, lines = len(centre), out.shape[1], pointer(band, TILE_QUERIES * TILE_ROWS)
    for first in range(0, len(left), BAND):
        count = min(BAND, len(left) - first)
        for line in range(count):
            values, offsets = pointer(left, (first + line) * left.shape[1]), pointer(lines, line * depth)
            for at in range(depth):
                offset = np.float32(values[at] - centre[at])
                offset = offset if offset < np.float32(EDGE) else np.float32(EDGE)
                offsets[at] = offset if offset > np.float32(-EDGE) else np.float32(-EDGE)
        for column in range(0, stride, TILE_ROWS):
            rows = reinterpret(pointer(right, column * depth), np.uint8)
            for line in range(0, count, TILE_QUERIES):
                chosen = pointer(IN_ORDER, line)
                results = _run_tile(rows, 4 * depth, reinterpret(lines, np.uint8), 4 * depth, chosen, pointer(band, 0))
                _store_lines(results, pointer(out, (first + line) * stride + column), stride)


class Factor:
    """A (depth, columns) matrix, packed to be multiplied from the left."""

    def __init__(self, matrix: np.ndarray) -> None:
        depth, self.columns = matrix.shape
        self.stride = -(-self.columns // TILE_ROWS) * TILE_ROWS
        self.packed = aligned_zeros(self.stride * depth, np.float32).reshape(-1, depth, TILE_ROWS)
        for tile, first in zip(self.packed, range(0, self.columns, TILE_ROWS), strict=True):
            tile[:, : self.columns - first] = matrix[:, first : first + TILE_ROWS]
        # Each result is off by at most this share of |line| × |column|.
        self.rounding = (FLOAT_PRODUCT.chunk + depth / FLOAT_PRODUCT.chunk + 4) * 2.0**-24

    def multiplied(self, left: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """(left − centre) @ matrix, for a float64 `centre` and a C-contiguous `left`, which may be padded."""
        out = np.empty((len(left) + TILE_QUERIES, self.stride), np.float32)
        band = np.zeros(TILE_QUERIES * TILE_ROWS + min(BAND, len(out)) * len(centre), np.float32)
        _multiply(frozen(left), centre, self.packed, band, out)
        return np.ascontiguousarray(out[: len(left), : self.columns])
