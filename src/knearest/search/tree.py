"""The tree engine, for rows that fill few dimensions.

A query starts at its own leaf and climbs, entering only the cells that the bound allows. A leaf holds its rows by
column, as 16-bit steps from the corner of its box, and is scanned 16 rows at a time.

The bounds. Rounding to steps moves a row by under 0.51 steps a column, so by at most e in all. If the scan finds a
distance a, the true one is within a ± e. For L2 and any δ > 0, (a ± e)² is within δa² + (1 + 1/δ)e² of a², so no root
is needed. Either way the true cost is within `share` × cost + `spread` of the cost found.
"""

from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import kernel, step
from knearest.compiled.memory import frozen, load, pointer, scratch, store
from knearest.compiled.threads import run_spans
from knearest.compiled.vector import (
    bits,
    convert,
    first_bits,
    fma,
    lane,
    lane_list,
    largest,
    lowest_bit,
    maximum,
    minimum,
    shuffle,
    splat,
    where,
)
from knearest.metrics.geometry import Geometry, Space
from knearest.search.collector import BURST, Collector, begin, candidates_of, is_due, settle, state_of
from knearest.search.engine import Engine, check_range, padded
from knearest.search.partition import MAX_DEPTH, Cells, add_gaps, box_cost, fit_box, partition

MOST_COLUMNS = 256
LANES, BOX_LANES, STEPS = 16, 4, 65535
NEAR_DELTA, FAR_DELTA, FAR = 2e-4, 2e-6, 1e10  # δ is best near e / a; FAR is a cost in steps
STACK = MAX_DEPTH + 2

