"""Groups queries that crowd the same leaves into packets for `lanes`, and hands what those find to the collector.

Queries that it cannot serve are left with nothing found, for `climb`.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import Compiled, fixed_kernel, specialized, step
from knearest.compiled.memory import load, pointer, scratch, store
from knearest.compiled.vector import convert, fma, lane, largest, magnitude, maximum, minimum, smallest, splat
from knearest.metrics.geometry import Space
from knearest.search.collector import Collector, begin, candidates_of, finish, foresee, most_pending, spend, state_of
from knearest.search.ordering import LOW_HALF, SHORT, arrange, tag
from knearest.search.partition import add_gaps
from knearest.search.tree import lanes
from knearest.search.tree.lanes import CORNERS, COSTS, KEYS, LANES, LISTED, MOST_COLUMNS, Packet, Progress
from knearest.search.tree.leaves import BOX_LANES, Leaves

FEWEST_IN_BATCH = 768  # smaller jobs do not wait for another kernel to compile
SHORTEST_RUN, LONGEST_RUN = 4 * LANES, 2048  # queries from adjacent leaves that are cut into packets together
FARTHEST, NO_REACH = 1e15, 1e18  # in extents of the tree; a query beyond the first could overflow float32
# What float32 may add to a distance: a share of the query's coordinates; and, in extents, the floor that TINY sets.
COORDINATE_ROUNDING, LEAST_ERROR = 2.0**-20, 1e-17
LEAF_EFFORT = 1000
QUERIES, RUN_ROOM, HALVINGS = MOST_COLUMNS * LANES, LONGEST_RUN + SHORT, LONGEST_RUN.bit_length()


def crowding(columns: int) -> int:
    """The queries in a leaf from which packets are faster. With more columns, near queries share fewer rows."""
    return max(LANES, columns * columns // 2)


_crowding = step(crowding)  # the same, for the kernel


def may_serve(leaves: Leaves, collector: Collector, homes: np.ndarray) -> bool:
    """Whether enough of a sorted batch shares leaves."""
    if len(homes) < FEWEST_IN_BATCH or leaves.columns > MOST_COLUMNS or collector.k > lanes.MOST_K:
        return False
    return leaves.faithful and int(np.count_nonzero(homes[1:] != homes[:-1])) * crowding(leaves.columns) < len(homes)


def extent_of(leaves: Leaves) -> float:
    """The unit of a packet's coordinates; or 0 if a far outlier makes it too coarse for the usual leaf."""
    (low, high), steps = leaves.boxes[0], leaves.steps[leaves.steps[:, 0] > 0, 0]
    extent = float(max((high - low).max(), steps.max()))
    return extent if extent * LEAST_ERROR < np.quantile(steps, 0.75) else 0.0


class Landmark(NamedTuple):
    """A point, and a reach from it that holds k rows. By the triangle inequality, it gives the next packet a reach."""

    point: Any
    reach: float


@step
def _point_of(points: np.ndarray, tags: Any, at: int) -> Any:
    return pointer(points, (tags[at] & LOW_HALF) * points.shape[1])


@step
def _halve(points: np.ndarray, tags: Any, count: int, spare: Any) -> int:
    """Split some queries along their widest column, after a whole number of packets. Returns the first part's size."""
    axis, widest, least = 0, 0.0, 0.0
    for first in range(0, points.shape[1], BOX_LANES):
        low, high = splat(np.inf, BOX_LANES), splat(-np.inf, BOX_LANES)
        for at in range(count):
            values = load(_point_of(points, tags, at), first, BOX_LANES)
            low, high = minimum(low, values), maximum(high, values)
        for at in range(BOX_LANES):
            if lane(high - low, at) >= widest:
                axis, widest, least = first + at, lane(high - low, at), lane(low, at)
    for at in range(count):
        tags[at] = tag(abs(_point_of(points, tags, at)[axis] - least), tags[at] & LOW_HALF)
    half = (count + LANES) // (2 * LANES) * LANES
    arrange(tags, count, half, half, spare)
    return half


