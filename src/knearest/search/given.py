"""Distances that the user supplies: a precomputed matrix or graph, or a Python function of two rows."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from knearest.compiled.calls import measurer_address
from knearest.compiled.memory import frozen
from knearest.compiled.threads import run_spans
from knearest.metrics.distances import Pointer
from knearest.search.collector import Ruler
from knearest.search.inputs import FLOAT64, canonical_csr, copy_checked, exact_dtype, is_sparse, stacked
from knearest.search.plain import Plain
from knearest.search.store import Batch, Found, Store

BATCH_VALUES = 2**19


def _look_up(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """The query is its line of distances, and a row is its own number."""
    return abs(query[int(row[0])])  # -0.0 would sort apart from 0.0


def _check_distances(matrix: Any) -> None:
    values = matrix.data if is_sparse(matrix) else matrix
    if values.size and not values.min() >= 0:
        cause = "NaN" if np.isnan(values.min()) else "Negative values in data"
        raise ValueError(f"{cause} passed as distances; a distance must be a number that is at least 0.")


def _copied(matrix: Any, name: str, first: int, dtype: np.dtype = FLOAT64, gaps: bool = True) -> Any:
    if is_sparse(matrix):
        return canonical_csr(matrix, name, first, keep_zeros=True)
    out = np.empty(matrix.shape, dtype)
    copy_checked(matrix, out, name, first, gaps, boolean=False, threads=1)
    return out


class Given(Store):
    may_be_infinite = True

    def __init__(self, data: Any) -> None:
        self.data = data if is_sparse(data) else frozen(data)

    @abstractmethod
    def lines_of(self, queries: Any, first: int) -> Any:
        """The distances from some queries to the rows."""

    def longest_line(self, queries: Any) -> int:
        return self.points

    def for_batches(self, queries: Any, k: int, quota: int, threads: int, work: Callable[[Batch], None]) -> None:
        engines = (Plain(np.arange(self.points, dtype=np.int32), 1),)

        def run(start: int, stop: int) -> None:
            lines, blank = self.lines_of(queries[start:stop], start), np.zeros(stop - start)
            _check_distances(lines)
            work(Batch(engines, np.arange(start, stop), lines, blank, blank, blank))

        run_spans(run, queries.shape[0], BATCH_VALUES // (self.longest_line(queries) + quota), threads)

    def collect(self, batch: Batch, k: int, quota: int, radii: np.ndarray | float) -> Found:
        if is_sparse(batch.queries):
            return _collect_stored(batch.queries, k, radii)
        numbers = np.arange(self.points, dtype=np.float64)
        ruler = Ruler(measurer_address(_look_up, FLOAT64), numbers.ctypes.data, numbers.itemsize, 1, 0)
        return self.run_engines(ruler, batch.queries, batch, k, quota, radii)


def _collect_stored(graph: Any, k: int, radii: np.ndarray | float) -> Found:
    """Only a stored entry is a neighbour. The lines are short, so they are simply sorted whole."""
    sizes = np.diff(graph.indptr)
    stored = np.arange(max(1, sizes.max())) < sizes[:, None]
    distances, rows = np.full(stored.shape, np.nan), np.zeros(stored.shape, np.int32)
    distances[stored], rows[stored] = graph.data, graph.indices
    order = np.argsort(distances, axis=1, kind="stable")
    distances, rows = np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)
    limits = np.fmin(radii, distances[:, k - 1] if k <= stored.shape[1] else np.full(len(sizes), np.inf))
    return Found((distances <= limits[:, None]).sum(axis=1), np.zeros(len(sizes), np.int64), limits, distances, rows)


class Precomputed(Given):
    """Each query is its distances to the rows; a sparse one lists only its candidates."""

    def __init__(self, matrix: Any) -> None:
        if (shape := matrix.shape)[0] != shape[1]:
            raise ValueError(f"Precomputed matrix must be square. Input is a {shape[0]}x{shape[1]} matrix.")
        super().__init__(_copied(matrix, "X", 0, exact_dtype(matrix.dtype), gaps=False))
        _check_distances(self.data)

    def longest_line(self, queries: Any) -> int:
        return np.diff(queries.indptr).max() if is_sparse(queries) else self.points

    def lines_of(self, queries: Any, first: int) -> Any:
        return _copied(queries, "Q", first, gaps=False)

    def extended(self, more: Any, threads: int) -> Store:
        raise ValueError("Rows cannot be added to precomputed distances; build anew from the larger matrix.")


class Called(Given):
    """Every pair is measured by the user's function."""

    def __init__(self, matrix: Any, function: Callable[..., float], parameters: dict[str, Any]) -> None:
        super().__init__(_copied(matrix, "X", 0))
        self.function, self.parameters = function, parameters

    def for_batches(self, queries: Any, k: int, quota: int, threads: int, work: Callable[[Batch], None]) -> None:
        super().for_batches(queries, k, quota, 1, work)  # the function holds the GIL, and may not expect threads

    def lines_of(self, queries: Any, first: int) -> np.ndarray:
        function = partial(self.function, **self.parameters) if self.parameters else self.function
        rows = list(self.data)
        lines = np.array([[function(query, row) for row in rows] for query in _copied(queries, "Q", first)], np.float64)
        return lines.reshape(queries.shape[0], len(rows))

    def extended(self, more: Any, threads: int) -> Store:
        return Called(stacked(self.data, _copied(more, "X", 0)), self.function, self.parameters)