# The k lowest upper bounds so far stay sorted in one vector, after -inf in the places that k leaves over. Place i
# lies in lane i // 4 of quarter i % 4, so moving every value up a place shuffles only one quarter.
CEILINGS = 32
PLACES = np.array([4 * (position % 8) + position // 8 for position in range(CEILINGS)], np.float32)
LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
ONE_PLACE_UP = lane_list([CEILINGS, *range(24, 31), *range(24)])


class Leaves(NamedTuple):
    cells: Cells
    columns: int
    space: int
    faithful: bool
    boxes: np.ndarray  # (nodes, 2, padded columns)
    steps: np.ndarray  # for each leaf, the length of a step and its inverse
    codes: np.ndarray  # each leaf's (columns, rows), at its start × columns


@kernel
def _encode(points: np.ndarray, leaves: Leaves, first_node: int, last_node: int) -> None:
    columns, members, width = leaves.columns, leaves.cells.members, leaves.boxes.shape[2]
    for node in range(first_node, last_node):
        start, count = leaves.cells.starts[node], leaves.cells.starts[node + 1] - leaves.cells.starts[node]
        if not count:
            continue
        low, high = pointer(leaves.boxes, 2 * node * width), pointer(leaves.boxes, (2 * node + 1) * width)
        fit_box(points, members, start, start + count, low, high)
        size = 1e-150
        for axis in range(columns):
            size = max(size, (high[axis] - low[axis]) / STEPS, abs(low[axis]) * 1e-15)
        leaves.steps[node, 0], leaves.steps[node, 1] = size, 1 / size
        codes, rows, per_step = pointer(leaves.codes, start * columns), pointer(members, start), 1 / size
        for axis in range(columns):
            values, corner = pointer(points, axis), low[axis]
            for at in range(count):
                codes[axis * count + at] = np.int32((values[rows[at] * columns] - corner) * per_step + 0.5)


@kernel
def _enclose(child: np.ndarray, boxes: np.ndarray, columns: int) -> None:
    """Fit each inner node's box around its children's, which have higher numbers."""
    for node in range(len(child) - 1, -1, -1):
        left = child[node]
        if left != node:
            for axis in range(columns):
                boxes[node, 0, axis] = min(boxes[left, 0, axis], boxes[left + 1, 0, axis])
                boxes[node, 1, axis] = max(boxes[left, 1, axis], boxes[left + 1, 1, axis])


@step
def _scan_rows(space: int, codes: Any, count: int, columns: int, local: Any, rows: int, costs: Any) -> Any:
    """Write the costs, in steps, of `rows` rows of a leaf that has `count`. Returns the least in each lane."""
    least = splat(np.float32(np.inf), LANES)
    for at in range(0, rows, LANES):
        sums = splat(np.float32(0), LANES)
        for axis in range(columns):
            sums = add_gaps(space, sums, convert(load(codes, axis * count + at, LANES), np.float32) - local[axis])
        sums = where(load(LANE_NUMBERS, 0, LANES) < rows - at, sums, np.inf)
        store(costs, at, sums)
        least = minimum(least, sums)
    return least


@step
def _kth_least(values: Any, k: int) -> float:
    lanes, below = scratch(np.float32, LANES), splat(np.int32(0), LANES)
    store(lanes, 0, values)
    for at in range(LANES):
        below += convert(lanes[at] < values, np.int32)
    return largest(where(below < k, values, 0.0))


@step
def _scan_leaf(
    leaves: Leaves, collector: Collector, query: int, point: Any, node: int, floor: float, ceilings: Any, capped: bool
) -> Any:
    """Offer a leaf's rows. If `capped`, also lower the bound to the k-th upper bound. Returns the new ceilings."""
    state, space, columns, width = state_of(collector, query), leaves.space, leaves.columns, leaves.boxes.shape[2]
    start = np.int64(pointer(leaves.cells.starts, node)[0])
    count = pointer(leaves.cells.starts, node)[1] - start
    size, per_step = pointer(leaves.steps, 2 * node)[0], pointer(leaves.steps, 2 * node)[1]
    local, costs = scratch(np.float32, MOST_COLUMNS), scratch(np.float32, BURST)
    for at in range(0, width, BOX_LANES):
        offsets = load(point, at, BOX_LANES) - load(leaves.boxes, 2 * node * width + at, BOX_LANES)
        store(local, at, convert(offsets * per_step, np.float32))
    share, slack = (columns + 8) * 2.0**-22, 2 * state.slack
    if space == Space.L2:
        unit, per_unit = size * size, per_step * per_step
        delta, over_delta = (FAR_DELTA, 1 / FAR_DELTA) if floor * per_unit > FAR else (NEAR_DELTA, 1 / NEAR_DELTA)
        share, spread, slack = share + delta, 0.27 * columns * over_delta, slack * slack * 1.01 * over_delta
    else:
        unit, per_unit, spread = size, per_step, 0.52 * (columns if space == Space.L1 else 1)
    # Ceilings are float32. Raising a tiny one, or letting a huge one overflow, only loosens it.
    upper_gain = np.float32(min(max(unit, 1e-30), 1e30) * (1 + 3 * share))
    upper_base = np.float32(max(unit, 1e-30) * spread * 1.01 + slack if unit < 1e30 else np.inf)
    for first in range(0, count, BURST):
        if is_due(state):
            settle(collector, query, 0, False)
        rows = min(count - first, BURST)
        least = _scan_rows(space, pointer(leaves.codes, start * columns + first), count, columns, local, rows, costs)
        if capped and state.bound == np.inf and collector.k <= LANES:
            state.bound = _kth_least(least, collector.k) * upper_gain + upper_base
        cut = np.float32((state.bound * per_unit + spread) * (1 + 2 * share))
        hits = bits(load(costs, 0, BURST) <= cut) & first_bits(rows)
        members, pending = pointer(leaves.cells.members, start + first), state.pending
        lower_bounds, candidates = candidates_of(collector, 0)
        while hits:
            at = lowest_bit(hits)
            hits &= hits - 1
            lower_bounds[pending] = min(costs[at], np.float32(1e38)) * (unit * (1 - share)) - spread * unit
            candidates[pending] = members[at]
            pending += 1
            upper = fma(splat(costs[at], CEILINGS), upper_gain, upper_base)
            ceilings = minimum(ceilings, maximum(shuffle(ceilings, -np.inf, ONE_PLACE_UP), upper))
        state.pending = pending
        if capped:
            state.bound = min(state.bound, lane(ceilings, CEILINGS - 1))
    return ceilings


@kernel
def _search(leaves: Leaves, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
    splits, space, width = leaves.cells.splits, leaves.space, leaves.boxes.shape[2]
    axis, value = pointer(splits.axis, 0), pointer(splits.value, 0)
    child, parent = pointer(splits.child, 0), pointer(splits.parent, 0)
    waiting, floors = scratch(np.int64, STACK), scratch(np.float64, STACK)
    capped = leaves.faithful and collector.k <= CEILINGS
    no_ceilings = where(
        load(PLACES, 0, CEILINGS) < CEILINGS - collector.k, splat(np.float32(-np.inf), CEILINGS), np.inf
    )
    for query in range(len(homes)):
        state, point, ceilings = begin(collector, query), pointer(points, query * width), no_ceilings
        if capped:
            state.due = collector.costs.shape[1] - BURST
        climbed = np.int64(homes[query])
        waiting[0], floors[0], size = climbed, 0.0, 1
        while size or climbed:
            if size:
                size -= 1
                node, floor = waiting[size], floors[size]
            else:
                node, climbed = climbed ^ 1, np.int64(parent[climbed])
                gap = point[axis[climbed]] - value[climbed]
                floor = gap * gap if space == Space.L2 else abs(gap)
            while not floor > state.bound:
                box = pointer(leaves.boxes, 2 * node * width)
                floor = box_cost(space, point, box, width, splat(0.0, BOX_LANES))
                if floor > state.bound:
                    break
                if child[node] == node:
                    ceilings = _scan_leaf(leaves, collector, query, point, node, floor, ceilings, capped)
                    break
                gap = point[axis[node]] - value[node]
                node = np.int64(child[node] + (gap > 0))
                waiting[size], floors[size] = node ^ 1, gap * gap if space == Space.L2 else abs(gap)
                size += floors[size] <= state.bound
        settle(collector, query, 0, True)


class Tree(Engine):
    def __init__(self, points: np.ndarray, rows: np.ndarray | None, geometry: Geometry, threads: int) -> None:
        columns = points.shape[1]
        cells = partition(points, rows, 48 if columns <= 4 else 96, 8, threads)
        nodes, count = len(cells.splits.child), len(cells.members)
        self.geometry, self.splits, self.width = geometry, cells.splits, padded(columns, BOX_LANES)
        self.work_a_query = min(count, 100 * 2 ** min(columns, 20)) * columns * 4
        self.leaves = Leaves(
            cells,
            columns,
            int(geometry.space),
            geometry.faithful,
            np.zeros((nodes, 2, self.width)),
            np.empty((nodes, 2)),
            np.zeros(count * columns + LANES, np.uint16),
        )
        points = frozen(points)
        run_spans(lambda a, b: _encode(points, self.leaves, a, b), nodes, 2048 // columns, threads)
        _enclose(cells.splits.child, self.leaves.boxes, columns)
        check_range(self.leaves.boxes[0])

    def slots(self, queries: int) -> int:
        return 1

    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        _search(self.leaves, collector, points, homes)
