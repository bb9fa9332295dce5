"""Takes rows and queries to the coordinates in which an engine searches."""

import numpy as np

from knearest.compiled.jit import kernel
from knearest.compiled.memory import frozen, pointer, prefetch
from knearest.compiled.threads import run_spans
from knearest.metrics.geometry import Geometry, Space

CHUNK_VALUES = 2**17
KEPT_BYTES = 2**26  # coordinates up to this size are computed once during a build; larger ones twice, in pieces


class Points:
    """The coordinates of the rows that an engine is built on: the given `rows` of `data`, or all."""

    def __init__(
        self, data: np.ndarray, rows: np.ndarray | None, geometry: Geometry, threads: int, keep: bool = True
    ) -> None:
        self.data, self.rows, self.geometry, self.threads = data, rows, geometry, threads
        self.count = len(data if rows is None else rows)
        first = coordinates_of(data[:1], geometry, 1)
        self.columns, self.dtype = first.shape[1], first.dtype
        kept = geometry.embed is None or (keep and first.nbytes * len(data) <= KEPT_BYTES)
        self.whole = frozen(coordinates_of(data, geometry, threads)) if kept else None

    def span(self, start: int, stop: int) -> np.ndarray:
        """The coordinates of consecutive rows of the data."""
        return coordinates_of(self.data[start:stop], self.geometry, 1) if self.whole is None else self.whole[start:stop]

    def source(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An array of coordinates, and the line of it for each of some rows."""
        if self.whole is not None:
            return self.whole, rows
        out, size = np.empty((len(rows), self.columns), self.dtype), max(96, CHUNK_VALUES // self.columns)
        for start in range(0, len(rows), size):
            out[start : start + size] = coordinates_of(
                self.data.take(rows[start : start + size], axis=0), self.geometry, 1
            )
        return frozen(out), np.arange(len(rows), dtype=np.int32)

    def sample(self, size: int) -> np.ndarray:
        chosen = scattered(self.count, size)
        array, lines = self.source(chosen if self.rows is None else self.rows[chosen])
        return array.take(lines, axis=0)


@kernel
def _scatter(count: int, out: np.ndarray) -> None:
    state, stride = count, count / len(out)
    for at in range(len(out)):
        state = state * 6364136223846793005 + 1442695040888963407
        place = (state >> 33 & 0x7FFFFFFF) * (at + 1) >> 31
        start, stop = int(at * stride), min(int((at + 1) * stride), count)
        out[at] = out[place]
        out[place] = start + ((state >> 17 & 0xFFFF) * (stop - start) >> 16)


def scattered(count: int, size: int) -> np.ndarray:
    """`size` numbers below `count`, one from each stretch of equal length, in a fixed pseudo-random order."""
    out = np.empty(size, np.int32)
    _scatter(count, out)
    return out


def coordinates_of(rows: np.ndarray, geometry: Geometry | None, threads: int) -> np.ndarray:
    if geometry is None or (embed := geometry.embed) is None:
        return rows

    def embedded(start: int, stop: int) -> np.ndarray:
        with np.errstate(all="ignore"):  # an overflow is caught by `check_range` or `slack_of`
            return embed(rows[start:stop])

    size = max(96, CHUNK_VALUES // (8 + rows.shape[1]))
    if len(rows) <= size:
        return embedded(0, size)
    first = embedded(0, 1)
    out = np.empty((len(rows), first.shape[1]), first.dtype)
    run_spans(lambda start, stop: np.copyto(out[start:stop], embedded(start, stop)), len(rows), size, threads)
    return out


@kernel
def _gather(rows: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    columns, width = rows.shape[1], out.shape[1]
    for line in range(len(chosen)):
        prefetch(rows, chosen[min(line + 16, len(chosen) - 1)] * columns)
        row, copy = pointer(rows, chosen[line] * columns), pointer(out, line * width)
        for axis in range(columns, width):
            copy[axis] = 0.0
        for axis in range(columns):
            copy[axis] = row[axis]


def widened(rows: np.ndarray, chosen: np.ndarray, width: int) -> np.ndarray:
    """The chosen rows in float64, padded with zeros to `width` columns."""
    out = np.empty((len(chosen), width))
    _gather(frozen(rows), chosen, out)
    return out


def slack_of(points: np.ndarray, rows: np.ndarray, geometry: Geometry | None) -> np.ndarray:
    """How far rounding may have moved each query and any row near it apart. Mends `points` that overflowed.

    Each moves by at most `error` times its own size. A row within reach R has a size of at most |q| + R, so the
    sum is `error` × (2|q| + R); `Engine.reach` has the part that grows with R.
    """
    if geometry is None or not geometry.error:
        return np.zeros(len(points))
    with np.errstate(all="ignore"):
        if geometry.space == Space.PRESENT_L2:
            return 2 * geometry.error * np.sqrt(rows.shape[1]) * np.fmax.reduce(np.abs(points), axis=1, initial=1e-30)
        norms = (
            np.sqrt(np.einsum("ij,ij->i", points, points)) if geometry.space == Space.L2 else np.abs(points).sum(axis=1)
        )
        sizes = norms if geometry.size is None else np.maximum(geometry.size(rows), norms)
    if not sizes.max() < np.inf:
        lost = ~(sizes < np.inf)
        points[lost], sizes[lost] = 0, np.inf
    return 2 * geometry.error * sizes + 1e-150
