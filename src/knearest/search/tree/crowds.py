"""Searches the tree for a crowd of queries that share a leaf, in up to four columns.

Alone, such a query spends its time on mispredicted branches. So the leaf's own rows give each query a first bound,
one walk gathers every row in the box around all those balls, and each query then scans that list straight through.
A crowd whose surroundings do not fit is left for `climb`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import kernel, step
from knearest.compiled.memory import load, pointer, prefetch, reinterpret, scratch, store
from knearest.compiled.vector import (
    bits,
    bits_within,
    convert,
    first_bits,
    fma,
    largest,
    lowest_bit,
    maximum,
    minimum,
    splat,
)
from knearest.metrics.geometry import Space
from knearest.search.collector import BURST, Collector, begin, candidate, candidates_of, finish, most_pending, state_of
from knearest.search.partition import MAX_DEPTH, add_gaps
from knearest.search.tree.leaves import (
    BOX_LANES,
    LANES,
    Leaves,
    Margins,
    cut_for,
    kth_least,
    lower_bound,
    margins_of,
    upper_line,
)

FEWEST_QUERIES, MOST_QUERIES = 8, 64
FEWEST_IN_BATCH = 1024  # smaller jobs do not wait for another kernel to compile
MOST_K = 26  # beyond it, the least cost in each of LANES lanes gives a poor bound
UNSERVED = -1
MOST_ROWS = 1024
STRIDE = MOST_ROWS + BURST
LIST, STACK = BOX_LANES * STRIDE, MAX_DEPTH + 2
LANES_BY_COLUMNS, TWO_CORNERS = BOX_LANES * LANES, 2 * BOX_LANES
# In steps of the crowd's leaf. Within EXTENT of its corner, float32 rounds a query and a row by under 0.5 together.
EXTENT, COARSEST = 2.0**20, 1e4


class Surroundings(NamedTuple):
    """Rows by column, in steps from the corner of the crowd's leaf."""

    home: int
    columns: Any
    rows: Any