@step
def _hand_over(collector: Collector, packet: Packet, progress: Progress, tags: Any, count: int) -> None:
    """Finish each query with the rows that its lane found within reach, unless they are too many."""
    cuts, within = scratch(np.float32, LANES), scratch(np.int32, LANES)
    cut, counts = lanes.cost_of(packet, progress.reach + progress.coarsest), splat(np.int32(0), LANES)
    for rank in range(packet.k + 1):
        counts += convert(lanes.kept_cost(packet, rank) <= cut * (1 + 2 * lanes.KEY_ROUNDING), np.int32)
    store(cuts, 0, cut)
    store(within, 0, counts)
    for slot in range(count):
        candidates = candidates_of(collector, slot)
        if within[slot] <= packet.k:
            for rank in range(within[slot]):
                candidates[rank] = row = packet.rows[packet.keys[rank * LANES + slot] & lanes.PLACE_BITS]
                foresee(collector, row)
        else:  # more rows than are kept may tie
            pending = 0
            for place in range(progress.listed):
                candidates[min(pending, most_pending(collector))] = packet.rows[place]
                pending += packet.costs[place * LANES + slot] <= cuts[slot]
            within[slot] = pending
    for slot in range(count):  # apart, so that the rows have had time to arrive
        if within[slot] <= most_pending(collector):
            state_of(collector, tags[slot] & LOW_HALF).pending = within[slot]
            finish(collector, tags[slot] & LOW_HALF, slot)


@step
def _serve(
    space: int,
    leaves: Leaves,
    scale: float,
    collector: Collector,
    points: np.ndarray,
    homes: Any,
    tags: Any,
    count: int,
    last: Landmark,
) -> Landmark:
    """Search for one packet."""
    queries, hull = scratch(np.float32, QUERIES), scratch(np.float32, CORNERS)
    limits, slacks = scratch(np.float32, LANES), scratch(np.float32, LANES)
    origin, columns = _point_of(points, tags, count // 2), leaves.columns
    for slot in range(LANES):  # spare lanes repeat the last query
        at = min(slot, count - 1)
        state, point = begin(collector, tags[at] & LOW_HALF), _point_of(points, tags, at)
        limits[slot] = min((math.sqrt(state.bound) if space == Space.L2 else state.bound) * scale, NO_REACH)
        slacks[slot] = min(2 * state.slack * scale, NO_REACH)
        for axis in range(columns):
            queries[axis * LANES + slot] = (point[axis] - origin[axis]) * scale
            if not abs(point[axis] - pointer(leaves.boxes, 0)[axis]) * scale < FARTHEST:
                return last
    sizes = from_last = splat(np.float32(0), LANES)
    for axis in range(columns):
        values = load(queries, axis * LANES, LANES)
        hull[2 * axis], hull[2 * axis + 1], sizes = smallest(values), largest(values), sizes + magnitude(values)
        from_last = add_gaps(space, from_last, values - (last.point[axis] - origin[axis]) * scale)
    error, slack = fma(sizes, COORDINATE_ROUNDING, LEAST_ERROR), load(slacks, 0, LANES)
    lists = scratch(np.float32, COSTS), scratch(np.int32, LISTED), scratch(np.int32, KEYS)
    packet = Packet(space, columns, collector.k, scale, origin, queries, hull, error, slack, *lists)
    reach = minimum(lanes.distance_of(space, from_last) + last.reach + slack + error, load(limits, 0, LANES))
    home = np.int64(homes[tags[count // 2] & LOW_HALF])
    progress, scanned = lanes.walk(leaves, packet, home, fma(reach, 1 + 2 * lanes.ROUNDING, 2 * error))
    spend(collector, scanned * LEAF_EFFORT)
    if progress.listed > LISTED:
        return last
    _hand_over(collector, packet, progress, tags, count)
    return Landmark(origin, np.float64(lane(lanes.ceiling_of(packet, progress.coarsest), count // 2)))


@step
def _next_run(homes: np.ndarray, first: int, tags: Any) -> tuple[int, int]:
    """List the queries of a few leaves from `first` on. Returns their number, and that of the leaves."""
    count = leaves = 0
    while count < LONGEST_RUN and first + count < len(homes):
        new = count == 0 or homes[first + count] != homes[first + count - 1]
        if new and count >= SHORTEST_RUN:
            break
        tags[count], count, leaves = first + count, count + 1, leaves + new
    return count, leaves


@cache
def packet_searcher(space: int) -> Compiled:
    def search(leaves: Leaves, extent: float, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        tags, spare, ends = scratch(np.int64, RUN_ROOM), scratch(np.int64, RUN_ROOM), scratch(np.int64, HALVINGS)
        first, last = 0, Landmark(pointer(leaves.boxes, 0), np.inf)
        while first < len(homes):
            ends[0], distinct = _next_run(homes, first, tags)
            start, size, first = 0, np.int64(2 * ends[0] >= distinct * _crowding(leaves.columns)), first + ends[0]
            while size:  # parts of the run that are still to serve, each up to one of the `ends`
                part, count = pointer(tags, start), ends[size - 1] - start
                if count > LANES:
                    ends[size], size = start + _halve(points, part, count, spare), size + 1
                else:
                    last = _serve(space, leaves, 1 / extent, collector, points, pointer(homes, 0), part, count, last)
                    start, size = start + count, size - 1

    return fixed_kernel(specialized(search, str(space)))
