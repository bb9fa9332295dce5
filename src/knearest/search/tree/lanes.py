"""Walks the tree for a packet of nearby queries at once, one in each lane of a vector.

Alone, a query spends its time on mispredicted branches. A packet shares one walk, and keeps each lane's least costs in
order with nothing but minima and maxima. The rows that some lane may need are listed, and a *key* is a float32 cost
whose lowest bits hold the row's place in that list.

Coordinates are float32, measured from one of the queries in units of the whole tree's extent. If a lane finds a row at
distance a, the true one is within a ± (ROUNDING × a + the lane's `error` + what the leaf's steps have `moved` it).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import step
from knearest.compiled.memory import load, pointer, reinterpret, scratch, store
from knearest.compiled.target import TARGET
from knearest.compiled.vector import (
    bit_count,
    bits,
    bits_within,
    convert,
    first_bits,
    fma,
    lane,
    largest,
    lowest_bit,
    maximum,
    minimum,
    splat,
    square_root,
)
from knearest.metrics.geometry import Space
from knearest.search.partition import MAX_DEPTH, add_gaps
from knearest.search.tree.leaves import BOX_LANES, LEAF_LANES, Leaves

LANES = max(8, TARGET.lanes)
PIECE = LEAF_LANES  # rows between two updates of the reach
MOST_COLUMNS, MOST_K = 16, 64
LISTED = 1024
PLACE_BITS, KEY_ROUNDING = np.int32(LISTED - 1), LISTED * 2.0**-23
ROUNDING = (MOST_COLUMNS + 8) * 2.0**-22
TINY, NO_COST = 1e-36, 3e38  # every cost lies between them, so none is a slow subnormal number
CROWDED = 20  # rows of a piece that pass the hull, beyond which all are first tried against each lane
MERGED = 4  # keys that pass down the ranks together
STRIDE = PIECE + LANES  # of a decoded column, which ends in an infinite value

STACK, CORNERS, DECODED = MAX_DEPTH + 2, 2 * MOST_COLUMNS, MOST_COLUMNS * STRIDE
KEYS, COSTS = (MOST_K + 1) * LANES, (LISTED + MERGED) * LANES


class Packet(NamedTuple):
    """Its arrays are pointers to scratch."""

    space: int
    columns: int
    k: int
    scale: float
    origin: Any  # float64
    queries: Any  # (columns, LANES)
    hull: Any  # (columns, 2): the box around the queries
    error: Any  # a vector: what the rounding of its own coordinates may add, for each lane
    slack: Any  # likewise, what `state.slack` adds to an upper bound
    costs: Any  # (LISTED, LANES)
    rows: Any  # (LISTED,)
    keys: Any  # (k + 1, LANES): the least, in order


class Progress(NamedTuple):
    reach: Any  # a vector: no row that matters is found farther than this, but for how far its leaf moved it
    listed: int  # above LISTED once the list has overflowed
    coarsest: float  # the farthest that any listed row was moved


@step
def cost_of(packet: Packet, distances: Any) -> Any:
    return distances * distances if packet.space == Space.L2 else distances


@step
def distance_of(space: int, costs: Any) -> Any:
    return square_root(costs) if space == Space.L2 else costs


@step
def kept_cost(packet: Packet, rank: int) -> Any:
    """Within a share of KEY_ROUNDING of the cost that was found."""
    return load(reinterpret(packet.keys, np.float32), rank * LANES, LANES)


@step
def ceiling_of(packet: Packet, coarsest: float) -> Any:
    """A reach that the k-th key proves: its row's true distance at most, and then as far as a lane may find that."""
    found = distance_of(packet.space, kept_cost(packet, packet.k - 1) * (1 + KEY_ROUNDING))
    return (found + coarsest + packet.slack) * (1 + 3 * ROUNDING) + 3 * packet.error


@step
def _key(packet: Packet, place: int) -> Any:
    return load(reinterpret(packet.costs, np.int32), place * LANES, LANES) & ~PLACE_BITS | place & PLACE_BITS


@step
def _keep_least(packet: Packet, first: int, stop: int) -> None:
    """Merge the keys of some listed rows into the least. Costs are positive, so they compare as integers."""
    for place in range(stop, stop + MERGED - 1):
        store(packet.costs, place * LANES, splat(np.float32(NO_COST), LANES))
    for place in range(first, stop, MERGED):
        a, b, c, d = _key(packet, place), _key(packet, place + 1), _key(packet, place + 2), _key(packet, place + 3)
        for rank in range(packet.k + 1):
            kept = load(packet.keys, rank * LANES, LANES)
            kept, a = minimum(kept, a), maximum(kept, a)
            kept, b = minimum(kept, b), maximum(kept, b)
            kept, c = minimum(kept, c), maximum(kept, c)
            kept, d = minimum(kept, d), maximum(kept, d)
            store(packet.keys, rank * LANES, kept)


@step
def _list_row(packet: Packet, listed: int, costs: Any, cut: Any, row: int) -> int:
    store(packet.costs, listed * LANES, costs)
    packet.rows[listed] = row
    return listed + (bits(costs <= cut) != 0)


@step
def _list_rows(packet: Packet, decoded: Any, members: Any, chosen: int, cut: Any, listed: int) -> int:
    """Of the rows with a bit in `chosen`, list those that some lane finds within its `cut`. They go two at a time."""
    while chosen:
        first, chosen = lowest_bit(chosen), chosen & chosen - 1
        second, chosen = lowest_bit(chosen | 1 << PIECE), chosen & chosen - 1
        a = b = splat(np.float32(TINY), LANES)
        for axis in range(packet.columns):
            values, column = load(packet.queries, axis * LANES, LANES), pointer(decoded, axis * STRIDE)
            a, b = add_gaps(packet.space, a, values - column[first]), add_gaps(packet.space, b, values - column[second])
        listed = _list_row(packet, listed, a, cut, members[first])
        listed = _list_row(packet, listed, b, cut, members[second & PIECE - 1])
    return listed


