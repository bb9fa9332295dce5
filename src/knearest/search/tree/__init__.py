"""The tree engine, for rows that fill few dimensions."""

from functools import cached_property, partial

import numpy as np

from knearest.search.collector import Collector
from knearest.search.coordinates import Points
from knearest.search.engine import Engine, check_range, padded
from knearest.search.partition import for_cells, partition
from knearest.search.tree import packets
from knearest.search.tree.climb import MOST_COLUMNS, search_singly
from knearest.search.tree.leaves import BOX_LANES, LEAF_LANES, Leaves, enclose, encode

__all__ = ["LEAF_ROWS", "MOST_COLUMNS", "Tree"]

# Rows in a leaf, on average. Scanning a row costs far less than a branch of the walk, so leaves are large. Smaller
# ones pay only in few columns, and only while the rows fit the cache, since each further leaf slows the build.
SMALL_LEAF_ROWS, LEAF_ROWS, CACHED_ROWS = 80, 128, 2**18
ROWS_A_SAMPLE = 16  # of the sample that places the splits


class Tree(Engine):
    best_batch, most_slots = 6144, packets.LANES
    batch_bytes = 2**21  # its queries are quick, so their lines had better stay in cache

    def __init__(self, points: Points, visited: float) -> None:
        """`visited` is the number of rows that a query is expected to look at."""
        columns, geometry = points.columns, points.geometry
        leaf_rows = SMALL_LEAF_ROWS if points.count <= CACHED_ROWS and columns <= BOX_LANES else LEAF_ROWS
        cells = partition(points, leaf_rows, leaf_rows // ROWS_A_SAMPLE)
        nodes, count = len(cells.splits.child), len(cells.members)
        self.geometry, self.splits, self.width = geometry, cells.splits, padded(columns, BOX_LANES)
        self.work_a_query = int(visited * (columns + 8) * 16)
        self.leaves = Leaves(
            cells,
            columns,
            int(geometry.space),
            geometry.faithful,
            np.zeros((nodes, 2, self.width)),
            np.zeros((nodes, 2)),
            np.zeros(count * columns + LEAF_LANES, np.uint16),
        )
        for_cells(points, cells, partial(encode, self.leaves))
        enclose(cells.splits.child, self.leaves.boxes, columns)
        check_range(self.leaves.boxes[0])

    @cached_property
    def extent(self) -> float:
        return packets.extent_of(self.leaves)

    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        if packets.may_serve(self.leaves, collector, homes) and self.extent:
            packets.packet_searcher(self.leaves.space)(self.leaves, self.extent, collector, points, homes)
            if collector.states["found"].all():
                return
        search_singly(self.leaves, collector, points, homes)
