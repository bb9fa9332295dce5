"""Estimates from a sample how much of the data a query can skip."""

import numpy as np

from knearest.compiled.jit import kernel
from knearest.compiled.memory import load, pointer, store
from knearest.compiled.vector import splat
from knearest.search.coordinates import Points, widened
from knearest.search.engine import padded
from knearest.search.partition import Splits, box_cost, find_leaves, grow_splits, sort_by_leaf

LANES = 4
LEAF = 12  # sample rows; against one neighbour, a leaf this size is like a real one against ten
PROBES = 24


@kernel
def _count_visits(
    space: int, lines: np.ndarray, splits: Splits, starts: np.ndarray, boxes: np.ndarray, probes: np.ndarray
) -> int:
    """The rows in cells that lie nearer to a probe than its nearest other row, summed over the probes.

    Whole cells stand in for boxes, since a box around a few sample rows is much tighter than one around them all.
    """
    width, zeros, visits = lines.shape[1], splat(0.0, LANES), 0
    for node in range(2, len(boxes)):
        parent = splits.parent[node]
        for at in range(0, 2 * width, LANES):
            store(boxes, 2 * node * width + at, load(boxes, 2 * parent * width + at, LANES))
        boxes[node, 1 - node % 2, splits.axis[parent]] = splits.value[parent]
    for probe in probes:
        point, nearest = pointer(lines, probe * width), np.inf
        for row in range(len(lines)):
            other = pointer(lines, row * width)
            if row != probe:
                nearest = min(nearest, box_cost(space, point, other, other, width, zeros))
        for node in range(len(boxes)):
            low, count = pointer(boxes, 2 * node * width), starts[node + 1] - starts[node]
            if count and box_cost(space, point, low, pointer(low, width), width, zeros) <= nearest:
                visits += count
    return visits


class Survey:
    def __init__(self, points: Points) -> None:
        self.size = min(points.count, max(256, min(points.count // 48, 2**17 // points.columns, 4096)))
        sample = points.sample(self.size)
        splits = grow_splits(sample, LEAF)
        starts, order = sort_by_leaf(
            splits, find_leaves(splits, lambda a, b: sample[a:b], self.size, points.columns, 1)
        )
        lines = widened(sample, order, padded(points.columns, LANES))
        probes = np.arange(PROBES) * self.size // PROBES
        boxes = np.empty((len(starts) - 1, 2, lines.shape[1]))
        boxes[0, 0], boxes[0, 1] = -np.inf, np.inf
        self.leaves = int(np.count_nonzero(np.diff(starts)))
        visits = _count_visits(int(points.geometry.space), lines, splits, starts, boxes, probes)
        self.visited = max(1.0, visits / PROBES / self.size * self.leaves)

    def share_visited(self, cells: float) -> float:
        """The share of that many cells that a query must look into, if it follows a power law in their number."""
        exponent = np.log(self.visited) / np.log(max(self.leaves, 2))
        return min(1.0, max(cells, 1) ** (exponent - 1))
