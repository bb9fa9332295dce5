"""Projects coordinates onto their leading principal axes, so that the scan can leave the other columns out.

A projection only shortens distances, so a bound on its results is a bound on the true cost, whatever the axes.
Good axes merely make it tight.
"""

from functools import partial

import numpy as np

from knearest.compiled.product import Factor
from knearest.compiled.threads import one_blas_thread, run_spans
from knearest.metrics.geometry import Geometry
from knearest.search.coordinates import Points, coordinates_of, slack_of

MOST_AXES = 288
SCREEN_LOOSENESS = 1.02  # what 8-bit codes add, roughly
TEACHERS, WITNESSES = 3072, 1024  # sample rows that choose the axes, and others that show how well they serve


def _product(left: np.ndarray, right: np.ndarray, threads: int) -> np.ndarray:
    factor, left, origin = Factor(right), np.ascontiguousarray(left, np.float32), np.zeros(left.shape[1])
    out = np.empty((len(left), right.shape[1]), np.float32)
    run_spans(lambda a, b: np.copyto(out[a:b], factor.multiplied(left[a:b], origin)), len(left), 96, threads)
    return out


def _principal_axes(sample: np.ndarray, threads: int) -> np.ndarray:
    """Nearly orthonormal lines, most important first, from one round of subspace iteration on a centred sample."""
    start = sample.T if sample.shape[1] <= 1.5 * MOST_AXES else _product(sample[:MOST_AXES], sample.T, threads)
    spanning = _product(start, sample, threads).astype(np.float64)
    with one_blas_thread():
        values, vectors = np.linalg.eigh(spanning @ spanning.T)
        kept = np.flatnonzero(values > 1e-13 * values[-1])[::-1][:MOST_AXES]
        return ((vectors[:, kept] / np.sqrt(values[kept])).T @ spanning).astype(np.float32)


def _projected(base: Geometry, centre: np.ndarray, factor: Factor, rows: np.ndarray) -> np.ndarray:
    return factor.multiplied(coordinates_of(rows, base, 1), centre)


def _size(base: Geometry, centre: np.ndarray, floor: float, rows: np.ndarray) -> np.ndarray:
    offsets = coordinates_of(rows, base, 1) - centre
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) + floor


class Rotation:
    """The principal axes of some points. Their coordinates must lie well within float32's range."""

    def __init__(self, points: Points) -> None:
        witnesses = min(WITNESSES, points.count // 16)
        sample = points.sample(min(points.count, witnesses + min(TEACHERS, 12 * points.columns)))
        self.base, self.centre = points.geometry, np.median(sample[:33], axis=0).astype(np.float64)
        teachers = sample[witnesses:] - self.centre.astype(np.float32)
        # Scaled alike, so that no outlier claims an axis and no product leaves the range.
        teachers /= np.sqrt(np.einsum("ij,ij->i", teachers, teachers))[:, None] + np.float32(1e-15)
        self.axes = _principal_axes(teachers - teachers.mean(axis=0), points.threads)
        self.witnesses = Factor(self.axes.T).multiplied(sample[:witnesses], self.centre)
        # By Gershgorin's theorem, no projection stretches a vector by more than this.
        wide = self.axes.astype(np.float64)
        with one_blas_thread():
            self.stretch = float(np.sqrt(np.abs(wide @ wide.T).sum(axis=1).max(initial=1) + 1e-9))

    def geometry(self, axes: int) -> Geometry:
        """The base geometry, seen along the leading `axes` axes."""
        base, factor = self.base, Factor(self.axes[:axes].T)
        error = self.stretch * (np.sqrt(axes) * factor.rounding + base.error)
        # The base's error is relative to the distance from the origin, which is at most the centre's more.
        floor = self.stretch * base.error / error * float(np.linalg.norm(self.centre)) + 1e-25
        return base._replace(
            factor=base.factor * self.stretch,
            faithful=False,
            embed=partial(_projected, base, self.centre, factor),
            error=error,
            size=partial(_size, base, self.centre, floor),
        )

    def survivors(self, probes: np.ndarray, limits: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """For each number of axes in `widths`, the share of rows that it could not rule out for the probe queries."""
        geometry = self.geometry(len(self.axes))
        points = coordinates_of(probes, geometry, 1)
        reaches = geometry.factor * (np.sqrt(limits) if geometry.root else limits) + slack_of(points, probes, geometry)
        survivors = np.zeros(len(widths))
        with np.errstate(over="ignore"):
            for point, reach in zip(points, reaches, strict=True):
                squares = np.square(self.witnesses[:, : widths[-1]] - point[: widths[-1]])
                costs = np.add.reduceat(squares, np.r_[0, widths[:-1]], axis=1).cumsum(axis=1)
                survivors += (costs <= np.square(reach * SCREEN_LOOSENESS)).sum(axis=0)
        return survivors / (len(points) * len(self.witnesses))
