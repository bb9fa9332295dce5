"""Dense rows: keeps them as given, and feeds queries to the engine that the planner chose."""

from collections.abc import Callable
from typing import Any

import numpy as np

from knearest.compiled.calls import measurer_address
from knearest.compiled.memory import frozen
from knearest.metrics.catalog import BOOLEAN, WITH_GAPS, fit_metric
from knearest.search import planner
from knearest.search.collector import Ruler
from knearest.search.coordinates import coordinates_of, scattered, slack_of, widened
from knearest.search.engine import Engine
from knearest.search.inputs import UINT8, check_row_count, copy_checked, exact_dtype, is_sparse
from knearest.search.partition import find_leaves, sort_by_leaf
from knearest.search.plain import Plain
from knearest.search.planner import Plan
from knearest.search.store import Batch, Found, Store, run_batches
from knearest.search.twins import Twins, find_twins

CHUNK_BYTES, CHUNK_QUERIES = 2**25, 2**19  # queries that are checked, embedded and sorted together
GROWTH = 8  # `add` leaves room for an eighth more rows, so that many small additions take linear time


class Shelf:
    """An array with spare lines at its end, shared by a store and the stores that extend it."""

    def __init__(self, array: np.ndarray, filled: int) -> None:
        self.array, self.filled = array, filled


