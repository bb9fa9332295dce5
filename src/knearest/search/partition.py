"""Splits space into cells of nearby rows, and bounds the cost from a point to a cell. Both engines build on it.

The splits are chosen on a sample, so the rows themselves are read only twice: to find their cell, and by the engine.
Node 0 is the root; the two children of a node are numbered 2n and 2n + 1 for some n ≥ 1.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.calls import poll
from knearest.compiled.jit import kernel, step
from knearest.compiled.memory import fetch, frozen, load, pointer, scratch, store
from knearest.compiled.threads import run_spans, run_tasks
from knearest.compiled.vector import fma, lane_count, largest, magnitude, maximum, minimum, total
from knearest.metrics.geometry import Space
from knearest.search.coordinates import Points

MAX_DEPTH = 64
STACK = 4 * (MAX_DEPTH + 2)
VOTERS = 32  # sample rows that choose a node's split; the upper nodes use more
ROUTED_TOGETHER = 128  # independent walks hide each other's latency
POLLED_NODES = 4096  # between two looks for Ctrl-C
SAMPLES_A_RUN, MOST_RUNS = 4, 2**16
UNSPLIT_ROWS, UNSPLIT_COLUMNS = 384, 4  # a query can skip next to none of so few rows, in more columns than these
SORTED_TOGETHER = 2**16  # the fewest points that are worth a thread
TASK_VALUES = 2**18


class Splits(NamedTuple):
    """A point goes to `child[node] + (point[axis[node]] > value[node])`. A leaf is its own child."""

    axis: np.ndarray
    value: np.ndarray
    child: np.ndarray
    parent: np.ndarray


class Cells(NamedTuple):
    """The rows of a node are `members[starts[node]:starts[node + 1]]`; only leaves have any."""

    splits: Splits
    starts: np.ndarray
    members: np.ndarray


@step
def _widest_axis(sample: np.ndarray, voters: Any, count: int, means: Any, spreads: Any) -> int:
    """The column with the largest mean deviation among the voters, or -1 if they are all alike."""
    columns = sample.shape[1]
    for axis in range(columns):
        means[axis] = spreads[axis] = 0.0
    for voter in range(count):
        row = pointer(sample, voters[voter] * columns)
        for axis in range(columns):
            means[axis] += row[axis]
    first = pointer(sample, voters[0] * columns)
    for axis in range(columns):
        means[axis] /= count
    for voter in range(1, count):
        row = pointer(sample, voters[voter] * columns)
        for axis in range(columns):
            spreads[axis] += abs(row[axis] - means[axis]) if row[axis] != first[axis] else 0.0
    best, widest = -1, 0.0
    for axis in range(columns):
        if spreads[axis] > widest:
            best, widest = axis, spreads[axis]
    return best


@kernel
def _grow(sample: np.ndarray, order: np.ndarray, leaf_size: int, splits: Splits, moments: np.ndarray) -> int:
    """Split at the mean of the widest column, which falls between clusters. Returns the number of nodes."""
    columns = sample.shape[1]
    means, spreads = pointer(moments, 0), pointer(moments, columns)
    waiting, size, nodes = scratch(np.int64, STACK), 0, 2
    node, start, count, depth = 0, 0, len(order), 0
    while True:
        here, axis, low = pointer(order, start), -1, 0
        if count > leaf_size and depth < MAX_DEPTH and nodes + 2 <= len(splits.axis):
            for voters in (min(count, VOTERS + count // 64), count):
                if axis < 0:
                    axis = _widest_axis(sample, here, voters, means, spreads)
        if axis >= 0:
            column, value = pointer(sample, axis), means[axis]
            for at in range(count):
                row = here[at]
                here[at], here[low] = here[low], row
                low += column[row * columns] <= value
        if 0 < low < count:
            splits.axis[node], splits.value[node], splits.child[node] = axis, means[axis], nodes
            splits.parent[nodes] = splits.parent[nodes + 1] = node
            if nodes % POLLED_NODES == 0:
                poll()
            waiting[size], waiting[size + 1], waiting[size + 2], waiting[size + 3] = (
                nodes + 1,
                start + low,
                count - low,
                depth + 1,
            )
            node, count, depth, nodes, size = nodes, low, depth + 1, nodes + 2, size + 4
        elif size:
            size -= 4
            node, start, count, depth = waiting[size], waiting[size + 1], waiting[size + 2], waiting[size + 3]
        else:
            return nodes


@kernel
def _route(splits: Splits, points: np.ndarray, leaves: np.ndarray) -> None:
    axis, value, child = pointer(splits.axis, 0), pointer(splits.value, 0), pointer(splits.child, 0)
    nodes, rows = scratch(np.int64, ROUTED_TOGETHER), scratch(np.int64, ROUTED_TOGETHER)
    numbers, values, out = scratch(np.int64, ROUTED_TOGETHER), pointer(points, 0), pointer(leaves, 0)
    usual_depth = int(math.log2(len(splits.child)))
    for first in range(0, len(points), ROUTED_TOGETHER):
        for at in range(ROUTED_TOGETHER):
            nodes[at], numbers[at], rows[at] = 0, first + at, (first + at) * points.shape[1]
        walking, steps = min(ROUTED_TOGETHER, len(points) - first), usual_depth
        while walking:
            for _ in range(steps):
                for at in range(walking):
                    node = nodes[at]
                    nodes[at] = child[node] + (values[rows[at] + axis[node]] > value[node])
            still = 0
            for at in range(walking):  # those that have reached a leaf drop out
                node, number = nodes[at], numbers[at]
                out[number], nodes[still], numbers[still], rows[still] = node, node, number, rows[at]
                still += child[node] != node
            walking, steps = still, 2


@kernel
def _deal(leaves: np.ndarray, first: int, cursors: np.ndarray, order: np.ndarray) -> None:
    """Advance the cursor of each point's leaf. Unless `order` is empty, put the point's number there first."""
    places, out = pointer(cursors, 0), pointer(order, 0)
    for at in range(len(leaves)):
        leaf = leaves[at]
        if len(order):
            out[places[leaf]] = first + at
        places[leaf] += 1


def _unsplit(nodes: int) -> Splits:
    return Splits(
        np.zeros(nodes, np.int32), np.full(nodes, np.inf), np.arange(nodes, dtype=np.int32), np.zeros(nodes, np.int32)
    )


def grow_splits(sample: np.ndarray, leaf_size: int) -> Splits:
    """Splits that leave at most `leaf_size` rows of a shuffled sample in a leaf, where rows can be told apart."""
    splits = _unsplit(4 + min(2 * len(sample), 64 + 6 * len(sample) // leaf_size))
    order = np.arange(len(sample), dtype=np.int32)
    nodes = _grow(frozen(sample), order, leaf_size, splits, np.empty(2 * sample.shape[1]))
    return Splits(*(array[:nodes].copy() for array in splits))


def find_leaves(
    splits: Splits, span: Callable[[int, int], np.ndarray], count: int, columns: int, threads: int
) -> np.ndarray:
    """The leaf of each of `count` points, which `span(start, stop)` supplies."""
    leaves = np.zeros(count, np.int32)
    if len(splits.child) > 2:
        size = TASK_VALUES // (8 + columns)
        run_spans(
            lambda start, stop: _route(splits, frozen(span(start, stop)), leaves[start:stop]), count, size, threads
        )
    return leaves


def sort_by_leaf(splits: Splits, leaves: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each node starts, and the points in that order: a stable counting sort, with a stretch for each thread."""
    parts = max(1, min(threads, len(leaves) // SORTED_TOGETHER, len(leaves) // (4 * len(splits.axis))))
    size, order = -(-len(leaves) // parts), np.empty(len(leaves), np.int32)
    counts = np.zeros((parts, len(splits.axis) + 1), np.int32)
    run_spans(lambda a, b: _deal(leaves[a:b], a, counts[a // size], order[:0]), len(leaves), size, parts)
    cursors = np.ascontiguousarray(counts.T.cumsum(dtype=np.int32).reshape(-1, parts).T - counts)
    starts = cursors[0].copy()
    run_spans(lambda a, b: _deal(leaves[a:b], a, cursors[a // size], order), len(leaves), size, parts)
    return starts, order


def _sorted_into_cells(points: Points, rows: np.ndarray | None, cell_rows: int, samples_a_cell: int) -> Cells:
    if points.count <= max(3 * cell_rows // 2, UNSPLIT_ROWS if points.columns > UNSPLIT_COLUMNS else 0):
        splits = _unsplit(2)
    else:
        stride = max(1, min(cell_rows // samples_a_cell, points.count // 256))
        splits = grow_splits(points.sample(points.count // stride), 3 * cell_rows // (2 * stride))
    leaves = find_leaves(splits, points.span, len(points.data), points.columns, points.threads)
    starts, order = sort_by_leaf(splits, leaves if rows is None else leaves[rows], points.threads)
    return Cells(splits, starts, order if rows is None else rows[order])


def partition(points: Points, cell_rows: int, samples_a_cell: int, run_rows: int = 0) -> Cells:
    """Cells of about `cell_rows` rows each. Within them, runs of about `run_rows` members lie close together too."""
    rows = points.rows
    if run_rows:
        rows = _sorted_into_cells(points, rows, max(run_rows, points.count // MOST_RUNS), SAMPLES_A_RUN).members
    return _sorted_into_cells(points, rows, cell_rows, samples_a_cell)


def for_cells(points: Points, cells: Cells, work: Callable[[np.ndarray, np.ndarray, int, int], None]) -> None:
    """Call `work(coordinates, lines, first_node, stop_node)` on several threads, until every node is covered.

    `lines` says where in `coordinates` the members of those nodes are.
    """
    rows_a_task = max(1, TASK_VALUES // (8 + points.columns))
    inner = cells.starts.searchsorted(np.arange(rows_a_task, points.count, rows_a_task))
    cuts = sorted({0, *inner.tolist(), len(cells.starts) - 1})

    def run(nodes: tuple[int, int]) -> None:
        work(*points.source(cells.members[cells.starts[nodes[0]] : cells.starts[nodes[1]]]), *nodes)

    run_tasks(run, list(pairwise(cuts)), points.threads)


@step
def fetch_row(points: np.ndarray, row: int) -> None:
    fetch(pointer(points, row * points.shape[1]), points.shape[1])


@step
def grow_box(point: Any, box: Any, width: int, like: Any, first: bool) -> None:
    """Make a box, stored as its low then its high corner, take in a point. The `first` point starts it afresh."""
    for at in range(0, width, lane_count(like)):
        values = load(point, at, like)
        # Adding zero keeps LLVM from making masked stores of these, which are very slow on some processors.
        store(box, at, values if first else minimum(load(box, at, like), values) + 0.0)
        store(box, width + at, values if first else maximum(load(box, width + at, like), values) + 0.0)


@step
def add_gaps(space: int, costs: Any, gaps: Any) -> Any:
    """Add one more column's gaps to a vector of costs in one of the three norms."""
    if space == Space.L2:
        return fma(gaps, gaps, costs)
    return costs + magnitude(gaps) if space == Space.L1 else maximum(costs, magnitude(gaps))


@step
def box_cost(space: int, point: Any, low: Any, high: Any, width: int, zeros: Any) -> float:
    """The least cost from `point` to the box between two corners. All three are padded to `width`."""
    costs = zeros
    at = 0
    while not at or at < width:
        values = load(point, at, zeros)
        gaps = maximum(maximum(load(low, at, zeros) - values, values - load(high, at, zeros)), zeros)
        costs, at = add_gaps(space, costs, gaps), at + lane_count(zeros)
    return largest(costs) if space == Space.MAX else total(costs)
