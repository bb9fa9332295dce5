"""Projects coordinates onto their leading principal axes, so that the scan's gate can leave the other columns out.

A projection only shortens distances, so a bound on its results is a bound on the true cost, whatever the axes.
Good axes merely make it tight.
"""

import math
from functools import partial

import numpy as np

from knearest.compiled.product import EDGE, Factor
from knearest.compiled.threads import one_blas_thread, run_spans
from knearest.metrics.geometry import Geometry
from knearest.search.coordinates import Points, coordinates_of

AXES_TOGETHER = 16
PROBES, RANK = 32, 8  # witnesses that stand in for queries; and the neighbour that shows how fast distances grow
USUAL_K, GATE_LOOSENESS = 10, 1.06  # the latter is what the gate's grid adds to a squared distance, roughly


class Rotation:
    """The projection onto some nearly orthonormal `axes` through `centre`."""

    def __init__(self, axes: np.ndarray, centre: np.ndarray) -> None:
        self.factor, self.centre = Factor(axes.T), centre
        wide = axes.astype(np.float64)
        with one_blas_thread():  # by Gershgorin's theorem, the exact projection stretches no vector by more than this
            exact = math.sqrt(np.abs(wide @ wide.T).sum(axis=1).max() + 1e-9)
        # Rounding moves a result by this share of the distance to the centre. A row within R of a query is at most R
        # farther from there, so the two are moved apart by `error` × (R + twice the query's distance).
        self.error = exact * math.sqrt(len(axes)) * self.factor.rounding
        self.stretch = exact + self.error

    def project(self, points: np.ndarray) -> np.ndarray:
        return self.factor.multiplied(points, self.centre)

    def place(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The projections of float64 queries, and how far rounding may have moved each from any row."""
        offsets = points[:, : len(self.centre)] - self.centre
        slack = 2 * self.error * np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) + 1e-25
        return self.project(points).astype(np.float64), slack

    def applied_to(self, points: Points) -> Points:
        geometry = points.geometry._replace(embed=partial(self._embed, points.geometry))
        return Points(points.data, points.rows, geometry, points.threads)

    def _embed(self, geometry: Geometry, rows: np.ndarray) -> np.ndarray:
        return self.project(coordinates_of(rows, geometry, 1))


def _product(left: np.ndarray, right: np.ndarray, threads: int) -> np.ndarray:
    factor, left, origin = Factor(right), np.ascontiguousarray(left, np.float32), np.zeros(left.shape[1])
    out, lines = np.empty((len(left), right.shape[1]), np.float32), 48 * (1 + 2**18 // right.size)
    run_spans(lambda a, b: np.copyto(out[a:b], factor.multiplied(left[a:b], origin)), len(left), lines, threads)
    return out


def _principal_axes(sample: np.ndarray, count: int, threads: int) -> np.ndarray:
    """Nearly orthonormal lines, most important first, from one round of subspace iteration on a centred sample."""
    start = sample.T if sample.shape[1] <= 1.25 * count else _product(sample, sample[:count].T, threads).T
    spanning = _product(start, sample, threads).astype(np.float64)
    with one_blas_thread():
        values, vectors = np.linalg.eigh(spanning @ spanning.T)
        kept = np.flatnonzero(values > 1e-13 * values[-1])[::-1][:count]
        axes = np.zeros((count, sample.shape[1]), np.float32)
        axes[: len(kept)] = (vectors[:, kept] / np.sqrt(values[kept])).T @ spanning
    return axes


def _squared_distances(witnesses: np.ndarray) -> np.ndarray:
    """(witnesses after the probes, PROBES), for witnesses that lie about the origin."""
    squares = np.einsum("ij,ij->i", witnesses, witnesses)
    return squares[PROBES:, None] + squares[:PROBES] - 2 * (witnesses[PROBES:] @ witnesses[:PROBES].T)


class Trial:
    """Up to `most` principal axes of a sample of some points, and how well they would serve."""

    def __init__(self, points: Points, most: int) -> None:
        witnesses, teachers = min(1024, points.count // 32), min(2048, 16 * most, points.count // 8)
        sample = points.sample(PROBES + witnesses + teachers)
        self.centre = np.sort(sample[:33], axis=0)[16].astype(np.float64)
        with np.errstate(over="ignore"):
            offsets = np.subtract(sample, self.centre, dtype=np.promote_types(sample.dtype, np.float32))
        sample = offsets.clip(-EDGE, EDGE, out=offsets).astype(np.float32, copy=False)
        self.witnesses, self.rows, sample = sample[teachers:], points.count, sample[:teachers]
        # Scaled alike, so that no outlier claims an axis.
        sample /= np.sqrt(np.einsum("ij,ij->i", sample, sample))[:, None] + np.float32(1e-15)
        self.axes = _principal_axes(sample - sample.mean(axis=0), most, points.threads)
        with one_blas_thread():
            self.projected = self.witnesses @ self.axes.T

    def is_flat(self, axes: int) -> bool:
        """Whether the first so many axes hold hardly more of the variance than any others would."""
        held, whole = (np.einsum("ij,ij->i", lines, lines) for lines in (self.projected[:, :axes], self.witnesses))
        share = axes / self.axes.shape[1]
        return bool(np.median(held / (whole + 1e-30)) < share * (1 + 0.3 * (1 - share)))

    def survivors(self) -> np.ndarray:
        """The share of rows that the first 16, 32, ... axes would fail to rule out in a usual search."""
        with one_blas_thread():
            nearest = np.partition(_squared_distances(self.witnesses), [0, RANK - 1], axis=0)[[0, RANK - 1]]
            first, later = np.maximum(nearest, 1e-30).astype(np.float64)
            shrinking = math.log(self.rows / (USUAL_K * len(self.witnesses)), RANK) * np.log(first / later).mean()
            limits, shares = (first * math.exp(shrinking) * GATE_LOOSENESS).astype(np.float32), []
            costs = np.float32(0)
            for axis in range(0, len(self.axes), AXES_TOGETHER):
                costs = costs + _squared_distances(self.projected[:, axis : axis + AXES_TOGETHER])
                shares.append(np.count_nonzero(costs <= limits) / costs.size)
        return np.array(shares)

    def rotation(self, axes: int) -> Rotation:
        return Rotation(self.axes[:axes], self.centre)
