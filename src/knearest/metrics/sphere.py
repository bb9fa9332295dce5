"""The definition of haversine distance, and the points on the unit sphere whose chords bound it."""

import math

import numpy as np

from knearest.compiled.jit import kernel, step
from knearest.metrics.distances import Pointer

HALF_PI_TAIL = math.cos(math.pi / 2)  # what float64 leaves out of π/2
SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(11))
SMALL_ANGLE = 0.03  # below it, the first omitted term of either series is under a tenth of the last bit


@step
def _sine(x: float) -> float:
    """Neighbours are mostly at small angles, where the series is as exact as the library and several times faster."""
    s = x * x
    return (
        x - x * s * ((1 / 6 - s * (1 / 120)) + s * s * (1 / 5040 - s * (1 / 362880)))
        if s < SMALL_ANGLE**2
        else math.sin(x)
    )


@step
def _cosine(x: float) -> float:
    """For a latitude, the sine's series at π/2 − |x|, which keeps its digits up to the poles."""
    if abs(x) > math.pi / 2:
        return math.cos(x)
    rest, c = (math.pi / 2 - abs(x)) + HALF_PI_TAIL, SINE_SERIES
    s = rest * rest
    s2 = s * s
    s4 = s2 * s2  # in pairs (Estrin's scheme), since one long chain would wait on each product
    low, middle = (c[0] + c[1] * s) + s2 * (c[2] + c[3] * s), (c[4] + c[5] * s) + s2 * (c[6] + c[7] * s)
    return rest * (low + (s4 * middle + s4 * s4 * ((c[8] + c[9] * s) + s2 * c[10])))


@step
def _arcsine(x: float) -> float:
    s = x * x
    return (
        x + x * s * ((1 / 6 + s * (3 / 40)) + s * s * (15 / 336 + s * (105 / 3456)))
        if x < SMALL_ANGLE
        else math.asin(min(x, 1.0))
    )


def haversine(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """The angle between two (latitude, longitude) points in radians.

    The usual cos a · cos b is cos²(mean) − sin²(half the gap), which spares a cosine and leaves no term negative.
    """
    north, east = _sine(query[0] / 2 - row[0] / 2), _sine(query[1] / 2 - row[1] / 2)
    across = _cosine(query[0] / 2 + row[0] / 2) * east
    return 2 * _arcsine(math.sqrt(north * north * (1 - east * east) + across * across))


@kernel
def fill_sphere_points(rows: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(rows)):
        latitude, half_longitude = np.float64(rows[at, 0]), np.float64(rows[at, 1]) / 2
        ring, half_cosine = _cosine(latitude), _cosine(half_longitude)
        half_sine = _cosine(math.pi / 2 - abs(half_longitude)) * math.copysign(1.0, half_longitude)
        out[at, 0], out[at, 1] = ring * (1 - 2 * half_sine * half_sine), ring * 2 * half_sine * half_cosine
        out[at, 2] = _cosine(math.pi / 2 - abs(latitude)) * math.copysign(1.0, latitude)
