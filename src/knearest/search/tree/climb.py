"""Searches the tree for one query at a time: it starts at its own leaf and climbs, entering the cells within bound."""

from typing import Any

import numpy as np

from knearest.compiled.jit import fixed_kernel, step
from knearest.compiled.memory import fetch, load, pointer, scratch, store
from knearest.compiled.vector import (
    any_within,
    bits_within,
    convert,
    first_bits,
    fma,
    lane,
    lane_list,
    lowest_bit,
    maximum,
    minimum,
    shuffle,
    splat,
    where,
)
from knearest.metrics.geometry import Space
from knearest.search.collector import (
    BURST,
    Collector,
    begin,
    bound_of,
    candidate,
    candidates_of,
    finish,
    foresee,
    is_due,
    most_pending,
    settle,
    spend,
    state_of,
)
from knearest.search.partition import MAX_DEPTH, add_gaps, box_cost
from knearest.search.tree.leaves import (
    BOX_LANES,
    LEAF_LANES,
    Leaves,
    Margins,
    cut_for,
    kth_least,
    lower_bound,
    margins_of,
    upper_line,
)

MOST_COLUMNS = 256
FEWEST_TO_GUESS = 4  # for a smaller k, the k-th distance varies too much
PIECE = 4 * BURST  # rows of a leaf that are scanned before any is offered
STACK = MAX_DEPTH + 2

