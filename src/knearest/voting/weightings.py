"""How much a neighbour's vote counts, given its distance.

A weighting maps distances (queries, places) to weights of the same shape. Each line is sorted and padded with its
last distance, so `distances[:, :1]` is the nearest voter's and `distances[:, -1:]` the k-th. Only the ratios within a
line matter. To add a weighting, add it to `WEIGHTINGS`.
"""

from collections.abc import Callable

import numpy as np

from knearest.compiled.jit import kernel

Weighting = Callable[[np.ndarray], np.ndarray]


@kernel
def _divide_into_nearest(lines: np.ndarray) -> None:
    for i in range(lines.shape[0]):
        nearest = lines[i, 0]
        for j in range(lines.shape[1]):
            lines[i, j] = nearest / lines[i, j] if lines[i, j] > 0 else 1.0


def inverse_distance(distances: np.ndarray) -> np.ndarray:
    """Proportional to 1/d, scaled so that it cannot overflow. Exact matches, if any, take the whole vote."""
    weights = distances.copy()
    _divide_into_nearest(weights)
    return weights


def inverse_square(distances: np.ndarray) -> np.ndarray:
    """Proportional to 1/d²."""
    return np.square(inverse_distance(distances))


def exponential(distances: np.ndarray) -> np.ndarray:
    """Proportional to exp(-d), a softmax. It suits scaled or learned coordinates, where a distance of 1 is notable."""
    return np.exp(np.maximum(distances[:, :1] - distances, -700))


def tapered(distances: np.ndarray) -> np.ndarray:
    """(1 - d/r)², with the radius r just beyond the k-th distance: narrow where rows are dense, wide where sparse."""
    reached = np.divide(distances, distances[:, -1:], out=np.zeros(distances.shape), where=distances > 0)
    return np.square(1.001 - reached)


WEIGHTINGS: dict[str, Weighting | None] = {
    "uniform": None,
    "distance": inverse_distance,
    "inverse-square": inverse_square,
    "exponential": exponential,
    "tapered": tapered,
}
INDEPENDENT_OF_K = ("uniform", "distance", "inverse-square", "exponential")  # `sweep` counts every k of these at once


def named_weighting(name: str | None) -> Weighting | None:
    """The function for a name, or None where every vote counts alike."""
    try:
        return WEIGHTINGS["uniform" if name is None else name]
    except (KeyError, TypeError):
        raise ValueError(f"weights is {name!r}; give one of {', '.join(WEIGHTINGS)}, or a function.") from None


def call_weighting(function: Weighting, distances: np.ndarray) -> np.ndarray:
    """A user's function's weights, checked. Infinite weights, if any, take the whole vote, as exact matches do."""
    returned = function(distances.copy())
    if returned is None:  # as in scikit-learn, this means equal weights
        return np.ones(distances.shape)
    weights = np.asarray(returned, np.float64)
    if weights.shape not in (distances.shape, distances.shape[1:], (1, distances.shape[1])):
        raise ValueError(
            f"The weights function returned shape {weights.shape} for distances of shape {distances.shape}; "
            "return one weight for each distance."
        )
    weights = np.broadcast_to(weights, distances.shape)
    if not (weights > -np.inf).all():
        raise ValueError("The weights function returned NaN or -inf; return a number for every distance, 0 included.")
    infinite = np.isinf(weights)
    weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
    _, exponents = np.frexp(np.abs(weights).max(axis=1, keepdims=True))
    return np.ldexp(weights, -exponents)  # exact, and keeps the sums in range