def may_serve(leaves: Leaves, collector: Collector, homes: np.ndarray) -> bool:
    """Whether enough of a sorted batch shares leaves."""
    if len(homes) < FEWEST_IN_BATCH or leaves.columns > BOX_LANES or not leaves.faithful or collector.k > MOST_K:
        return False
    return bool(np.count_nonzero(homes[FEWEST_QUERIES:] == homes[:-FEWEST_QUERIES]) > len(homes) // 8)


@step
def _in_steps(leaves: Leaves, home: int, values: Any) -> Any:
    return (values - load(leaves.boxes, 2 * home * BOX_LANES, BOX_LANES)) * leaves.steps[home, 1]


@step
def _gather_leaf(leaves: Leaves, node: int, around: Surroundings, count: int, region: Any) -> int:
    """Append the rows of a leaf that may lie in `region`, a low and a high corner. Returns the new count, or -1."""
    start, columns = np.int64(leaves.cells.starts[node]), leaves.columns
    size, ratio = (
        leaves.cells.starts[node + 1] - start,
        np.float32(leaves.steps[node, 0] * leaves.steps[around.home, 1]),
    )
    corner, decoded = scratch(np.float32, BOX_LANES), scratch(np.float32, LANES_BY_COLUMNS)
    store(
        corner,
        0,
        convert(_in_steps(leaves, around.home, load(leaves.boxes, 2 * node * BOX_LANES, BOX_LANES)), np.float32),
    )
    for first in range(0, size, LANES):
        outside = splat(np.float32(0), LANES)
        for axis in range(columns):
            values = fma(
                convert(load(leaves.codes, start * columns + axis * size + first, LANES), np.float32),
                ratio,
                corner[axis],
            )
            outside = maximum(outside, maximum(region[axis] - values, values - region[BOX_LANES + axis]))
            store(decoded, axis * LANES, values)
        inside = bits_within(outside, _moved(ratio)) & first_bits(size - first)
        if count + LANES > MOST_ROWS:
            return -1
        while inside:
            at = lowest_bit(inside)
            for axis in range(BOX_LANES):
                around.columns[axis * STRIDE + count] = decoded[axis * LANES + at]
            around.rows[count] = pointer(leaves.cells.members, start + first)[at]
            inside, count = inside & inside - 1, count + 1
    return count


@step
def _moved(ratio: float) -> float:
    """How far a column may be off, for a leaf whose step is `ratio` of the crowd's."""
    return 0.55 * ratio + 0.5


@step
def _gather(leaves: Leaves, around: Surroundings, count: int, low: Any, high: Any) -> tuple[int, float]:
    """Append the other leaves' rows between two true corners. Returns the count or -1, and the coarsest step."""
    splits, home = leaves.cells.splits, around.home
    region, corners, waiting = (
        scratch(np.float32, TWO_CORNERS),
        scratch(np.float64, TWO_CORNERS),
        scratch(np.int64, STACK),
    )
    near, far = _in_steps(leaves, home, low), _in_steps(leaves, home, high)
    if not largest(maximum(0.0 - near, far)) < EXTENT:
        return -1, 0.0
    store(region, 0, convert(near, np.float32))
    store(region, BOX_LANES, convert(far, np.float32))
    store(corners, 0, low)
    store(corners, BOX_LANES, high)
    waiting[0], size, coarsest = 0, 1, 1.0
    while size and count >= 0:
        size -= 1
        node = waiting[size]
        left = np.int64(splits.child[node])
        if left != node:
            waiting[size] = left
            size += corners[splits.axis[node]] <= splits.value[node]
            waiting[size] = left + 1
            size += corners[BOX_LANES + splits.axis[node]] > splits.value[node]
        elif node != home:
            box = pointer(leaves.boxes, 2 * node * BOX_LANES)
            if not bits((load(box, 0, BOX_LANES) > high) | (load(box, BOX_LANES, BOX_LANES) < low)):
                coarsest = max(coarsest, leaves.steps[node, 0] * leaves.steps[home, 1])
                count = _gather_leaf(leaves, node, around, count, region) if coarsest < COARSEST else -1
    return count, coarsest


@step
def _pad(around: Surroundings, count: int) -> None:
    for axis in range(BOX_LANES):
        store(around.columns, axis * STRIDE + count, splat(np.float32(np.inf), LANES))


@step
def _tighten(
    leaves: Leaves, state: Any, margins: Margins, around: Surroundings, count: int, point: Any, k: int, costs: Any
) -> None:
    """Write a query's cost to each row, and lower its bound to a ceiling on the k-th."""
    local, least = scratch(np.float32, BOX_LANES), splat(np.float32(np.inf), LANES)
    store(local, 0, convert(_in_steps(leaves, around.home, point), np.float32))
    for first in range(0, count, LANES):
        sums = splat(np.float32(0), LANES)
        for axis in range(leaves.columns):
            sums = add_gaps(leaves.space, sums, load(around.columns, axis * STRIDE + first, LANES) - local[axis])
        store(costs, first, sums)
        least = minimum(least, sums)
    gain, base = upper_line(margins)
    state.bound = min(state.bound, kth_least(least, k) * gain + base)


@step
def _list_hits(
    collector: Collector, slot: int, margins: Margins, bound: float, around: Surroundings, count: int, costs: Any
) -> int:
    """Fill a slot with the rows within the bound, and fetch them. Returns their number, or UNSERVED if too many."""
    candidates, pending, cut, ruler = candidates_of(collector, slot), 0, cut_for(margins, bound), collector.ruler
    for first in range(0, count, BURST):
        if pending > most_pending(collector):
            return UNSERVED
        hits = bits_within(load(costs, first, BURST), cut) & first_bits(count - first)
        while hits:
            at = first + lowest_bit(hits)
            candidates[pending] = candidate(lower_bound(margins, costs[at]), around.rows[at])
            prefetch(reinterpret(ruler.rows, np.uint8), around.rows[at] * ruler.row_bytes)
            hits, pending = hits & hits - 1, pending + 1
    return pending


@step
def _serve(leaves: Leaves, collector: Collector, points: np.ndarray, first: int, stop: int, home: int) -> None:
    around = Surroundings(home, scratch(np.float32, LIST), scratch(np.int32, STRIDE))
    costs, everywhere = scratch(np.float32, STRIDE), scratch(np.float32, TWO_CORNERS)
    store(everywhere, 0, splat(np.float32(-np.inf), BOX_LANES))
    store(everywhere, BOX_LANES, splat(np.float32(np.inf), BOX_LANES))
    count = _gather_leaf(leaves, home, around, 0, everywhere)
    if count < collector.k:
        return
    _pad(around, count)
    low, high, outward = splat(np.inf, BOX_LANES), splat(-np.inf, BOX_LANES), 0
    listed, box = scratch(np.int64, MOST_QUERIES), pointer(leaves.boxes, 2 * home * BOX_LANES)
    for slot in range(stop - first):
        state, point = begin(collector, first + slot), load(points, (first + slot) * BOX_LANES, BOX_LANES)
        margins = margins_of(leaves, home, _moved(1.0), state.slack, False)
        _tighten(leaves, state, margins, around, count, point, collector.k, costs)
        radius = math.sqrt(state.bound) if leaves.space == Space.L2 else state.bound
        within_box = bits(
            (load(box, 0, BOX_LANES) < point - radius) & (point + radius < load(box, BOX_LANES, BOX_LANES))
        )
        if within_box == first_bits(leaves.columns):  # no other leaf can matter
            listed[slot] = _list_hits(collector, slot, margins, state.bound, around, count, costs)
        else:
            low, high = minimum(low, point - radius), maximum(high, point + radius)
            listed[slot], outward = UNSERVED, outward | 1 << slot
    count, coarsest = _gather(leaves, around, count, low, high) if outward else (count, 1.0)
    _pad(around, max(count, 0))
    while outward and count >= 0:
        slot, outward = lowest_bit(outward), outward & outward - 1
        state, point = state_of(collector, first + slot), load(points, (first + slot) * BOX_LANES, BOX_LANES)
        margins = margins_of(leaves, home, _moved(coarsest), state.slack, False)
        _tighten(leaves, state, margins, around, count, point, collector.k, costs)
        listed[slot] = _list_hits(collector, slot, margins, state.bound, around, count, costs)
    for slot in range(stop - first):  # apart, so that the rows have had time to arrive
        if listed[slot] != UNSERVED:
            state_of(collector, first + slot).pending = listed[slot]
            finish(collector, first + slot, slot)


@kernel
def search_crowds(leaves: Leaves, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
    """Finish the queries that it can, and leave the others with nothing found."""
    first = 0
    while first < len(homes):
        stop = first + 1
        while stop < len(homes) and homes[stop] == homes[first]:
            stop += 1
        if stop - first > MOST_QUERIES:
            stop = first + min(MOST_QUERIES, (stop - first) // 2)
        if stop - first >= FEWEST_QUERIES:
            _serve(leaves, collector, points, first, stop, np.int64(homes[first]))
        first = stop
