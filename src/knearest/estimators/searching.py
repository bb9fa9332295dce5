"""What every neighbours estimator shares: an `Index`, and scikit-learn's methods for querying it."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from inspect import Parameter, signature
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import check_is_fitted

from knearest.estimators.inputs import check_settings, checked_rows, reworded
from knearest.estimators.metric import effective_metric, on_sparse_rows
from knearest.search.index import Index
from knearest.search.inputs import MOST_ROWS

# `Index` judges a metric's name, since it knows more of them than scikit-learn does.
ANY_METRIC = {"metric": [str, callable, DistanceMetric]}

Estimator = TypeVar("Estimator", bound="Searching")


def takes_device(cls: type[Estimator]) -> type[Estimator]:
    """Add `device` to the arguments that a class inherits from scikit-learn, which reads them from the signature."""
    inherited = cls.__init__

    @wraps(inherited, assigned=())
    def __init__(self: Estimator, *args: Any, device: str = "cpu", **kwargs: Any) -> None:
        inherited(self, *args, **kwargs)
        self.device = device

    theirs, added = signature(inherited), Parameter("device", Parameter.KEYWORD_ONLY, default="cpu")
    vars(__init__)["__signature__"] = theirs.replace(parameters=[*theirs.parameters.values(), added])
    cls.__init__ = __init__  # type: ignore[assignment, method-assign]
    return cls


def can_add_rows(estimator: Any) -> bool:
    """Whether `partial_fit` exists: a new row would need a new column in every line of precomputed distances."""
    return bool(estimator.metric != "precomputed")


class Searching(BaseEstimator):
    """Owns the index. `algorithm` and `leaf_size` are checked, and then left to the planner."""

    # What scikit-learn reads from a neighbours object that it is handed in place of rows, with `_fit_X`.
    _fit_method: ClassVar = "brute"
    _tree: ClassVar = None

    device: str

    @property
    def _fit_X(self) -> Any:
        return self._index.data

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")

    def _training_rows(self, X: Any) -> Any:
        """Begin a fit. Until `_adopt` ends it, the estimator is unfitted rather than half new."""
        check_settings(self)
        if isinstance(X, BallTree | KDTree):
            X = np.asarray(X.data)
        elif isinstance(X, BaseEstimator):
            check_is_fitted(X)
            X = X._fit_X
        if self.__sklearn_is_fitted__():
            del self._index
        return checked_rows(self, X, reset=True)

    def _new_index(self, rows: Any, X: Any) -> Index:
        self.effective_metric_, self.effective_metric_params_ = effective_metric(self, X)
        params = {name: value for name, value in self.effective_metric_params_.items() if value is not None}
        p = params.pop("p") if self.effective_metric_ == "minkowski" else None
        metric = self.effective_metric_
        if callable(metric) and issparse(rows):
            metric = partial(on_sparse_rows, metric)
        try:
            return Index(rows, metric, p=p, metric_params=params or None, n_jobs=self.n_jobs, device=self.device)
        except ValueError as error:
            raise reworded(error, rows, self.metric) from None

    def _extended_index(self, rows: Any) -> Index:
        """A new index that shares the present one's rows, so that whoever else holds that one sees no change."""
        index = copy(self._index)
        self._call(index.add, rows)
        return index

    def _adopt(self, index: Index) -> None:
        self._index = index
        self.n_samples_fit_ = len(index)

    def _queries(self, X: Any) -> Any:
        """X checked against the fit. None stays None, and stands for the training rows, each left out."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        self._index.n_jobs = self.n_jobs
        return None if X is None else checked_rows(self, X, reset=False)

    def _count(self, queries: Any) -> int:
        return self.n_samples_fit_ if queries is None else queries.shape[0]

    def _call(self, method: Callable[..., Any], rows: Any, *arguments: Any) -> Any:
        """Call something that hands `rows` to the index."""
        try:
            return method(rows, *arguments)
        except ValueError as error:
            raise reworded(error, rows, self.metric) from None

    def _graph(self, mode: str, offsets: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> Any:
        if mode == "connectivity":
            distances.fill(1.0)
        if len(rows) <= MOST_ROWS:  # SciPy would pass over both to learn that they fit
            offsets, rows = offsets.astype(np.int32), rows.astype(np.int32)
        csr = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
        return csr((distances, rows, offsets), shape=(len(offsets) - 1, self.n_samples_fit_))


class NearestSearching(Searching):
    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The nearest training rows, in order of (distance, row number). Sample weights play no part.

        X is (queries, columns), or None for every training row's neighbours other than itself.
        Returns distances and row numbers, each (queries, n_neighbors), or the row numbers alone.
        """
        queries = self._queries(X)
        k = self._checked_k(self.n_neighbors if n_neighbors is None else n_neighbors, queries)
        self._require_rows(k, queries)
        distances, rows = self._call(self._index.search, queries, k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """`kneighbors` as a CSR matrix (queries, training rows) of ones, or of distances."""
        _check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        return self._graph(mode, np.arange(0, rows.size + 1, rows.shape[1]), distances.ravel(), rows.ravel())

    def _checked_k(self, k: Any, queries: Any) -> int:
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value; give an integer.")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}; ask for at least one neighbour.")
        if self.metric == "precomputed" and issparse(graph := self._fit_X if queries is None else queries):
            listed = np.diff(graph.indptr)
            if queries is None:
                row_of_entry = np.repeat(np.arange(len(listed)), listed)
                listed = np.bincount(row_of_entry[graph.indices != row_of_entry], minlength=len(listed))
            if listed.min() < k:
                raise ValueError(
                    f"{k} neighbors per samples are required, but some samples have only {listed.min()} in the "
                    "precomputed graph; lower n_neighbors, or build the graph with more."
                )
        return int(k)

    def _require_rows(self, k: int, queries: Any) -> None:
        if k > self.n_samples_fit_ - (queries is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {self._count(queries)}. "
                "Lower n_neighbors, or fit on more rows."
            )


class RadiusSearching(Searching):
    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The training rows at most `radius` away, always in order of (distance, row number).

        X is (queries, columns), or None for every training row's neighbours other than itself. `radius` is a number,
        or one for each query. Returns distances and row numbers, each an array (queries,) of arrays, or the latter.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        queries = self._queries(X)
        distances, rows = self._call(self._index.within, queries, self.radius if radius is None else radius)
        return (distances, rows) if return_distance else rows

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a CSR matrix (queries, training rows) of ones, or of distances."""
        _check_mode(mode)
        queries, radius = self._queries(X), self.radius if radius is None else radius
        return self._graph(mode, *self._call(self._index.within_flat, queries, radius))


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead')
