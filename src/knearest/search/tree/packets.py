"""Searches the tree for a packet of nearby queries at once, one in each lane of a vector.

Alone, a query spends its time on mispredicted branches. A packet shares one walk, and keeps each lane's k least costs
in order with nothing but minima and maxima. Rows that some lane may need are listed, and a *key* is a float32 cost
whose lowest bits hold the row's place in that list. A packet that overflows the list is left for `climb`.

Coordinates are float32, measured from the first query in units of the whole tree's extent. If a lane finds a row at
distance a, the true one is within a ± (ROUNDING × a + the lane's `error` + the error of the leaf's steps).
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import Compiled, kernel, specialized, step
from knearest.compiled.memory import load, pointer, prefetch, reinterpret, scratch, store
from knearest.compiled.target import TARGET
from knearest.compiled.vector import (
    bits,
    bits_within,
    convert,
    first_bits,
    fma,
    lane,
    largest,
    lowest_bit,
    magnitude,
    maximum,
    minimum,
    smallest,
    splat,
    square_root,
)
from knearest.metrics.geometry import Space
from knearest.search.collector import MOST_EFFORT, Collector, begin, candidates_of, finish, most_pending, state_of
from knearest.search.ordering import LOW_HALF, arrange, tag
from knearest.search.partition import MAX_DEPTH, add_gaps
from knearest.search.tree.leaves import BOX_LANES, Leaves

LANES = max(8, TARGET.lanes)
MOST_COLUMNS, MOST_K = 32, 64
FEWEST_IN_BATCH = 1024  # smaller jobs do not wait for another kernel to compile
MOST_HOMES = LANES // 2  # queries from more leaves than this share too little
PIECE, GROUP = 32, 4  # rows between two updates of the reach; and rows that are handled side by side
LISTED = 1024
STRIDE = PIECE + 8
SHORTEST_RUN, LONGEST_RUN, RUN_ROOM, TWO_CORNERS = 4 * LANES, 2048, 2048 + 16, 8
PLACE_BITS = np.int32(LISTED - 1)
ROUNDING = (MOST_COLUMNS + 8) * 2.0**-22
TINY, FARTHEST, NO_REACH, NO_COST = 1e-36, 1e15, 1e18, 3e38  # all costs lie well between the first and the last

STACK, CORNERS, COLUMNS_BY_LANES = MAX_DEPTH + LANES + 2, 2 * MOST_COLUMNS, MOST_COLUMNS * LANES
COLUMNS_BY_PIECE, KEPT_BY_LANES, LISTED_BY_LANES = MOST_COLUMNS * STRIDE, (MOST_K + 1) * LANES, (LISTED + GROUP) * LANES


class Packet(NamedTuple):
    space: int
    columns: int
    k: int
    scale: float
    origin: Any  # float64
    queries: Any  # by column, then lane
    error: Any  # a vector: what the rounding of its own coordinates adds, for each lane
    slack: Any  # likewise, what `state.slack` adds to an upper bound
    hull: Any
    decoded: Any
    corners: Any  # of the present node's box
    costs: Any  # (LISTED, LANES)
    rows: Any  # (LISTED)
    keys: Any  # (k + 1, LANES): the least, in order


class Progress(NamedTuple):
    reach: Any  # a vector: no row that matters is found farther than this, but for the error of its leaf's steps
    listed: int
    coarsest: float  # the largest such error among the listed rows


def crowding(columns: int) -> int:
    """The queries in a leaf from which packets are faster. With more columns, near queries share fewer rows."""
    return max(8, columns * columns // 2)


_crowding = step(crowding)


def may_serve(leaves: Leaves, collector: Collector, homes: np.ndarray) -> bool:
    """Whether enough of a sorted batch shares leaves."""
    if len(homes) < FEWEST_IN_BATCH or leaves.columns > MOST_COLUMNS or not leaves.faithful or collector.k > MOST_K:
        return False
    return bool(np.count_nonzero(homes[1:] != homes[:-1]) * crowding(leaves.columns) < len(homes))


@step
def _cost_of(packet: Packet, distances: Any) -> Any:
    return distances * distances if packet.space == Space.L2 else distances


@step
def _reaches_box(leaves: Leaves, packet: Packet, node: int, reach: Any) -> bool:
    """Whether any lane does. Leaves the box in `packet.corners`."""
    width, corners, costs = leaves.boxes.shape[2], packet.corners, splat(np.float32(0), LANES)
    for at in range(0, packet.columns, BOX_LANES):
        for side in range(2):
            offsets = load(leaves.boxes, (2 * node + side) * width + at, BOX_LANES) - load(packet.origin, at, BOX_LANES)
            store(corners, side * MOST_COLUMNS + at, convert(offsets * packet.scale, np.float32))
    for axis in range(packet.columns):
        values = load(packet.queries, axis * LANES, LANES)
        gaps = maximum(maximum(corners[axis] - values, values - corners[MOST_COLUMNS + axis]), 0.0)
        costs = add_gaps(packet.space, costs, gaps)
    return bits(costs <= _cost_of(packet, reach)) != 0


@step
def _list_row(packet: Packet, listed: int, costs: Any, cut: Any, row: int) -> int:
    store(packet.costs, listed * LANES, costs)
    packet.rows[listed] = row
    return listed + (bits(costs <= cut) != 0)


@step
def _list_rows(packet: Packet, columns: int, decoded: Any, members: Any, chosen: int, cut: Any, listed: int) -> int:
    """Of the rows with a bit in `chosen`, list those that some lane finds within its `cut`."""
    while chosen:
        first, chosen = lowest_bit(chosen), chosen & chosen - 1
        second, chosen = lowest_bit(chosen | 1 << PIECE), chosen & chosen - 1
        a = b = splat(np.float32(TINY), LANES)
        for axis in range(columns):
            values, column = load(packet.queries, axis * LANES, LANES), pointer(decoded, axis * STRIDE)
            a, b = add_gaps(packet.space, a, values - column[first]), add_gaps(packet.space, b, values - column[second])
        listed = _list_row(
            packet,
            _list_row(packet, listed, a, cut, members[first]),
            b,
            cut,
            members[second % PIECE * (second < PIECE)],
        )
    return listed


@step
def _key(packet: Packet, place: int) -> Any:
    return load(reinterpret(packet.costs, np.int32), place * LANES, LANES) & ~PLACE_BITS | place & PLACE_BITS


@step
def _keep_least(packet: Packet, first: int, stop: int) -> None:
    """Merge the keys of some listed rows into the least. Costs are positive, so they compare as integers."""
    for place in range(stop, stop + GROUP - 1):
        store(packet.costs, place * LANES, splat(np.float32(NO_COST), LANES))
    for place in range(first, stop, GROUP):
        a, b, c, d = _key(packet, place), _key(packet, place + 1), _key(packet, place + 2), _key(packet, place + 3)
        for rank in range(packet.k + 1):
            kept = load(packet.keys, rank * LANES, LANES)
            kept, a = minimum(kept, a), maximum(kept, a)
            kept, b = minimum(kept, b), maximum(kept, b)
            kept, c = minimum(kept, c), maximum(kept, c)
            kept, d = minimum(kept, d), maximum(kept, d)
            store(packet.keys, rank * LANES, kept)


@step
def _kept_cost(packet: Packet, rank: int) -> Any:
    """Within a share of 2**-13 of the cost that was found."""
    return load(reinterpret(packet.keys, np.float32), rank * LANES, LANES)


@step
def _scan_leaf(leaves: Leaves, packet: Packet, node: int, progress: Progress) -> Progress:
    """Follows `_reaches_box`. `listed` ends above LISTED if the list is full."""
    reach, listed, coarsest = progress
    start, columns, decoded = np.int64(leaves.cells.starts[node]), packet.columns, packet.decoded
    size, length = leaves.cells.starts[node + 1] - start, leaves.steps[node, 0] * packet.scale
    moved = (
        0.55
        * length
        * (1 if packet.space == Space.MAX else math.sqrt(columns) if packet.space == Space.L2 else columns)
    )
    for first in range(0, size, PIECE):
        if listed > LISTED - PIECE - 2:
            return Progress(reach, LISTED + 1, coarsest)
        cut, floors = _cost_of(packet, reach + moved), splat(np.float32(0), PIECE)
        for axis in range(columns):
            codes = convert(load(leaves.codes, start * columns + axis * size + first, PIECE), np.float32)
            values = fma(codes, length, packet.corners[axis])
            store(decoded, axis * STRIDE, values)
            gaps = maximum(maximum(packet.hull[2 * axis] - values, values - packet.hull[2 * axis + 1]), 0.0)
            floors = add_gaps(packet.space, floors, gaps)
        chosen = bits_within(floors, largest(cut)) & first_bits(size - first)
        members = pointer(leaves.cells.members, start + first)
        before, listed = listed, _list_rows(packet, columns, decoded, members, chosen, cut, listed)
        if listed > before:
            _keep_least(packet, before, listed)
            coarsest, kth = max(coarsest, moved), _kept_cost(packet, packet.k - 1) * (1 + 2.0**-13)
            found = square_root(kth) if packet.space == Space.L2 else kth
            reach = minimum(reach, (found + coarsest + packet.slack) * (1 + 3 * ROUNDING) + 2 * packet.error)
    return Progress(reach, listed, coarsest)


@step
def _reaches_child(leaves: Leaves, packet: Packet, parent: int, child: int, reach: Any) -> bool:
    """Whether any lane reaches the child's side of its parent's split."""
    splits = leaves.cells.splits
    axis = pointer(splits.axis, parent)[0]
    plane = (pointer(splits.value, parent)[0] - packet.origin[axis]) * packet.scale
    return bits((load(packet.queries, axis * LANES, LANES) - plane) * (1 - 2 * (child & 1)) <= reach) != 0


@step
def _walk(leaves: Leaves, packet: Packet, home: int, reach: Any) -> tuple[Progress, int]:
    """Climb from a leaf, and scan the leaves within reach. Returns also the number of rows scanned."""
    splits, progress, scanned = leaves.cells.splits, Progress(reach, 0, 0.0), 0
    waiting, size, climbed = scratch(np.int64, STACK), 1, home
    waiting[0] = home
    while progress.listed <= LISTED:
        while climbed and not size:
            waiting[0], climbed = climbed ^ 1, np.int64(pointer(splits.parent, climbed)[0])
            if _reaches_child(leaves, packet, climbed, waiting[0], progress.reach):
                size = 1
        if not size:
            break
        size -= 1
        node = waiting[size]
        while _reaches_box(leaves, packet, node, progress.reach):
            left = np.int64(pointer(splits.child, node)[0])
            if left == node:
                progress = _scan_leaf(leaves, packet, node, progress)
                scanned += leaves.cells.starts[node + 1] - leaves.cells.starts[node]
                break
            near = left + (packet.origin[pointer(splits.axis, node)[0]] > pointer(splits.value, node)[0])
            waiting[size] = near ^ 1
            size, node = size + _reaches_child(leaves, packet, node, near ^ 1, progress.reach), near
    return progress, scanned


@step
def _hand_over(collector: Collector, packet: Packet, progress: Progress, chosen: Any, count: int) -> None:
    """Finish each query with the rows that its lane found within reach, unless they are too many."""
    cuts, within, k, ruler = scratch(np.float32, LANES), scratch(np.int32, LANES), packet.k, collector.ruler
    cut, counts = _cost_of(packet, progress.reach + progress.coarsest), splat(np.int32(0), LANES)
    for rank in range(k + 1):
        counts += convert(_kept_cost(packet, rank) <= cut * (1 + 2.0**-12), np.int32)
    store(cuts, 0, cut)
    store(within, 0, counts)
    for slot in range(count):
        candidates, pending = candidates_of(collector, slot), np.int64(within[slot])
        if pending <= k:
            for rank in range(pending):
                candidates[rank] = row = packet.rows[packet.keys[rank * LANES + slot] & PLACE_BITS]
                prefetch(reinterpret(ruler.rows, np.uint8), row * ruler.row_bytes)
        else:  # more than the kept ones may tie
            pending = 0
            for place in range(progress.listed):
                candidates[min(pending, most_pending(collector))] = packet.rows[place]
                pending += packet.costs[place * LANES + slot] <= cuts[slot]
        within[slot] = pending
    for slot in range(count):  # apart, so that the rows have had time to arrive
        if within[slot] <= most_pending(collector):
            state_of(collector, chosen[slot] & LOW_HALF).pending = within[slot]
            finish(collector, chosen[slot] & LOW_HALF, slot)


@step
def _serve(
    space: int,
    columns: int,
    leaves: Leaves,
    collector: Collector,
    points: np.ndarray,
    homes: np.ndarray,
    chosen: Any,
    count: int,
    last: Any,
) -> int:
    """Returns the effort spent."""
    queries, limits, slacks = (
        scratch(np.float32, COLUMNS_BY_LANES),
        scratch(np.float32, LANES),
        scratch(np.float32, LANES),
    )
    origin, scale, sizes = (
        pointer(points, (chosen[count // 2] & LOW_HALF) * points.shape[1]),
        1 / leaves.extent,
        splat(np.float32(0), LANES),
    )
    for slot in range(LANES):  # spare lanes repeat the last query
        query = chosen[min(slot, count - 1)] & LOW_HALF
        state, point = begin(collector, query), pointer(points, query * points.shape[1])
        limits[slot] = min((math.sqrt(state.bound) if space == Space.L2 else state.bound) * scale, NO_REACH)
        slacks[slot] = min(2 * state.slack * scale, NO_REACH)
        for axis in range(columns):
            queries[axis * LANES + slot] = (point[axis] - origin[axis]) * scale
            if not abs(point[axis] - leaves.boxes[0, 0, axis]) * scale < FARTHEST:
                return 0
    hull, decoded, costs = scratch(np.float32, CORNERS), scratch(np.float32, COLUMNS_BY_PIECE), sizes
    for axis in range(columns):
        values = load(queries, axis * LANES, LANES)
        sizes += magnitude(values)
        hull[2 * axis], hull[2 * axis + 1], decoded[axis * STRIDE + PIECE] = smallest(values), largest(values), np.inf
        costs = add_gaps(space, costs, values - (last[1 + axis] - origin[axis]) * scale)
    lists = scratch(np.float32, LISTED_BY_LANES), scratch(np.int32, LISTED), scratch(np.int32, KEPT_BY_LANES)
    error, slack = fma(sizes, 2.0**-20, 1e-17), load(slacks, 0, LANES)
    packet = Packet(
        space,
        columns,
        collector.k,
        scale,
        origin,
        queries,
        error,
        slack,
        hull,
        decoded,
        scratch(np.float32, CORNERS),
        *lists,
    )
    for rank in range(packet.k + 1):
        store(reinterpret(packet.keys, np.float32), rank * LANES, splat(np.float32(NO_COST), LANES))
    reach = minimum(
        (square_root(costs) if space == Space.L2 else costs) + last[0] + slack + error, load(limits, 0, LANES)
    )
    progress, scanned = _walk(
        leaves, packet, np.int64(homes[chosen[count // 2] & LOW_HALF]), fma(reach, 1 + 2 * ROUNDING, error)
    )
    if progress.listed <= LISTED:
        _hand_over(collector, packet, progress, chosen, count)
        last[0] = lane(progress.reach, count // 2)
        for axis in range(columns):
            last[1 + axis] = origin[axis]
    return scanned * columns + progress.listed * columns


@step
def _halve(points: np.ndarray, columns: int, tags: Any, count: int, spare: Any) -> int:
    """Split some queries along their widest column, after a whole number of packets. Returns the first part's size."""
    width, axis, widest, least, sides = points.shape[1], 0, 0.0, 0.0, scratch(np.float64, TWO_CORNERS)
    for start in range(0, columns, BOX_LANES):
        low, high = splat(np.inf, BOX_LANES), splat(-np.inf, BOX_LANES)
        for at in range(count):
            values = load(points, (tags[at] & LOW_HALF) * width + start, BOX_LANES)
            low, high = minimum(low, values), maximum(high, values)
        for at in range(BOX_LANES):
            if lane(high - low, at) >= widest:
                axis, widest, least = start + at, lane(high - low, at), lane(low, at)
    for at in range(count):
        query = tags[at] & LOW_HALF
        tags[at] = tag(abs(pointer(points, query * width)[axis] - least), query)
    half = (count + LANES) // (2 * LANES) * LANES
    arrange(tags, count, half, half, spare)
    return half


