"""The engine for sparse rows: an inverted index, so that a query touches only the rows that share a column with it.

For L2, cost = |q|² + |x|² − 2 Σ qᵢxᵢ. For L1, cost = |q| + |x| − 2 Σ min(|qᵢ|, |xᵢ|) over the columns where the signs
agree. Either way it is two `sizes` less twice an `overlap`, which float32 gets right to within a few roundings a
term, relative to the sizes. So the sizes are shrunk by that much, and the result is a lower bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import fixed_kernel, step
from knearest.compiled.memory import load, pointer, scratch, store
from knearest.compiled.vector import (
    any_within,
    bits,
    bits_within,
    first_bits,
    fma,
    lowest_bit,
    magnitude,
    maximum,
    minimum,
    splat,
)
from knearest.metrics.geometry import Geometry, Space
from knearest.search import apart
from knearest.search.collector import Collector, accept, begin, finish, is_due, offer, settle, spend, trim
from knearest.search.engine import Engine, padded

LANES = 32
COMMON = 8  # a column that more than one row in this many has is stored in full, and scanned in vectors
WALK = 8  # a query with fewer postings than one in this many rows revisits them, and skips the scan
EDGE = 1e15  # values are clipped to this


class Postings(NamedTuple):
    squared: bool
    rows: np.ndarray  # the row number of each place
    sizes: np.ndarray  # for each place; infinite in the padding
    least_size: float
    rule: int  # this and the next are for `apart`
    exact_sizes: np.ndarray
    starts: np.ndarray  # for each column
    places: np.ndarray
    values: np.ndarray
    common: np.ndarray  # for each column, its line of `full`, or -1
    full: np.ndarray


class Queries(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    sizes: np.ndarray
    exact_sizes: np.ndarray


@step
def _add_postings(postings: Postings, queries: Queries, query: int, overlaps: Any) -> None:
    places, values = pointer(postings.places, 0), pointer(postings.values, 0)
    for term in range(queries.starts[query], queries.starts[query + 1]):
        column, value = queries.columns[term], queries.values[term]
        low, high = min(value, np.float32(0)), max(value, np.float32(0))
        for at in range(postings.starts[column], postings.starts[column + 1]):
            overlaps[places[at]] += value * values[at] if postings.squared else abs(min(max(values[at], low), high))


@step
def _offer(collector: Collector, query: int, cost: float, row: int) -> None:
    state = collector.states[query]
    offer(collector, state, 0, cost, row)
    if is_due(state):
        settle(collector, query, 0)


@step
def _walk(postings: Postings, queries: Queries, collector: Collector, query: int, overlaps: Any) -> None:
    """Offer the rows whose overlap is not zero, and clear it."""
    state, size = collector.states[query], queries.sizes[query]
    for term in range(queries.starts[query], queries.starts[query + 1]):
        column = queries.columns[term]
        for place in postings.places[postings.starts[column] : postings.starts[column + 1]]:
            overlap, overlaps[place] = overlaps[place], 0
            cost = size + pointer(postings.sizes, place)[0] - 2 * overlap
            if (cost <= state.bound) & (overlap != 0):
                _offer(collector, query, cost, postings.rows[place])


@step
def _scan(
    postings: Postings, queries: Queries, collector: Collector, query: int, overlaps: Any, terms: Any, common: int
) -> None:
    """Add the `common` columns listed in `terms`, offer every row, and clear the overlaps."""
    state, size, length = collector.states[query], queries.sizes[query], len(postings.sizes)
    costs, zeros = scratch(np.float32, LANES), splat(np.float32(0), LANES)
    for first in range(0, length, LANES):
        sums = load(overlaps, first, LANES)
        store(overlaps, first, zeros)
        for term in terms[:common]:
            value, values = (
                queries.values[term],
                load(postings.full, postings.common[queries.columns[term]] * length + first, LANES),
            )
            if postings.squared:
                sums = fma(values, value, sums)
            else:
                sums += magnitude(minimum(maximum(values, min(value, 0)), max(value, 0)))
        lower = fma(sums, -2.0, load(postings.sizes, first, LANES))
        if not any_within(lower, state.bound - size):
            continue
        store(costs, 0, lower)
        hits = bits_within(lower, state.bound - size) & first_bits(len(postings.rows) - first)
        while hits:
            at = lowest_bit(hits)
            hits &= hits - 1
            _offer(collector, query, size + costs[at], postings.rows[first + at])


@step
def _mark_touched(postings: Postings, queries: Queries, collector: Collector, query: int, overlaps: Any) -> None:
    """Leave an overlap of zero only where no column is shared. Offers the rows that `_walk` passed over."""
    _add_postings(postings, queries, query, overlaps)
    for term in range(queries.starts[query], queries.starts[query + 1]):
        column = queries.columns[term]
        for place in postings.places[postings.starts[column] : postings.starts[column + 1]]:
            if overlaps[place] == 0:
                overlaps[place] = 1
                _offer(collector, query, queries.sizes[query] + postings.sizes[place], postings.rows[place])


@step
def _take_apart(postings: Postings, queries: Queries, collector: Collector, query: int, overlaps: Any) -> None:
    """Take the rows whose overlap is zero, at the distances that their sizes give, and clear the overlaps."""
    state, size, exact = collector.states[query], queries.sizes[query], queries.exact_sizes[query]
    # Rows come in order. If ties have no room, each k rows taken rule out all later ones that are no nearer.
    ceiling, farthest, taken = np.inf, 0.0, 0
    spend(collector, 16 * len(postings.rows))
    for first in range(0, len(postings.sizes), LANES):
        hits = bits(load(overlaps, first, LANES) == 0.0) & first_bits(len(postings.rows) - first)
        hits &= bits_within(load(postings.sizes, first, LANES), state.bound - size)
        store(overlaps, first, splat(np.float32(0), LANES))
        while hits:
            place, hits = first + lowest_bit(hits), hits & hits - 1
            distance = apart.distance_apart(postings.rule, exact + pointer(postings.exact_sizes, place)[0])
            if math.isnan(distance):
                _offer(collector, query, size + postings.sizes[place], postings.rows[place])
            elif distance < ceiling and distance <= state.limit:
                accept(collector, query, state, distance, pointer(postings.rows, place)[0])
                farthest, taken = max(farthest, distance), taken + 1
                if taken == collector.k == collector.quota:
                    ceiling, farthest, taken = farthest, 0.0, 0


@fixed_kernel
def _search(postings: Postings, queries: Queries, collector: Collector, work: np.ndarray, terms: np.ndarray) -> None:
    overlaps = pointer(work, 0)
    for query in range(len(queries.sizes)):
        state, touched, common = begin(collector, query), 0, 0
        for term in range(queries.starts[query], queries.starts[query + 1]):
            column = queries.columns[term]
            touched += postings.starts[column + 1] - postings.starts[column]
            terms[common] = term
            common += postings.common[column] >= 0
        _add_postings(postings, queries, query, overlaps)
        if common or touched * WALK >= len(postings.rows):
            _scan(postings, queries, collector, query, overlaps, terms, common)
        else:
            _walk(postings, queries, collector, query, overlaps)
            finish(collector, query, 0)
            if queries.sizes[query] + postings.least_size > state.bound:
                continue
            _mark_touched(postings, queries, collector, query, overlaps)
            _take_apart(postings, queries, collector, query, overlaps)
            trim(collector, query, state, False)
        finish(collector, query, 0)


class Inverted(Engine):
    best_batch, most_slots = 512, 1

    def __init__(self, data: Any, rows: np.ndarray, geometry: Geometry, rule: int) -> None:
        """For the given `rows` of a CSR matrix. Under cosine they are scaled to length 1."""
        self.geometry, self.rule = geometry, rule
        chosen = data if len(rows) == data.shape[0] else data[rows]
        self.longest = np.diff(chosen.indptr).max()
        values, sizes = self._coordinates(chosen)
        by_column = type(chosen)((values, chosen.indices, chosen.indptr), chosen.shape).tocsc()
        counts, length = np.diff(by_column.indptr), padded(len(rows), LANES)
        is_common = counts * COMMON > len(rows)
        full = np.zeros((np.count_nonzero(is_common), length), np.float32)
        if len(full):
            full[:, : len(rows)] = by_column[:, np.flatnonzero(is_common)].T.toarray()
        rare = np.repeat(~is_common, counts)
        self.postings = Postings(
            geometry.space == Space.L2,
            rows,
            np.r_[sizes, np.full(length - len(rows), np.inf)].astype(np.float32),
            float(np.float32(sizes.min())),
            rule,
            apart.sizes_of(rule, chosen.indptr, chosen.data),
            np.r_[0, np.cumsum(counts * ~is_common, dtype=np.int64)],
            by_column.indices[rare].astype(np.int32, copy=False),
            by_column.data[rare],
            np.where(is_common, np.cumsum(is_common) - 1, -1).astype(np.int32),
            full,
        )
        self.work_a_query = 32 * int(len(rows) + (counts.astype(float) ** 2).sum() // len(rows))

    def _coordinates(self, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
        """The float32 values, and the shrunken size of each row."""
        offsets, values = matrix.indptr, matrix.data
        if self.rule == apart.RIGHT_ANGLE:
            lengths = offsets[1:] - offsets[:-1]
            filled = lengths > 0
            values = values / np.maximum.reduceat(np.abs(values), offsets[:-1][filled]).repeat(lengths[filled])
            values /= np.sqrt(apart.sizes_of(apart.SQUARES, offsets, values)).repeat(lengths)
            sizes = np.ones(len(lengths))  # an empty row is at distance 1, like a unit vector at right angles to all
        else:
            values = values.clip(-EDGE, EDGE)
            sizes = apart.sizes_of(self.rule, offsets, values)
        return values.astype(np.float32), sizes * (1 - (self.longest + 16) * 2.0**-22) - 1e-30

    def collect(self, collector: Collector, points: Any, homes: np.ndarray) -> None:
        values, sizes = self._coordinates(points)
        postings, exact_sizes = self.postings, apart.sizes_of(self.rule, points.indptr, points.data)
        queries = Queries(points.indptr.astype(np.int64), points.indices.astype(np.int64), values, sizes, exact_sizes)
        work, terms = np.zeros(len(postings.sizes), np.float32), np.empty(len(values) + 1, np.int64)
        _search(postings, queries, collector, work, terms)
