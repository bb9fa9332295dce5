"""Plain search and neighbour graphs."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from knearest.estimators.searching import (
    ANY_METRIC,
    NearestSearching,
    RadiusSearching,
    Searching,
    can_add_rows,
    takes_device,
)


class Unsupervised(Searching):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of X (rows, columns). y is ignored."""
        self._adopt(self._new_index(self._training_rows(X), X))
        return self

    @available_if(can_add_rows)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows, which are numbered after those so far. A call that fails changes nothing."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._adopt(self._extended_index(self._queries(X)))
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


@takes_device
class NearestNeighbors(Unsupervised, NearestSearching, RadiusSearching, neighbors.NearestNeighbors):
    """Finds the k nearest rows, or all rows within a radius.

    Takes the arguments of scikit-learn's class, and `device` (docs/gpu.md).

    >>> distances, rows = NearestNeighbors(n_neighbors=2).fit([[0], [1], [3]]).kneighbors([[2.5]])
    >>> distances.tolist(), rows.tolist()
    ([[0.5, 1.5]], [[2, 1]])
    """

    _parameter_constraints: ClassVar = {**neighbors.NearestNeighbors._parameter_constraints, **ANY_METRIC}


@takes_device
class KNeighborsTransformer(Unsupervised, NearestSearching, neighbors.KNeighborsTransformer):
    """Turns rows into a CSR graph (queries, training rows) of their k nearest, for `metric="precomputed"` steps.

    Takes the arguments of scikit-learn's class, and `device` (docs/gpu.md). As there, `mode="distance"` lists one more
    neighbour than k, since a training row is its own nearest.

    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 2.0, 0.0]]
    """

    _parameter_constraints: ClassVar = {**neighbors.KNeighborsTransformer._parameter_constraints, **ANY_METRIC}


@takes_device
class RadiusNeighborsTransformer(Unsupervised, RadiusSearching, neighbors.RadiusNeighborsTransformer):
    """Turns rows into a CSR graph (queries, training rows) of all rows within `radius`.

    Takes the arguments of scikit-learn's class, and `device` (docs/gpu.md).

    >>> RadiusNeighborsTransformer(radius=1.5).fit_transform([[0], [1], [3]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """

    _parameter_constraints: ClassVar = {**neighbors.RadiusNeighborsTransformer._parameter_constraints, **ANY_METRIC}


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> Any:
    """The CSR graph (rows, rows) from each row of X to its k nearest, holding ones or distances by `mode`.

    X is (rows, columns), or a fitted neighbours object. `include_self="auto"` includes it for "connectivity" alone.

    >>> kneighbors_graph([[0], [1], [3]], 1).indices.tolist()
    [1, 0, 1]
    """
    model = _fitted(X, n_jobs, device, metric=metric, p=p, metric_params=metric_params)
    return model.kneighbors_graph(_own_rows(model, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> Any:
    """The CSR graph (rows, rows) from each row of X to all within `radius`. Otherwise like `kneighbors_graph`.

    >>> radius_neighbors_graph([[0], [1], [3]], 2.0).indices.tolist()
    [1, 0, 2, 1]
    """
    model = _fitted(X, n_jobs, device, metric=metric, p=p, metric_params=metric_params)
    return model.radius_neighbors_graph(_own_rows(model, include_self, mode), radius, mode)


def _fitted(X: Any, n_jobs: int | None, device: str, **metric: Any) -> Any:
    if not hasattr(X, "get_params"):
        return NearestNeighbors(n_jobs=n_jobs, device=device, **metric).fit(X)
    if device not in ("cpu", own := getattr(X, "device", "cpu")):
        raise ValueError(f"device is {device!r}, but the estimator searches on {own!r}; fit it with that device.")
    for name, value in metric.items():
        if value != getattr(X, name):
            raise ValueError(f"{name} is {value!r}, but the estimator has {getattr(X, name)!r}; pass the same here.")
    return X


def _own_rows(model: Any, include_self: bool | str, mode: str) -> Any:
    """The queries: the training rows, or None to leave each out of its own neighbours."""
    if include_self == "auto":
        include_self = mode == "connectivity"
    elif not isinstance(include_self, bool | np.bool_):
        raise ValueError(f"include_self is {include_self!r}; give True, False or 'auto'.")
    return model._fit_X if include_self else None
