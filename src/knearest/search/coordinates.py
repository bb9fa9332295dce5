"""Takes rows and queries to the coordinates in which an engine searches."""

import numpy as np

from knearest.compiled.jit import kernel
from knearest.compiled.memory import frozen, pointer
from knearest.compiled.threads import run_spans
from knearest.metrics.geometry import Geometry, Space

CHUNK_VALUES = 2**17


def coordinates_of(rows: np.ndarray, geometry: Geometry | None, threads: int) -> np.ndarray:
    if geometry is None or (embed := geometry.embed) is None:
        return rows

    def embedded(start: int, stop: int) -> np.ndarray:
        with np.errstate(all="ignore"):  # an overflow is caught by `check_range` or `slack_of`
            return embed(rows[start:stop])

    size = max(96, CHUNK_VALUES // rows.shape[1])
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
        row, copy = pointer(rows, chosen[line] * columns), pointer(out, line * width)
        for axis in range(width):
            copy[axis] = row[axis] if axis < columns else 0.0


def widened(rows: np.ndarray, chosen: np.ndarray, width: int) -> np.ndarray:
    """The chosen rows in float64, padded with zeros to `width` columns."""
    out = np.empty((len(chosen), width))
    _gather(frozen(rows), chosen, out)
    return out


def slack_of(points: np.ndarray, geometry: Geometry | None) -> np.ndarray:
    """How far rounding may have moved each query and any row near it apart. Mends points that overflowed.

    Each moves by at most `error` times its own norm. A row within reach R has a norm of at most |q| + R, so the
    sum is `error` × (2|q| + R); `Engine.reach` has the part that grows with R.
    """
    if geometry is None or not geometry.error:
        return np.zeros(len(points))
    with np.errstate(all="ignore"):
        sizes = np.abs(points)
        if geometry.space == Space.PRESENT_L2:
            return 2 * geometry.error * np.sqrt(points.shape[1]) * np.fmax.reduce(sizes, axis=1, initial=1e-30)
        norms = np.sqrt(np.einsum("ij,ij->i", points, points)) if geometry.space == Space.L2 else sizes.sum(axis=1)
    if not norms.max() < np.inf:
        lost = ~(norms < np.inf)
        points[lost], norms[lost] = 0, np.inf
    return 2 * geometry.error * norms + 1e-150
