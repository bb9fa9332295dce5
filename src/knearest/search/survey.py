"""Estimates from a sample how much of the data a query can skip."""

import math

import numpy as np

from knearest.compiled.jit import kernel
from knearest.compiled.memory import load, pointer, store
from knearest.compiled.vector import splat
from knearest.search.coordinates import Points, widened
from knearest.search.engine import padded
from knearest.search.partition import Splits, box_cost, find_leaves, grow_box, grow_splits, sort_by_leaf

LANES = 4
LEAF = 12  # sample rows; against one neighbour, a leaf this size is like a real one against ten
PROBES = 24


@kernel
def _count_visits(
    space: int, lines: np.ndarray, splits: Splits, starts: np.ndarray, boxes: np.ndarray
) -> tuple[int, int]:
    """The rows whose box, and whose whole cell, lies nearer to a probe than its nearest other row, over all probes.

    `boxes` is (nodes, 4, width): two corners of the box around a node's rows, and two of its cell.
    """
    width, zeros, in_boxes, in_cells = lines.shape[1], splat(0.0, LANES), 0, 0
    for node in range(len(boxes)):
        box, parent = pointer(boxes, 4 * node * width), splits.parent[node]
        for row in range(starts[node], starts[node + 1]):
            grow_box(pointer(lines, row * width), box, width, zeros, row == starts[node])
        if node > 1:
            for at in range(2 * width, 4 * width, LANES):
                store(box, at, load(boxes, 4 * parent * width + at, LANES))
            boxes[node, 3 - node % 2, splits.axis[parent]] = splits.value[parent]
    for probe in range(PROBES):
        own, nearest = probe * len(lines) // PROBES, np.inf
        point = pointer(lines, own * width)
        for row in range(len(lines)):
            if row != own:
                nearest = min(
                    nearest,
                    box_cost(space, point, pointer(lines, row * width), pointer(lines, row * width), width, zeros),
                )
        for corner in range(0, 4 * len(boxes), 2):
            low, count = pointer(boxes, corner * width), starts[corner // 4 + 1] - starts[corner // 4]
            if count and box_cost(space, point, low, pointer(low, width), width, zeros) <= nearest:
                in_boxes, in_cells = (in_boxes, in_cells + count) if corner % 4 else (in_boxes + count, in_cells)
    return in_boxes, in_cells


class Survey:
    """Shares of the rows that a query must look at, taken to follow a power law in the number of cells."""

    def __init__(self, points: Points) -> None:
        size, self.rows = (
            min(points.count, max(256, min(points.count // 48, 2**17 // points.columns, 4096))),
            points.count,
        )
        sample = points.sample(size)
        splits = grow_splits(sample, LEAF)
        starts, order = sort_by_leaf(splits, find_leaves(splits, lambda a, b: sample[a:b], size, points.columns, 1), 1)
        lines = widened(sample, order, padded(points.columns, LANES))
        boxes = np.empty((len(starts) - 1, 4, lines.shape[1]))
        boxes[0, 2], boxes[0, 3] = -np.inf, np.inf
        visits = _count_visits(int(points.geometry.space), lines, splits, starts, boxes)
        leaves = max(2, int(np.count_nonzero(np.diff(starts))))
        self.exponents = [math.log(max(1, count / PROBES / size * leaves), leaves) - 1 for count in visits]

    def leaf_share(self, leaf_rows: int) -> float:
        return max(self.rows / leaf_rows, 1) ** self.exponents[0]

    def block_share(self, block_rows: int) -> float:
        """The box around a thousand rows fills its cell, unlike the box around a few."""
        return max(self.rows / block_rows, 1) ** self.exponents[1]