@cache
def packet_searcher(space: int) -> Compiled:
    """A kernel for `run_in_stages`. It finishes the queries that it can, and leaves the others with nothing found."""

    def search(leaves: Leaves, collector: Collector, points: np.ndarray, homes: np.ndarray, first: int) -> int:
        tags, spare, ends = scratch(np.int64, RUN_ROOM), scratch(np.int64, RUN_ROOM), scratch(np.int64, STACK)
        columns = leaves.columns
        effort, last = 0, scratch(np.float64, CORNERS)
        for axis in range(1 + columns):
            last[axis] = 0.0 if axis else np.inf
        while first < len(homes):
            if effort > MOST_EFFORT:
                return first
            count, distinct = 0, 0
            while count < LONGEST_RUN and first + count < len(homes):
                new = count == 0 or homes[first + count] != homes[first + count - 1]
                if new and count >= SHORTEST_RUN:
                    break
                tags[count], count, distinct = first + count, count + 1, distinct + new
            start, size, ends[0], first = 0, np.int64(count >= distinct * _crowding(columns) // 2), count, first + count
            while size:
                count = ends[size - 1] - start
                if count > LANES:
                    ends[size], size = start + _halve(points, columns, pointer(tags, start), count, spare), size + 1
                else:
                    effort += _serve(
                        space, columns, leaves, collector, points, homes, pointer(tags, start), count, last
                    )
                    start, size = start + count, size - 1
        return 0

    return kernel(specialized(search, str(space)))