# The k lowest upper bounds so far stay sorted in one vector, after -inf in the places that k leaves over. Place i
# lies in lane i // 4 of quarter i % 4, so moving every value up a place shuffles only one quarter.
CEILINGS = 32
PLACES = np.array([4 * (position % 8) + position // 8 for position in range(CEILINGS)], np.float32)
LANE_NUMBERS = np.arange(LEAF_LANES, dtype=np.int32)
ONE_PLACE_UP = lane_list([CEILINGS, *range(24, 31), *range(24)])


@step
def _scan_rows(space: int, codes: Any, count: int, columns: int, local: Any, rows: int, costs: Any) -> Any:
    """Write the costs, in steps, of `rows` rows of a leaf that has `count`. Returns the least in each lane."""
    least = splat(np.float32(np.inf), LEAF_LANES)
    for at in range(0, rows, LEAF_LANES):
        sums = splat(np.float32(0), LEAF_LANES)
        for axis in range(columns):
            sums = add_gaps(space, sums, convert(load(codes, axis * count + at, LEAF_LANES), np.float32) - local[axis])
        sums = where(load(LANE_NUMBERS, 0, LEAF_LANES) < rows - at, sums, np.inf)
        store(costs, at, sums)
        least = minimum(least, sums)
    return least


@step
def _offer_rows(
    collector: Collector,
    query: int,
    margins: Margins,
    costs: Any,
    members: Any,
    count: int,
    ceilings: Any,
    capped: bool,
) -> Any:
    """Offer the rows within the bound. If `capped`, lower it to the k-th upper bound. Returns the new ceilings."""
    state, candidates = state_of(collector, query), candidates_of(collector, 0)
    gain, base = upper_line(margins)
    # Ceilings are float32. Raising a tiny one, or making a huge one infinite, only loosens it.
    gain, base = min(max(gain, 1e-30), 1e30), max(base, 1e-30) if gain < 1e30 else np.inf
    for first in range(0, count, BURST):
        if is_due(state):
            settle(collector, query, 0)
        hits, pending = (
            bits_within(load(costs, first, BURST), cut_for(margins, state.bound)) & first_bits(count - first),
            state.pending,
        )
        while hits:
            at = first + lowest_bit(hits)
            candidates[pending] = candidate(lower_bound(margins, min(costs[at], np.float32(1e38))), members[at])
            foresee(collector, members[at])
            upper = fma(splat(costs[at], CEILINGS), gain, base)
            ceilings = minimum(ceilings, maximum(shuffle(ceilings, -np.inf, ONE_PLACE_UP), upper))
            hits, pending = hits & hits - 1, pending + 1
        state.pending = pending
        if capped:
            state.bound = min(state.bound, lane(ceilings, CEILINGS - 1))
    return ceilings


@step
def _scan_leaf(
    leaves: Leaves, collector: Collector, query: int, point: Any, node: int, floor: float, ceilings: Any, capped: bool
) -> Any:
    """Offer a leaf's rows, as `_offer_rows` does."""
    state, columns, width = state_of(collector, query), leaves.columns, leaves.boxes.shape[2]
    start, per_step = np.int64(pointer(leaves.cells.starts, node)[0]), pointer(leaves.steps, 2 * node)[1]
    count = pointer(leaves.cells.starts, node)[1] - start
    spend(collector, count * columns)
    fetch(pointer(leaves.cells.members, start), PIECE // 2)
    local, costs = scratch(np.float32, MOST_COLUMNS), scratch(np.float32, PIECE)
    for at in range(0, width, BOX_LANES):
        offsets = load(point, at, BOX_LANES) - load(leaves.boxes, 2 * node * width + at, BOX_LANES)
        store(local, at, convert(offsets * per_step, np.float32))
    margins = margins_of(leaves, node, 0.51, state.slack, floor * per_step * per_step > 1e10)
    for piece in range(0, count, PIECE):
        rows, codes = min(count - piece, PIECE), pointer(leaves.codes, start * columns + piece)
        least = _scan_rows(leaves.space, codes, count, columns, local, rows, costs)
        if not any_within(least, cut_for(margins, state.bound)):
            continue
        if capped and state.bound == np.inf:
            gain, base = upper_line(margins)
            state.bound = kth_least(least, collector.k) * gain + base
        members = pointer(leaves.cells.members, start + piece)
        ceilings = _offer_rows(collector, query, margins, costs, members, rows, ceilings, capped)
    return ceilings


@step
def _floor_of(leaves: Leaves, point: Any, node: int) -> float:
    width = leaves.boxes.shape[2]
    low = pointer(leaves.boxes, 2 * node * width)
    return box_cost(leaves.space, point, low, pointer(low, width), width, splat(0.0, BOX_LANES))


@step
def _climb(
    leaves: Leaves, collector: Collector, query: int, point: Any, home: Any, ceilings: Any, capped: bool
) -> None:
    """Offer the rows of every leaf within the query's bound, nearest first."""
    splits, state = leaves.cells.splits, state_of(collector, query)
    axis, value = pointer(splits.axis, 0), pointer(splits.value, 0)
    child, parent = pointer(splits.child, 0), pointer(splits.parent, 0)
    waiting, floors = scratch(np.int64, STACK), scratch(np.float64, STACK)
    waiting[0], floors[0], size, climbed = home, 0.0, 1, home
    while size or climbed:
        if size:
            size -= 1
            node, floor = waiting[size], floors[size]
        else:
            bound = state.bound
            while True:  # the split's plane rules out most siblings, more cheaply than their boxes
                node, climbed = climbed ^ 1, np.int64(parent[climbed])
                gap = point[axis[climbed]] - value[climbed]
                floor = gap * gap if leaves.space == Space.L2 else abs(gap)
                if floor <= bound or not climbed:
                    break
        while floor <= state.bound:
            floor = _floor_of(leaves, point, node)
            if floor > state.bound:
                break
            if child[node] == node:
                ceilings = _scan_leaf(leaves, collector, query, point, node, floor, ceilings, capped)
                break
            gap = point[axis[node]] - value[node]
            node = np.int64(child[node] + (gap > 0))
            waiting[size], floors[size] = node ^ 1, gap * gap if leaves.space == Space.L2 else abs(gap)
            size += floors[size] <= state.bound


@fixed_kernel
def search_singly(leaves: Leaves, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
    """Queries come sorted, so each starts from a guess at its bound, taken from those before it.

    A guess spares offering rows that nearer ones would replace. If the final bound exceeds it, rows may have been
    missed: the query is searched again without it, and later guesses are more generous.
    """
    capped, guessing = leaves.faithful and collector.k <= CEILINGS, FEWEST_TO_GUESS <= collector.k <= collector.quota
    no_ceilings = where(
        load(PLACES, 0, CEILINGS) < CEILINGS - collector.k, splat(np.float32(-np.inf), CEILINGS), np.inf
    )
    query, usual, generosity, guess = 0, 0.0, 1.5, np.inf
    while query < len(homes):
        if state_of(collector, query).found:  # a packet's search has served it
            query += 1
            continue
        state = begin(collector, query)
        state.bound = min(state.bound, guess)
        if capped:
            state.due = most_pending(collector)
        _climb(
            leaves,
            collector,
            query,
            pointer(points, query * leaves.boxes.shape[2]),
            np.int64(homes[query]),
            no_ceilings,
            capped,
        )
        finish(collector, query, 0)
        if guessing:
            bound = bound_of(collector.reach, state)
            if bound > guess:
                state.found = state.dropped = 0
                generosity, guess = generosity * 1.15, np.inf
                continue
            usual, generosity = (
                max(bound, (2 * usual + bound) / 3) if usual < 8 * bound else bound,
                1 + (generosity - 1) * 0.985,
            )
            guess = usual * generosity
        query += 1
