"""How a metric looks to the engines, and the transforms that take rows there."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from knearest.compiled.memory import frozen
from knearest.metrics.angles import fill_unit_vectors
from knearest.metrics.sphere import fill_sphere_points

EPSILON = float(np.finfo(np.float64).eps)
CENTRE_SAMPLE = 255
MOST_CORNERS = 32


class Space(IntEnum):
    """What an engine can bound. A *cost* is the distance in that space, squared for L2 and PRESENT_L2."""

    L1 = 1
    L2 = 2
    MAX = 3
    UNEQUAL = 4  # the number of columns that differ
    BIT_RATIO = 5  # a line of `booleans.RATIOS`
    PRESENT_L2 = 6  # L2 over the columns where neither has a NaN, scaled up by the query's share of NaNs


NORMS = (Space.L1, Space.L2, Space.MAX)


class Geometry(NamedTuple):
    """A promise: rows at distance d have coordinates within `factor * d` in `space` (`factor * √d` if `root`).

    Engines only rule rows out, so a loose promise costs time and never changes an answer.
    """

    space: Space
    factor: float = 1.0
    root: bool = False
    faithful: bool = True  # nearer in `space` also means nearer by the metric, so upper bounds hold too
    embed: Callable[[np.ndarray], np.ndarray] | None = None  # rows to coordinates; None for the rows themselves
    error: float = 0.0  # of `embed`: how far a result may be from the true one, as a share of its size
    size: Callable[[np.ndarray], np.ndarray] | None = (
        None  # of some rows, for `error`; None for their coordinates' norms
    )
    ratio: tuple[float, ...] = (0, 0, 0, 0, 0)  # for BIT_RATIO


def _centre(rows: np.ndarray) -> np.ndarray:
    """A point amid the rows. Measuring from it keeps a large common offset out of the rounding error."""
    sample = np.sort(rows[:: max(1, len(rows) // CENTRE_SAMPLE)].astype(np.float64), axis=0)
    medians = sample[(sample == sample).sum(axis=0) // 2, np.arange(rows.shape[1])]  # NaNs sort last
    return np.where(medians == medians, medians, 0.0)


def _overflow_as_infinity(points: np.ndarray) -> np.ndarray:
    """The engines notice an infinite coordinate, but would pass over a NaN."""
    return np.nan_to_num(points, nan=np.inf) if np.isnan(points).any() else points


def _stretched(centre: np.ndarray, scales: np.ndarray, rows: np.ndarray) -> np.ndarray:
    points = rows - centre
    return _overflow_as_infinity(np.multiply(points, scales, out=points))


def _mixed(
    centre: np.ndarray, weights: np.ndarray, numbers: np.ndarray, levels: dict[int, np.ndarray], rows: np.ndarray
) -> np.ndarray:
    widths = [(min(len(codes), MOST_CORNERS) + 1) // 2 for codes in levels.values()]
    points, first = np.zeros((len(rows), len(numbers) + sum(widths))), len(numbers)
    points[:, :first] = _stretched(centre[numbers], weights[numbers], rows.take(numbers, axis=1))
    for (column, codes), width in zip(levels.items(), widths, strict=True):
        values = np.ascontiguousarray(rows[:, column])
        places = codes.searchsorted(values)
        heights = (codes.take(places, mode="clip") == values) * (0.5 - (places & 1)) * weights[column]
        points.put(np.arange(first, points.size, points.shape[1]) + (places >> 1) % width, heights)
        first += width
    return points


def _mapped(centre: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return _overflow_as_infinity((rows - centre) @ matrix)


def _unit_vectors(centred: bool, dtype: type, rows: np.ndarray) -> np.ndarray:
    out: np.ndarray = np.empty(rows.shape, dtype)
    fill_unit_vectors(frozen(rows), centred, out)
    return out


def _on_sphere(rows: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), 3))
    fill_sphere_points(frozen(rows), out)
    return out


def _angle_sizes(floor: float, rows: np.ndarray) -> np.ndarray:
    return floor + np.abs(rows[:, 0]) + np.abs(rows[:, 1])


def _narrowed(centre: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.clip(rows - centre, -1e15, 1e15).astype(np.float32)  # clipping brings points closer, which is safe


def p_norm(rows: np.ndarray, p: float, weights: np.ndarray | None) -> Geometry:
    """Any p-norm is bounded by the 1-, 2- or ∞-norm: for r < s, ‖x‖ₛ ≤ ‖x‖ᵣ ≤ d^(1/r − 1/s) ‖x‖ₛ."""
    columns = rows.shape[1]
    if p < 2:
        geometry = Geometry(Space.L1, columns ** max(0, 1 - 1 / p), faithful=p == 1)
    elif p <= max(4, np.log2(columns)):
        geometry = Geometry(Space.L2, columns ** (1 / 2 - 1 / p), faithful=p == 2)
    else:
        geometry = Geometry(Space.MAX, faithful=p == np.inf)
    if weights is None:
        return geometry
    with np.errstate(over="ignore"):
        scales = np.where(weights > 0, weights ** (1 / p), 0)
    return geometry._replace(embed=partial(_stretched, _centre(rows), scales), error=8 * EPSILON)


def mixed(rows: np.ndarray, weights: np.ndarray, coded: np.ndarray) -> Geometry:
    """Gower's distance is L1 once each code has its own corner of a cross-polytope, since all corners are equally far.

    A code that no row has sits at the centre, which shortens its distance to every row alike. Beyond MOST_CORNERS,
    codes share corners, which only brings them closer.
    """
    levels = {int(column): np.unique(rows[:, column]) for column in np.flatnonzero(coded)}
    embed = partial(_mixed, _centre(rows), weights, np.flatnonzero(~coded), levels)
    return Geometry(
        Space.L1, faithful=all(len(codes) <= MOST_CORNERS for codes in levels.values()), embed=embed, error=8 * EPSILON
    )


def quadratic_form(rows: np.ndarray, matrix: np.ndarray) -> Geometry | None:
    """√(gᵀ M g) is the length of gᵀL, where M = L Lᵀ. None if M is too near singular for that to survive rounding."""
    sizes = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / sizes / sizes[:, None])
    if values[0] < -1e-6 * abs(values[-1]):
        raise ValueError(
            "The Mahalanobis matrix is not positive semi-definite; pass a covariance as V or its inverse as VI."
        )
    if not values[0] > 1e-8 * values[-1]:
        return None
    rounding, condition = 16 * len(matrix) * EPSILON, values[-1] / values[0]
    embed = partial(_mapped, _centre(rows), sizes[:, None] * vectors * np.sqrt(values))
    return Geometry(
        Space.L2, 1 + rounding * condition, False, False, embed, rounding * np.sqrt(condition * len(matrix))
    )


def directions(rows: np.ndarray, centred: bool) -> Geometry:
    """Unit vectors at cosine distance d are √(2d) apart.

    A row with no direction sits at the origin: within the promise, but nearer than it deserves.
    """
    dtype = np.float64 if rows.dtype == np.float64 else np.float32
    blocks = np.array_split(rows, 1 + rows.size // 2**22)
    suspects = (block[block[:, 0] == (block[:, -1] if centred else 0)] for block in blocks)
    faithful = all((some != (some[:, :1] if centred else 0)).any(axis=1).all() for some in suspects)
    error = 2 * float(np.finfo(dtype).eps) + rows.shape[1] * EPSILON
    return Geometry(Space.L2, np.sqrt(2), True, faithful, partial(_unit_vectors, centred, dtype), error)


def sphere(rows: np.ndarray) -> Geometry:
    """A chord is no longer than its arc. The definition rounds sums of angles, so the error grows with those."""
    size = partial(_angle_sizes, 2 + max(float(rows.max()), -float(rows.min())))
    return Geometry(Space.L2, embed=_on_sphere, error=1e-13, size=size)


def present_columns(rows: np.ndarray) -> Geometry:
    return Geometry(Space.PRESENT_L2, embed=partial(_narrowed, _centre(rows)), error=float(np.finfo(np.float32).eps))
