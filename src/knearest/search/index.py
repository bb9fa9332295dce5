"""`Index`: exact nearest-neighbour search."""

import copy
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knearest.compiled.threads import thread_count
from knearest.metrics.catalog import canonical_name, with_learned
from knearest.search.dense import Dense
from knearest.search.file import read_index, write_index
from knearest.search.given import Called, Precomputed
from knearest.search.inputs import as_matrix, check_k, check_radii, is_sparse
from knearest.search.neighborhoods import Consume, Mass, hand_over, visit_nearest, visit_within, weigh
from knearest.search.planner import gpu_package
from knearest.search.request import new_request
from knearest.search.results import nearest_rows, rows_within
from knearest.search.sparse import Sparse
from knearest.search.store import Options, Store
from knearest.storage.container import Contents, FilePath, checking


class Index:
    """Exact search among the rows of `X`.

    Distances are computed in float64 from the values given, and neighbours come in order of (distance, row).
    The index keeps its own copy of the rows, unless they are a read-only `np.memmap`.
    Any number of threads may search it at once, but only one may add to it.

    Args:
        X: (rows, columns) numbers: an array, a data frame or a SciPy sparse matrix.
        metric: one of scikit-learn's metric names, or a function of two rows.
        p: the power of the "minkowski" metric, 2 by default.
        metric_params: the metric's other parameters, such as `w`, `V` or `VI`.
        n_jobs: the number of threads. None uses every core that the process may use, up to OMP_NUM_THREADS.
        device: "cpu", or "cuda" to screen on a GPU (Euclidean and cosine only). The answers are the same.

    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.search([[3, 3]], k=2)[1]
    array([[1, 0]])
    """

    _unopened: tuple[Contents, Any, Any] | None = None  # a file whose rows have not been read yet

    def __init__(
        self,
        X: ArrayLike,
        metric: str | Callable[..., float] = "euclidean",
        *,
        p: float | None = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        parameters = copy.deepcopy(metric_params) if metric_params else {}
        if p is not None:
            parameters.setdefault("p", p)
        if metric == "pyfunc" and "func" in parameters:
            metric = parameters.pop("func")
        matrix = as_matrix(X, "X")
        if not callable(metric):
            metric = canonical_name(metric)
            parameters = with_learned(metric, matrix, parameters)
        self.n_jobs, self._options = n_jobs, Options(metric, parameters, device)
        # Nothing can change a read-only map through the caller's array, so it is as safe as a copy.
        mapped = isinstance(X, np.memmap) and X.mode == "r"
        self._store = _new_store(matrix, self._options, thread_count(n_jobs), copy=not mapped)

    @classmethod
    def from_contents(cls, contents: Contents) -> "Index":
        """The index in a file, for `knearest.load`. A mapped file is read, and checked, only at first use."""
        index = cls.__new__(cls)
        matrix, index._options = read_index(contents)
        index.n_jobs, index._unopened = None, (contents, as_matrix(matrix, "X"), threading.Lock())
        if contents.verified:
            index._open()
        return index

    @cached_property
    def _store(self) -> Store:
        return self._open()

    def _open(self) -> Store:
        if unopened := self._unopened:
            contents, matrix, lock = unopened
            with lock, checking(contents.path):
                if self._unopened:
                    contents.verify()
                    self._store = _new_store(matrix, self._options, thread_count(self.n_jobs), copy=False)
                    self._unopened = None
        return self._store

    @property
    def _shape(self) -> tuple[int, int]:
        return unopened[1].shape if (unopened := self._unopened) else self._store.data.shape

    def __getstate__(self) -> dict[str, Any]:
        return {"n_jobs": self.n_jobs, "_options": self._options, "_store": self._store}

    def save(self, path: FilePath) -> None:
        """Write the rows and the metric to one file, which `knearest.load` opens."""
        write_index(path, self._store.data, self._options)

    @property
    def metric(self) -> str | Callable[..., float]:
        return self._options.metric

    @property
    def metric_params(self) -> dict[str, Any]:
        return copy.deepcopy(self._options.parameters)

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} rows and {self.n_columns:,} columns, metric={self.metric!r}>"

    @property
    def n_columns(self) -> int:
        return self._shape[1]

    @property
    def data(self) -> Any:
        """The rows as stored, read-only."""
        return self._store.data

    def search(self, Q: ArrayLike | None = None, k: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest rows to each query, as `(distances, rows)`: two (queries, k) arrays, float64 and int64.

        With `Q=None`, every row is a query, and is left out of its own neighbours.
        """
        return nearest_rows(new_request(self._store, Q, self.n_jobs), check_k(k))

    def within(self, Q: ArrayLike | None, radius: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The rows no farther than `radius`, as `(distances, rows)`: each holds one array a query, nearest first.

        `radius` is one number, or one for each query. With `Q=None`, every row is a query, itself left out.
        """
        offsets, *flat = self.within_flat(Q, radius)
        spans = list(map(slice, offsets[:-1].tolist(), offsets[1:].tolist()))
        distances, rows = (np.fromiter(map(values.__getitem__, spans), object, len(spans)) for values in flat)
        return distances, rows

    def within_flat(self, Q: ArrayLike | None, radius: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`within`, as `(offsets, distances, rows)`: query i's neighbours lie at `offsets[i]:offsets[i + 1]`."""
        request = new_request(self._store, Q, self.n_jobs)
        return rows_within(request, check_radii(radius, request.queries.shape[0]))

    def add(self, X: ArrayLike) -> None:
        """Append rows, numbered after the present ones. If it fails, the index stays as it was."""
        more = as_matrix(X, "X", self.n_columns)
        if more.shape[0]:
            self._store = self._store.extended(more, thread_count(self.n_jobs))

    # The rest serves voting, which works on points: identical rows may be merged into one.

    @property
    def n_points(self) -> int:
        return self._store.points

    @property
    def point_of_row(self) -> np.ndarray | None:
        """Each row's point, or None if every row is its own. `add` may renumber them."""
        return None if self._store.twins is None else self._store.twins.point_of_row

    def weigh(self, sample_weight: np.ndarray | None) -> Mass:
        """The masses for `visit_nearest`, from checked weights. They hold until the next `add`."""
        return weigh(self._store.twins, sample_weight)

    def visit_nearest(self, Q: ArrayLike | None, k: int, consume: Consume, mass: Mass) -> None:
        """Call `consume`, on several threads, with batches that cover each query once.

        A query's line holds at least every point up to the distance at which the mass reaches k, ties included.
        With `Q=None` a row's own weight does not count, though its point is listed.
        """
        request = new_request(self._store, Q, self.n_jobs)
        visit_nearest(request, k, mass, partial(hand_over, request.store.twins, consume))

    def visit_within(self, Q: ArrayLike | None, radius: ArrayLike, consume: Consume) -> None:
        """As `visit_nearest`, for the points within a radius."""
        request = new_request(self._store, Q, self.n_jobs)
        radii = check_radii(radius, request.queries.shape[0])
        visit_within(request, radii, partial(hand_over, request.store.twins, consume))


def _new_store(matrix: Any, options: Options, threads: int, copy: bool) -> Store:
    if options.device != "cpu":
        gpu_package().check_request(options.device, options.metric, options.parameters, is_sparse(matrix))
    if callable(options.metric):
        return Called(matrix, options.metric, options.parameters)
    if options.metric == "precomputed":
        return Precomputed(matrix)
    if is_sparse(matrix):
        return Sparse.from_matrix(matrix, options, threads)
    return Dense.from_matrix(matrix, options, threads, copy)
