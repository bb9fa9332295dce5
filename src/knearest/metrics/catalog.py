"""Every metric by name. To add one, write its distance and give it a line in CATALOG."""

import difflib
from collections.abc import Callable
from inspect import signature
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from knearest.metrics import angles, booleans, distances, geometry, sphere
from knearest.metrics.geometry import Geometry, Space


class Metric(NamedTuple):
    """A metric, fitted to the shape of some rows."""

    distance: Callable[..., float]  # the definition
    geometry: Geometry | None = None  # without one, every row is measured
    parameters: np.ndarray = np.zeros(1)
    may_be_infinite: bool = False  # otherwise an infinite distance is an overflow


def _vector(name: str, values: Any, rows: np.ndarray, positive: bool = False) -> np.ndarray:
    vector = np.array(values, dtype=np.float64)
    if vector.shape != rows.shape[1:]:
        raise ValueError(f"{name} has shape {vector.shape}; give one value for each of the {rows.shape[1]} columns.")
    if not (np.isfinite(vector) & (vector > 0 if positive else vector >= 0)).all() or not vector.any():
        wanted = (
            "above 0 (a constant column has no variance: leave it out)" if positive else "not negative, and not all 0"
        )
        raise ValueError(f"Every value of {name} must be finite and {wanted}.")
    return vector


def _minkowski(rows: np.ndarray, p: float = 2, w: Any = None) -> Metric:
    if not isinstance(p, Real) or not p > 0:
        raise ValueError(f"p is {p!r}; the Minkowski metric needs a number above 0.")
    weights = None if w is None else _vector("w", w, rows)
    plain = {1: distances.manhattan, 2: distances.euclidean, np.inf: distances.chebyshev}
    if weights is None and p in plain:
        return Metric(plain[p], geometry.p_norm(rows, p, None))
    parameters = np.r_[p, np.ones(rows.shape[1]) if weights is None else weights].astype(np.float64)
    return Metric(distances.minkowski, geometry.p_norm(rows, p, weights), parameters)


def _standardized(rows: np.ndarray, V: Any = None) -> Metric:
    if V is None:
        raise ValueError(
            "The 'V' parameter is required for the seuclidean metric: pass metric_params={'V': X.var(axis=0)}."
        )
    return _minkowski(rows, 2, 1 / _vector("V", V, rows, positive=True))


def _mahalanobis(rows: np.ndarray, V: Any = None, VI: Any = None) -> Metric:
    if V is None and VI is None:
        raise ValueError("The mahalanobis metric needs V or its inverse VI: pass metric_params={'V': np.cov(X.T)}.")
    matrix: np.ndarray = np.array(V if VI is None else VI, dtype=np.float64, ndmin=2)
    if matrix.shape != rows.shape[1:] * 2 or not np.isfinite(matrix).all():
        raise ValueError(
            f"V or VI must be a finite matrix with a row and a column for each of the {rows.shape[1]} columns."
        )
    if VI is None:
        try:
            matrix = np.linalg.inv(matrix)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The covariance matrix is singular; drop constant or repeated columns, or pass VI."
            ) from None
    return Metric(distances.mahalanobis, geometry.quadratic_form(rows, matrix), np.r_[2.0, matrix.ravel()])


def _gower(rows: np.ndarray, ranges: Any, categorical: Any = ()) -> Metric:
    """The mean over the columns: a number's gap as a share of its range (if it has one), or 1 where codes differ."""
    columns, coded = rows.shape[1], np.zeros(rows.shape[1], bool)
    listed = np.ravel(categorical)
    if not np.isin(listed, np.arange(columns)).all() or listed.dtype == bool:
        raise ValueError(
            f"categorical is {categorical!r}; list the numbers of the coded columns, from 0 to {columns - 1}."
        )
    coded[listed.astype(int)] = True
    spans = np.where(coded, 1, _vector("ranges", ranges, rows) if np.any(ranges) else np.zeros(columns))
    weights = np.divide(1 / columns, spans, out=np.zeros(columns), where=spans > 0)
    return Metric(distances.gower, geometry.mixed(rows, weights, coded), np.r_[weights, coded])


