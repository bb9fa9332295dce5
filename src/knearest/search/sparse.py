"""Sparse rows, which are never made dense.

To confirm a pair, the columns that either has are laid side by side, and the metric's one definition runs on those.
That suits every metric to which a column of two zeros means nothing. Pairs that share no column have a shorter way,
in `apart`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from knearest.compiled.calls import call_measurer, measurer_address
from knearest.compiled.memory import pointer, reinterpret, scratch, top_of
from knearest.metrics.catalog import BOOLEAN, IGNORE_ZEROS, fit_metric
from knearest.metrics.distances import Pointer
from knearest.search import apart, planner
from knearest.search.collector import Ruler
from knearest.search.engine import Engine
from knearest.search.inputs import FLOAT64, canonical_csr, check_row_count, stacked
from knearest.search.store import Batch, Found, Options, Store, run_batches
from knearest.search.twins import Twins, find_twins

# The 64-bit words of the line that stands for a query. All but the last two are addresses.
DISTANCE, ROW_COLUMNS, ROW_VALUES, QUERY_SIDE, ROW_SIDE, COLUMNS, VALUES, LENGTH, RULE = range(9)


def _merged_distance(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """`row` points into the rows' offsets, and `query` at the words above."""
    words = reinterpret(query, np.int64)
    row_columns, row_values = reinterpret(words[ROW_COLUMNS], np.int32), reinterpret(words[ROW_VALUES], np.float64)
    own_columns, own_values = reinterpret(words[COLUMNS], np.int32), reinterpret(words[VALUES], np.float64)
    query_side, row_side = reinterpret(words[QUERY_SIDE], np.float64), reinterpret(words[ROW_SIDE], np.float64)
    own, length, other, stop, count = 0, words[LENGTH], row[0], row[1], 0
    query_side[0] = row_side[0] = 0.0
    while own < length and other < stop:
        # No branch could be predicted here. A value whose column is not yet due goes one place on, to be overwritten.
        own_waits, other_waits = own_columns[own] > row_columns[other], row_columns[other] > own_columns[own]
        query_side[count] = row_side[count] = 0.0
        query_side[count + own_waits], row_side[count + other_waits] = own_values[own], row_values[other]
        own, other, count = own + 1 - own_waits, other + 1 - other_waits, count + 1
    for at in range(length - own):
        query_side[count + at], row_side[count + at] = own_values[own + at], 0.0
    for at in range(stop - other):
        query_side[count + at], row_side[count + at] = 0.0, row_values[other + at]
    count += length - own + stop - other
    first_row, distance, rule = scratch(np.int64, 1), scratch(np.float64, 1), words[RULE]
    if rule != apart.NO_RULE and count == length + stop - row[0]:
        row_size = apart.size_of(rule, pointer(row_values, row[0]), stop - row[0])
        known = apart.distance_apart(rule, apart.size_of(rule, own_values, length) + row_size)
        if not math.isnan(known):
            return known
    first_row[0] = 0
    call_measurer(words[DISTANCE], query_side, words[ROW_SIDE], 0, max(count, 1), parameters, first_row, 1, distance)
    return distance[0]


def _checked(matrix: Any, metric: str, name: str, first_row: int) -> Any:
    rows = canonical_csr(matrix, name, first_row)
    if metric in BOOLEAN:
        rows.data[:] = 1
    return rows


class Sparse(Store):
    def __init__(self, data: Any, options: Options, twins: Twins | None) -> None:
        """Takes over checked rows. The engine is built by `build`, or else by the first search."""
        check_row_count(max(data.shape))
        self.data, self.options, self.name, self.twins = data, options, options.metric, twins
        self.metric = fit_metric(self.name, np.broadcast_to(1.0, (1, data.shape[1])), options.parameters)
        self.may_be_infinite = self.metric.may_be_infinite
        self.rule = apart.RULES.get(self.metric.distance, apart.NO_RULE)
        self.offsets, self.columns = data.indptr.astype(np.int64), data.indices.astype(np.int32, copy=False)
        self.longest = int(np.diff(self.offsets).max())
        self.engine: Engine | None = None
        data.data.setflags(write=False)

    @classmethod
    def from_matrix(cls, matrix: Any, options: Options, threads: int) -> "Sparse":
        name, parameters, _ = options
        if name not in IGNORE_ZEROS or parameters.get("w") is not None:
            raise ValueError(
                f"Metric {name!r} not valid for sparse input{' with weights' * (name in IGNORE_ZEROS)}. "
                f"Pass a dense array, or use one of: {', '.join(sorted(IGNORE_ZEROS))}."
            )
        data = _checked(matrix, name, "X", 0)
        store = cls(data, options, find_twins(data, threads))
        store.build()
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return Sparse, (self.data, self.options, self.twins)

    def build(self) -> Engine:
        rows = np.arange(self.points, dtype=np.int32) if self.twins is None else self.twins.first_rows()
        self.engine = planner.choose_sparse_engine(self.data, rows, self.metric.geometry, self.rule)
        return self.engine

    def extended(self, more: Any, threads: int) -> "Sparse":
        data = stacked(self.data, _checked(more, self.name, "X", 0))
        return Sparse(data, self.options, find_twins(data, threads))

    def for_batches(self, queries: Any, k: int, quota: int, threads: int, work: Callable[[Batch], None]) -> None:
        engines = (self.engine or self.build(),)

        def run(start: int, stop: int) -> None:
            span = queries if stop - start == queries.shape[0] else queries[start:stop]  # SciPy is slow to slice
            some, blank = _checked(span, self.name, "Q", start), np.zeros(stop - start)
            work(Batch(engines, np.arange(start, stop), some, some, blank, blank))

        run_batches(engines, queries.shape[0], k, quota, threads, run)

    def collect(self, batch: Batch, k: int, quota: int, radii: np.ndarray | float) -> Found:
        queries = batch.queries
        offsets, columns = queries.indptr.astype(np.int64), queries.indices.astype(np.int32, copy=False)
        starts, lengths = offsets[:-1], offsets[1:] - offsets[:-1]
        sides = np.empty((2, top_of(lengths) + self.longest + 1))
        lines = np.empty((len(starts), RULE + 1), np.int64)
        lines[:, DISTANCE], lines[:, RULE] = measurer_address(self.metric.distance, FLOAT64), self.rule
        lines[:, ROW_COLUMNS:COLUMNS] = [array.ctypes.data for array in (self.columns, self.data.data, *sides)]
        lines[:, COLUMNS] = columns.ctypes.data + starts * columns.itemsize
        lines[:, VALUES], lines[:, LENGTH] = queries.data.ctypes.data + starts * queries.data.itemsize, lengths
        ruler = Ruler(
            measurer_address(_merged_distance, self.offsets.dtype),
            self.offsets.ctypes.data,
            self.offsets.itemsize,
            self.data.shape[1],
            self.metric.parameters.ctypes.data,
        )
        return self.run_engines(ruler, lines.view(np.float64), batch, k, quota, radii)