class Dense(Store):
    def __init__(self, data: np.ndarray, name: str, parameters: dict[str, Any], twins: Twins | None) -> None:
        """Takes over checked rows. The engine is built by `build`, or else by the first search."""
        self.data, self.name, self.parameters, self.twins = frozen(data), name, parameters, twins
        self.metric = fit_metric(name, data, parameters)
        self.may_be_infinite = self.metric.may_be_infinite
        self.shelf = Shelf(data, len(data))
        self.merged_at = len(data)  # the number of rows when twins were last looked for
        self.plan: Plan | None = None  # it may cover only the earlier rows

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, name: str, parameters: dict[str, Any], threads: int) -> "Dense":
        check_row_count(len(matrix))
        data = np.empty(matrix.shape, _stored_dtype(matrix, name))
        copy_checked(matrix, data, "X", 0, name in WITH_GAPS, name in BOOLEAN, threads)
        store = cls(data, name, parameters, find_twins(data, threads))
        store.build(threads)
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        """Engines are laid out for one processor, so they are not pickled."""
        return Dense, (self.data, self.name, self.parameters, self.twins)

    def build(self, threads: int) -> Plan:
        rows = None if self.twins is None else self.twins.first_rows()
        # Fitted anew, since the geometry's promises are about these very rows.
        self.plan = plan = Plan(self.data, rows, fit_metric(self.name, self.data, self.parameters).geometry, threads)
        return plan

    def extended(self, more: Any, threads: int) -> "Dense":
        more = more.toarray() if is_sparse(more) else more
        old, new = len(self.data), len(self.data) + len(more)
        check_row_count(new)
        shelf, dtype = self.shelf, np.promote_types(self.data.dtype, _stored_dtype(more, self.name))
        if shelf.filled != old or len(shelf.array) < new or shelf.array.dtype != dtype:
            shelf = Shelf(np.empty((max(new, old + old // GROWTH), more.shape[1]), dtype), old)
            shelf.array[:old] = self.data
        copy_checked(more, shelf.array[old:new], "X", 0, self.name in WITH_GAPS, self.name in BOOLEAN, threads)
        store = object.__new__(Dense)
        vars(store).update(vars(self), data=frozen(shelf.array[:new]), shelf=shelf)
        if new > self.merged_at + self.merged_at // 4:
            store.twins, store.merged_at, store.plan = find_twins(store.data, threads), new, None
        elif self.twins is not None:
            store.twins = self.twins.extended(len(more))
        if shelf is not self.shelf:
            store.plan = None  # it would keep the old rows in memory
        shelf.filled = new
        return store

    def _plan_for(self, queries: int, threads: int) -> tuple[Plan, tuple[Engine, ...]]:
        """The plan, and an engine for any rows added since. Rebuilds once measuring those has cost as much."""
        plan = self.plan or self.build(threads)
        if len(plan.data) == len(self.data):
            return plan, ()
        tail = Plain(np.arange(len(plan.data), len(self.data), dtype=np.int32), self.data.shape[1])
        if plan.is_outgrown(queries * tail.work_a_query):
            return self.build(threads), ()
        return plan, (tail,)

    def _kth_distances(self, engine: Engine, k: int, queries: np.ndarray) -> np.ndarray:
        limits = np.empty(len(queries))
        self._run_chunk(
            (engine,),
            queries,
            0,
            k,
            k,
            1,
            lambda batch: limits.put(batch.numbers, self.collect(batch, k, k, np.inf).limits),
        )
        return limits

    def for_batches(self, queries: Any, k: int, width: int, threads: int, work: Callable[[Batch], None]) -> None:
        plan, tail = self._plan_for(queries.shape[0], threads)
        engines = (plan.engine, *tail)
        if k <= width and plan.may_rotate(queries.shape[0]):
            try:
                probes = self._checked(queries[scattered(queries.shape[0], planner.PROBES)], 0, threads)
                limits = self._kth_distances(plan.engine, k, probes)
                engines = (plan.engine_for(probes, limits, queries.shape[0], threads), *engines[1:])
            except ValueError:
                pass  # a bad query; the search below meets it again, and names the right row
        size = (
            max(threads * 96, min(CHUNK_QUERIES, CHUNK_BYTES // (8 * queries.shape[1])))
            if queries.shape[1] < 2**14
            else max(1, CHUNK_BYTES // (8 * queries.shape[1]))
        )
        count = queries.shape[0]
        size = -(-count // -(-count // size))
        for first in range(0, count, size):
            self._run_chunk(
                engines, self._checked(queries[first : first + size], first, threads), first, k, width, threads, work
            )

    def _checked(self, chunk: Any, first: int, threads: int) -> np.ndarray:
        chunk, boolean = chunk.toarray() if is_sparse(chunk) else chunk, self.name in BOOLEAN
        dtype = UINT8 if boolean else exact_dtype(chunk.dtype)
        ready = not boolean and chunk.dtype == dtype and chunk.flags.c_contiguous and chunk.flags.aligned
        out = chunk if ready else np.empty(chunk.shape, dtype)
        copy_checked(chunk, out, "Q", first, self.name in WITH_GAPS, boolean, threads)
        return out

    def _run_chunk(
        self,
        engines: tuple[Engine, ...],
        chunk: np.ndarray,
        first: int,
        k: int,
        width: int,
        threads: int,
        work: Callable[[Batch], None],
    ) -> None:
        engine, count = engines[0], len(chunk)
        points = coordinates_of(chunk, engine.geometry, threads)
        homes, order = np.zeros(count, np.int32), np.arange(count, dtype=np.int32)
        if engine.splits is not None:
            homes = find_leaves(engine.splits, lambda start, stop: points[start:stop], *points.shape, threads)
            order = sort_by_leaf(engine.splits, homes)[1] if count > 16 else order

        def run(start: int, stop: int) -> None:
            chosen = order[start:stop]
            lines = widened(chunk, chosen, max(engine.width, chunk.shape[1]) if points is chunk else chunk.shape[1])
            placed = lines if points is chunk else widened(points, chosen, engine.width)
            slack = (
                np.zeros(len(chosen))
                if points is chunk
                else slack_of(placed, chunk.take(chosen, axis=0), engine.geometry)
            )
            work(Batch(engines, np.add(chosen, first, dtype=np.int64), lines, placed, homes.take(chosen), slack))

        run_batches(engines, count, k, width, threads, run)

    def collect(self, batch: Batch, k: int, width: int, radii: np.ndarray | float) -> Found:
        data = self.data
        ruler = Ruler(
            measurer_address(self.metric.distance, data.dtype),
            data.ctypes.data,
            data.shape[1] * data.itemsize,
            data.shape[1],
            self.metric.parameters.ctypes.data,
        )
        return self.run_engines(ruler, batch.queries, batch, k, width, radii)


def _stored_dtype(matrix: np.ndarray, name: str) -> np.dtype:
    if name in BOOLEAN or (name == "hamming" and matrix.dtype != UINT8 and _is_binary(matrix)):
        return UINT8
    return exact_dtype(matrix.dtype)


def _is_binary(matrix: np.ndarray) -> bool:
    blocks = np.array_split(matrix, 1 + matrix.size // 2**18)
    return matrix.dtype == bool or all(((block == 0) | (block == 1)).all() for block in blocks)
