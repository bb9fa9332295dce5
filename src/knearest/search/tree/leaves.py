"""The tree's leaves: rows by column, as 16-bit steps from the corner of the leaf's box, and what those prove.

Rounding to steps moves a row by about half a step in each column, so by at most some e in all. If a scan finds a
distance a, the true one is within a ± e. For L2 and any δ > 0, (a ± e)² is within δa² + (1 + 1/δ)e² of a², so no root
is needed. Either way, the true cost is within `share` × cost + `spread` of the cost found.

Constants such as 0.51 and 1.01 are those values with room for float32's rounding. An upper bound widens by three
shares, not one, so that the `cut` made from it and the `lower_bound` compared with it still admit the same row.
"""

from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import kernel, step
from knearest.compiled.memory import pointer, scratch, store
from knearest.compiled.vector import convert, lane_count, largest, smallest, splat, where
from knearest.metrics.geometry import Space
from knearest.search.partition import Cells, fetch_row

LEAF_LANES = 32  # rows scanned at a time: enough registers to hide the latency of each column's sum
BOX_LANES, STEPS = 4, 65535
NEAR_DELTA, FAR_DELTA = 2e-4, 2e-6  # δ is best near e / a


class Leaves(NamedTuple):
    cells: Cells
    columns: int
    space: int
    faithful: bool
    boxes: np.ndarray  # (nodes, 2, padded columns)
    steps: np.ndarray  # for each leaf, the length of a step and its inverse
    codes: np.ndarray  # each leaf's (columns, rows), at its start × columns


@kernel
def encode(leaves: Leaves, points: np.ndarray, members: np.ndarray, first_node: int, stop_node: int) -> None:
    columns, starts, width = leaves.columns, leaves.cells.starts, leaves.boxes.shape[2]
    for node in range(first_node, stop_node):
        start, count = starts[node] - starts[first_node], starts[node + 1] - starts[node]
        if not count:
            continue
        codes, rows = pointer(leaves.codes, starts[node] * columns), pointer(members, start)
        low, high, size = pointer(leaves.boxes, 2 * node * width), pointer(leaves.boxes, (2 * node + 1) * width), 1e-150
        for at in range(start + count, min(start + 2 * count, len(members))):
            fetch_row(points, members[at])  # for the next leaf
        for axis in range(columns):
            values, least, most = pointer(points, axis), np.inf, -np.inf
            for at in range(count):
                value = np.float64(values[rows[at] * columns])
                least, most = value if value < least else least, value if value > most else most
            low[axis], high[axis], size = least, most, max(size, (most - least) / STEPS, abs(least) * 1e-15)
        leaves.steps[node, 0], leaves.steps[node, 1] = size, 1 / size
        for axis in range(columns):
            values, corner, per_step = pointer(points, axis), low[axis], 1 / size
            for at in range(count):
                codes[axis * count + at] = np.int32((values[rows[at] * columns] - corner) * per_step + 0.5)


@kernel
def enclose(child: np.ndarray, boxes: np.ndarray, columns: int) -> None:
    """Fit each inner node's box around its children's, which have higher numbers."""
    for node in range(len(child) - 1, -1, -1):
        left = child[node]
        if left != node:
            for axis in range(columns):
                boxes[node, 0, axis] = min(boxes[left, 0, axis], boxes[left + 1, 0, axis])
                boxes[node, 1, axis] = max(boxes[left, 1, axis], boxes[left + 1, 1, axis])


class Margins(NamedTuple):
    """Turns costs in steps into bounds on true costs, and back."""

    unit: float  # the cost of one step
    per_unit: float
    share: float
    spread: float
    slack: float  # what the coordinates' own error adds to an upper bound


@step
def margins_of(leaves: Leaves, node: int, moved: float, slack: float, far: bool) -> Margins:
    """For a node's steps, where rounding has `moved` each column by up to so many. `far` suits costs above 1e10."""
    size, per_step, columns = pointer(leaves.steps, 2 * node)[0], pointer(leaves.steps, 2 * node)[1], leaves.columns
    share = (columns + 8) * 2.0**-22  # float32's rounding
    if leaves.space != Space.L2:
        return Margins(size, per_step, share, moved * (columns if leaves.space == Space.L1 else 1), 2 * slack)
    delta, factor = (FAR_DELTA, 1.01 / FAR_DELTA) if far else (NEAR_DELTA, 1.01 / NEAR_DELTA)
    return Margins(
        size * size, per_step * per_step, share + delta, moved * moved * columns * factor, 4 * slack * slack * factor
    )


@step
def lower_bound(margins: Margins, cost: float) -> float:
    return cost * (margins.unit * (1 - margins.share)) - margins.spread * margins.unit


@step
def upper_line(margins: Margins) -> tuple[float, float]:
    """No row is farther than one found at `cost` unless its true cost exceeds gain × cost + base."""
    return margins.unit * (1 + 3 * margins.share), margins.unit * margins.spread * 1.01 + margins.slack


@step
def cut_for(margins: Margins, bound: float) -> np.float32:
    """The highest cost in steps of a row that may be within `bound`."""
    return np.float32((bound * margins.per_unit + margins.spread) * (1 + 2 * margins.share))


@step
def kth_least(values: Any, k: int) -> float:
    """Of a float32 vector. Given the least cost in each lane, it is a quick ceiling on the k-th cost."""
    if k == 1:
        return smallest(values)
    lanes, below = scratch(np.float32, LEAF_LANES), splat(np.int32(0), values)
    store(lanes, 0, values)
    for at in range(lane_count(values)):
        below += convert(lanes[at] < values, np.int32)
    return largest(where(below < k, values, 0.0))