def _haversine(rows: np.ndarray) -> Metric:
    if rows.shape[1] != 2:
        raise ValueError(
            f"Haversine distance only valid in 2 dimensions (latitude, longitude in radians), not {rows.shape[1]}."
        )
    return Metric(sphere.haversine, geometry.sphere(rows))


def _hamming(rows: np.ndarray, w: Any = None) -> Metric:
    weights = np.ones(rows.shape[1]) if w is None else _vector("w", w, rows)
    parameters = np.r_[weights.sum(), weights]
    if rows.dtype == np.uint8 and rows.max() <= 1 and weights.min() == weights.max():
        # Against rows of 0 and 1, reading any other value of a query as 1 can only hide a difference.
        return Metric(distances.hamming, Geometry(Space.BIT_RATIO, ratio=booleans.RATIOS["matching"]), parameters)
    return Metric(
        distances.hamming, Geometry(Space.UNEQUAL, weights.sum() / weights.min()) if weights.all() else None, parameters
    )


def _ratio(name: str) -> Callable[..., Metric]:
    line = booleans.RATIOS[name]
    return lambda rows: Metric(booleans.ratio, Geometry(Space.BIT_RATIO, ratio=line), np.array(line, np.float64))


# Each takes the rows, and the metric's parameters as keywords.
CATALOG: dict[str, Callable[..., Metric]] = {
    "euclidean": lambda rows, w=None: _minkowski(rows, 2, w),
    "manhattan": lambda rows, w=None: _minkowski(rows, 1, w),
    "chebyshev": lambda rows, w=None: _minkowski(rows, np.inf, w),
    "minkowski": _minkowski,
    "sqeuclidean": lambda rows: Metric(distances.squared_euclidean, Geometry(Space.L2, root=True)),
    "seuclidean": _standardized,
    "mahalanobis": _mahalanobis,
    "gower": _gower,
    "cosine": lambda rows: Metric(angles.cosine, geometry.directions(rows, centred=False)),
    "correlation": lambda rows: Metric(angles.correlation, geometry.directions(rows, centred=True)),
    "haversine": _haversine,
    "hamming": _hamming,
    "canberra": lambda rows: Metric(distances.canberra),
    "braycurtis": lambda rows: Metric(distances.bray_curtis, may_be_infinite=True),
    "nan_euclidean": lambda rows: Metric(distances.nan_euclidean, geometry.present_columns(rows), may_be_infinite=True),
    "yule": lambda rows: Metric(booleans.yule),
    **{name: _ratio(name) for name in booleans.RATIOS},
}
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev", "p": "minkowski"}
BOOLEAN = {*booleans.RATIOS, "yule"}  # any value but zero counts as true
WITH_GAPS = {"nan_euclidean"}  # NaN marks a missing value
# A column where both rows are zero changes none of these, so they suit sparse rows.
IGNORE_ZEROS = {"euclidean", "manhattan", "chebyshev", "minkowski", "sqeuclidean", "cosine"}
IGNORE_ZEROS |= {"canberra", "braycurtis", "jaccard", "dice", "sokalsneath"}
NAMES = sorted([*CATALOG, *ALIASES, "precomputed"])


def canonical_name(metric: Any) -> str:
    if not isinstance(metric, str) or metric not in NAMES:
        close = difflib.get_close_matches(str(metric).lower(), NAMES, n=1)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        raise ValueError(f"Unknown metric {metric!r}. {hint}Use a function of two rows, or one of: {', '.join(NAMES)}.")
    return ALIASES.get(metric, metric)


def with_learned(name: str, rows: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with any that the metric takes from the first rows it sees. Later rows do not change them."""
    if name == "gower" and "ranges" not in parameters and isinstance(rows, np.ndarray):
        return parameters | {"ranges": rows.max(axis=0).astype(np.float64) - rows.min(axis=0)}
    return parameters


def fit_metric(name: str, rows: np.ndarray, parameters: dict[str, Any]) -> Metric:
    """The metric with a canonical `name`, for these rows."""
    make = CATALOG[name]
    if parameters:
        accepted = list(signature(make).parameters)[1:]
        if unknown := [key for key in parameters if key not in accepted]:
            raise ValueError(
                f"The metric {name!r} has no parameter {unknown[0]!r}; it takes {', '.join(accepted) or 'none'}."
            )
    return make(rows, **parameters)
