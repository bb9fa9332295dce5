"""scikit-learn's ways to name a metric, reduced to a name or function and its parameters."""

import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree

NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def effective_metric(estimator: Any, X: Any) -> tuple[Any, dict[str, Any]]:
    """The values of `effective_metric_` and `effective_metric_params_`. A tree or estimator as X brings its own."""
    if isinstance(X, BaseEstimator):
        return X.effective_metric_, dict(X.effective_metric_params_)
    metric, p, params = estimator.metric, estimator.p, dict(estimator.metric_params or {})
    if isinstance(X, BallTree | KDTree):
        metric = next(part for part in X.__getstate__() if isinstance(part, DistanceMetric))
    if "p" in params and p is not None:
        warnings.warn("metric_params holds p, so the argument p is ignored; pass p=None.", SyntaxWarning, stacklevel=4)
    if isinstance(metric, DistanceMetric):
        metric, params = _unpacked(metric)
    if metric != "minkowski":
        return metric, params
    p, weights = params.pop("p", 2 if p is None else p), params.pop("w", None)
    if weights is None and p in NAMED_POWERS:
        return NAMED_POWERS[p], params
    return metric, {**params, "p": p, "w": weights}


def on_sparse_rows(metric: Callable[..., float], *rows: Any, **params: Any) -> float:
    """Call a user's metric as scikit-learn does, with each sparse row as a matrix (1, columns)."""
    return metric(*(row.reshape(1, -1).tocsr() if issparse(row) else row for row in rows), **params)


def _unpacked(metric: Any) -> tuple[Any, dict[str, Any]]:
    """A DistanceMetric shows its parameters only in its pickled state."""
    name = re.sub(r"Distance\d*$", "", type(metric).__name__).lower()
    p, vector, matrix, *function = metric.__getstate__()
    if name == "pyfunc":
        return function[0], function[1]
    params: dict[str, dict[str, Any]] = {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }
    return name, params.get(name, {})
