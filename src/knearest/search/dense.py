"""Dense rows, kept as they were given."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from knearest.compiled.calls import measurer_address
from knearest.compiled.memory import aligned_empty, frozen
from knearest.metrics.catalog import BOOLEAN, WITH_GAPS, Metric, fit_metric
from knearest.search.batching import chunk_starts, run_chunk
from knearest.search.collector import Ruler
from knearest.search.engine import Engine
from knearest.search.inputs import UINT8, check_row_count, check_values, copy_checked, exact_dtype, is_sparse
from knearest.search.plain import Plain
from knearest.search.plan import LEAST_QUERIES, Plan
from knearest.search.planner import waits_for_queries
from knearest.search.store import Batch, Found, Options, Store
from knearest.search.twins import Twins, find_twins

# `add` leaves room for an eighth more rows, and looks for twins again after a quarter more. Both keep the cost of
# many small additions linear.
SPARE_SHARE, TWINS_SHARE = 8, 4


class Shelf:
    """An array with spare lines at its end, shared by a store and the stores that extend it."""

    def __init__(self, array: np.ndarray, filled: int) -> None:
        self.array, self.filled = array, filled


class Dense(Store):
    metric: Metric
    fitted_to: int  # the number of rows that the metric's geometry was fitted to

    def __init__(self, data: np.ndarray, options: Options, twins: Twins | None, earlier: "Dense | None" = None) -> None:
        """Takes over checked rows, which may extend an `earlier` store's. The first search builds any missing plan."""
        self.data, self.options, self.twins = frozen(np.asarray(data)), options, twins
        self.metric = earlier.metric if earlier else fit_metric(options.metric, self.data, options.parameters)
        self.may_be_infinite, self.fitted_to = self.metric.may_be_infinite, earlier.fitted_to if earlier else len(data)
        self.shelf, self.merged_at = Shelf(data, len(data)), len(data)
        self.plan: Plan | None = None  # it may cover only the earlier rows
        self.ruler: Ruler | None = None
        self.locks: dict[int, threading.Lock] = {}

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, options: Options, threads: int, copy: bool) -> "Dense":
        check_row_count(len(matrix))
        dtype = _stored_dtype(matrix, options.metric)
        kept = not copy and _is_ready(matrix, dtype, options.metric)
        data = matrix if kept else aligned_empty(matrix.size, dtype).reshape(matrix.shape)
        _fill(matrix, data, options.metric, "X", 0, threads)
        store = cls(data, options, find_twins(data, threads))
        if not waits_for_queries(store.data, store.metric.geometry, options.device):
            store.build(0, threads)
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        """Engines are laid out for one processor, so they are not pickled."""
        return Dense, (self.data, self.options, self.twins)

    def build(self, queries: float, threads: int) -> Plan:
        geometry = self.metric.geometry
        if self.fitted_to != len(self.data):  # a geometry's promises are about particular rows
            geometry = fit_metric(self.options.metric, self.data, self.options.parameters).geometry
        rows = None if self.twins is None else self.twins.first_rows()
        self.plan = plan = Plan(self.data, rows, geometry, self.options.device, queries, threads, self.plan)
        return plan

    @property
    def is_built(self) -> bool:
        return (
            (plan := self.plan) is not None and len(plan.data) == len(self.data) and not plan.is_outgrown(LEAST_QUERIES)
        )

    def _rebuilt(self, stale: Plan | None, queries: float, threads: int) -> Plan:
        """Of several searches that find the plan missing or stale, one builds it and the others wait."""
        with self.locks.setdefault(os.getpid(), threading.Lock()):  # a forked child must not inherit a held lock
            return self.build(queries, threads) if self.plan is None or self.plan is stale else self.plan

    def extended(self, more: Any, threads: int) -> "Dense":
        more, name = more.toarray() if is_sparse(more) else more, self.options.metric
        old, new = len(self.data), len(self.data) + len(more)
        check_row_count(new)
        shelf, dtype = self.shelf, np.promote_types(self.data.dtype, _stored_dtype(more, name))
        if shelf.filled != old or len(shelf.array) < new or shelf.array.dtype != dtype:
            shelf = Shelf(np.empty((max(new, old + old // SPARE_SHARE), more.shape[1]), dtype), old)
            shelf.array[:old] = self.data
        _fill(more, shelf.array[old:new], name, "X", 0, threads)
        if new > self.merged_at + self.merged_at // TWINS_SHARE:
            store = Dense(shelf.array[:new], self.options, find_twins(shelf.array[:new], threads), self)
        else:
            store = Dense(shelf.array[:new], self.options, self.twins and self.twins.extended(len(more)), self)
            store.merged_at, store.plan = self.merged_at, self.plan if shelf is self.shelf else None
        store.shelf, shelf.filled = shelf, new
        return store

    def _engines_for(self, count: int, threads: int) -> tuple[Engine, ...]:
        """The plan's engine, and another for any rows added since it was made."""
        if (plan := self.plan) is None:
            return (self._rebuilt(None, count, threads).engine,)
        plan.count_search(count, len(self.data) - len(plan.data))
        if plan.is_outgrown():
            plan.most_queries = max(plan.most_queries, 2 * plan.queries)  # if this fails, the old engine serves on
            return (self._rebuilt(plan, plan.queries, threads).engine,)
        if len(plan.data) == len(self.data):
            return (plan.engine,)
        return plan.engine, Plain(np.arange(len(plan.data), len(self.data)), self.data.shape[1])

    def for_batches(self, queries: Any, k: int, quota: int, threads: int, work: Callable[[Batch], None]) -> None:
        engines = self._engines_for(queries.shape[0], threads)
        starts = chunk_starts(queries.shape[0], max(queries.shape[1], engines[0].width))
        for first in starts:
            run_chunk(
                engines,
                self._checked(queries[first : first + starts.step], first, threads),
                first,
                k,
                quota,
                threads,
                work,
            )

    def _checked(self, chunk: Any, first: int, threads: int) -> np.ndarray:
        chunk, name = chunk if type(chunk) is np.ndarray else chunk.toarray(), self.options.metric
        dtype = UINT8 if name in BOOLEAN else exact_dtype(chunk.dtype)
        if _is_ready(chunk, dtype, name):
            check_values(chunk, "Q", first, name in WITH_GAPS)
            return chunk
        out = np.empty(chunk.shape, dtype)
        _fill(chunk, out, name, "Q", first, threads)
        return out

    def collect(self, batch: Batch, k: int, quota: int, radii: np.ndarray | float) -> Found:
        if self.ruler is None:
            data, columns = self.data, self.data.shape[1]
            measurer = measurer_address(self.metric.distance, data.dtype)
            self.ruler = Ruler(
                measurer, data.ctypes.data, columns * data.itemsize, columns, self.metric.parameters.ctypes.data
            )
        return self.run_engines(self.ruler, batch.queries, batch, k, quota, radii)


def _fill(matrix: np.ndarray, out: np.ndarray, metric: str, name: str, first_row: int, threads: int) -> None:
    copy_checked(matrix, out, name, first_row, metric in WITH_GAPS, metric in BOOLEAN, threads)


def _is_ready(matrix: np.ndarray, dtype: np.dtype, metric: str) -> bool:
    return matrix.dtype == dtype and matrix.flags.c_contiguous and matrix.flags.aligned and metric not in BOOLEAN


def _stored_dtype(matrix: np.ndarray, metric: str) -> np.dtype:
    if metric in BOOLEAN or (metric == "hamming" and matrix.dtype != UINT8 and _is_binary(matrix)):
        return UINT8
    return exact_dtype(matrix.dtype)


def _is_binary(matrix: np.ndarray) -> bool:
    blocks = np.array_split(matrix, 1 + matrix.size // 2**18)
    return matrix.dtype == bool or all(((block == 0) | (block == 1)).all() for block in blocks)