@step
def _wanted_rows(packet: Packet, decoded: Any, cut: Any) -> int:
    """A bit for each row that some lane finds within its cut. It is cheaper than `_list_rows` for a whole piece."""
    least = splat(np.float32(np.inf), PIECE)
    for slot in range(LANES):
        costs = splat(np.float32(0), PIECE)
        for axis in range(packet.columns):
            costs = add_gaps(
                packet.space, costs, load(decoded, axis * STRIDE, PIECE) - packet.queries[axis * LANES + slot]
            )
        least = minimum(least, costs - lane(cut, slot))
    return bits_within(least, 0.0)


@step
def _scan_leaf(leaves: Leaves, packet: Packet, node: int, corner: Any, decoded: Any, progress: Progress) -> Progress:
    """List a leaf's rows. Those too far from the queries' hull are ruled out first, many at a time."""
    (reach, listed, coarsest), space, columns = progress, packet.space, packet.columns
    start, length = np.int64(pointer(leaves.cells.starts, node)[0]), pointer(leaves.steps, 2 * node)[0] * packet.scale
    size = pointer(leaves.cells.starts, node)[1] - start
    moved = 0.55 * length * (1 if space == Space.MAX else math.sqrt(columns) if space == Space.L2 else columns)
    for first in range(0, size, PIECE):
        if listed + PIECE >= LISTED:
            return Progress(reach, LISTED + 1, coarsest)
        cut, floors = cost_of(packet, reach + moved), splat(np.float32(0), PIECE)
        for axis in range(columns):
            codes = convert(load(leaves.codes, start * columns + axis * size + first, PIECE), np.float32)
            values = fma(codes, length, corner[axis])
            store(decoded, axis * STRIDE, values)
            nearest = minimum(maximum(values, packet.hull[2 * axis]), packet.hull[2 * axis + 1])
            floors = add_gaps(space, floors, nearest - values)
        chosen = bits_within(floors, largest(cut)) & first_bits(size - first)
        if bit_count(chosen) > CROWDED and listed > 3 * packet.k:  # by now, few of those will be wanted
            chosen &= _wanted_rows(packet, decoded, cut)
        members = pointer(leaves.cells.members, start + first)
        before, listed = listed, _list_rows(packet, decoded, members, chosen, cut, listed)
        if listed > before:
            _keep_least(packet, before, listed)
            coarsest = max(coarsest, moved)
            reach = minimum(reach, ceiling_of(packet, coarsest))
    return Progress(reach, listed, coarsest)


@step
def _reaches_box(leaves: Leaves, packet: Packet, node: int, reach: Any, corners: Any) -> bool:
    """Whether any lane does. It writes the box to `corners`."""
    width, costs = leaves.boxes.shape[2], splat(np.float32(0), LANES)
    for at in range(0, width, BOX_LANES):
        for side in range(2):
            offsets = load(leaves.boxes, (2 * node + side) * width + at, BOX_LANES) - load(packet.origin, at, BOX_LANES)
            store(corners, side * MOST_COLUMNS + at, convert(offsets * packet.scale, np.float32))
    for axis in range(packet.columns):
        values = load(packet.queries, axis * LANES, LANES)
        nearest = minimum(maximum(values, corners[axis]), corners[MOST_COLUMNS + axis])
        costs = add_gaps(packet.space, costs, nearest - values)
    return bits(costs <= cost_of(packet, reach)) != 0


@step
def _reaches_side(leaves: Leaves, packet: Packet, parent: int, child: int, reach: Any) -> bool:
    """Whether any lane reaches the child's side of its parent's split."""
    axis = pointer(leaves.cells.splits.axis, parent)[0]
    plane = (pointer(leaves.cells.splits.value, parent)[0] - packet.origin[axis]) * packet.scale
    return bits((load(packet.queries, axis * LANES, LANES) - plane) * (1 - 2 * (child & 1)) <= reach) != 0


@step
def walk(leaves: Leaves, packet: Packet, home: Any, reach: Any) -> tuple[Progress, int]:
    """Climb from a leaf, and scan every leaf within reach. Returns also the number of those."""
    splits, progress, scanned = leaves.cells.splits, Progress(reach, 0, 0.0), 0
    corners, decoded = scratch(np.float32, CORNERS), scratch(np.float32, DECODED)
    for axis in range(packet.columns):
        decoded[axis * STRIDE + PIECE] = np.inf
    for rank in range(packet.k + 1):
        store(reinterpret(packet.keys, np.float32), rank * LANES, splat(np.float32(NO_COST), LANES))
    waiting, size = scratch(np.int64, STACK), 1
    waiting[0] = climbed = home
    while progress.listed <= LISTED:
        while climbed and not size:
            waiting[0], climbed = climbed ^ 1, np.int64(pointer(splits.parent, climbed)[0])
            if _reaches_side(leaves, packet, climbed, waiting[0], progress.reach):
                size = 1
        if not size:
            break
        size -= 1
        node = waiting[size]
        while _reaches_box(leaves, packet, node, progress.reach, corners):
            left = np.int64(pointer(splits.child, node)[0])
            if left == node:
                progress, scanned = _scan_leaf(leaves, packet, node, corners, decoded, progress), scanned + 1
                break
            near = left + (packet.origin[pointer(splits.axis, node)[0]] > pointer(splits.value, node)[0])
            waiting[size] = near ^ 1
            size, node = size + _reaches_side(leaves, packet, node, near ^ 1, progress.reach), near
    return progress, scanned
