"""The scan engine, for rows that fill many dimensions: screen in bytes, confirm in float64.

Rows lie in blocks of neighbours, each with its own box and frame. A batch of queries visits the blocks, near ones
first. The queries that a block's box does not rule out are encoded in its frame, and run against its tiles.
No matrix of distances is written: a tile's results are compared with each query's threshold at once.
"""

from typing import Any

import numpy as np

from knearest.compiled.memory import aligned_zeros
from knearest.compiled.tiles import TILE_QUERIES, TILE_ROWS
from knearest.metrics.geometry import Geometry, Space
from knearest.search.collector import Collector
from knearest.search.coordinates import Points
from knearest.search.engine import Engine, check_range, padded
from knearest.search.ordering import spare_for
from knearest.search.partition import for_cells, partition
from knearest.search.scan.blocks import Blocks, encoder
from knearest.search.scan.visits import PARTY, Visitors, searcher
from knearest.search.screens import counts, norms
from knearest.search.screens.screen import LANES, QUERY_TERMS, ROW_TERMS

SCREENS = {
    Space.L1: norms.L1_SCREEN,
    Space.L2: norms.L2_SCREEN,
    Space.MAX: norms.MAX_SCREEN,
    Space.UNEQUAL: counts.UNEQUAL_SCREEN,
    Space.PRESENT_L2: counts.PRESENT_SCREEN,
}
SPARE_BYTES = 64  # an encoder may write this far past the end of its line


class Scan(Engine):
    geometry: Geometry

    def __init__(self, points: Points, block_rows: int) -> None:
        geometry, columns, cells = points.geometry, points.columns, partition(points, block_rows, 24)
        self.geometry, self.screen, self.splits = geometry, SCREENS[geometry.space], cells.splits
        sizes = np.diff(cells.starts)
        first_tiles = np.r_[0, np.cumsum(-(-sizes // TILE_ROWS))]
        nodes, tiles, line_bytes = (
            len(sizes),
            first_tiles[-1],
            self.screen.recipe.line_bytes(self.screen.payload(columns)),
        )
        self.width = padded(columns, LANES)
        self.count, self.work_a_query = points.count, points.count * (line_bytes + 24)
        self.best_batch = min(max(2**18 // line_bytes, 96), 384) // TILE_QUERIES * TILE_QUERIES
        self.blocks = Blocks(
            cells,
            columns,
            int(geometry.space),
            line_bytes,
            first_tiles,
            np.zeros((nodes, 3, self.width)),
            np.ones(nodes),
            np.zeros((nodes, 2)),
            aligned_zeros(tiles * TILE_ROWS * line_bytes, np.uint8),
            aligned_zeros(tiles * ROW_TERMS * TILE_ROWS, np.float32).reshape(tiles, ROW_TERMS, TILE_ROWS),
        )
        encode = encoder(self.screen)

        def encode_cells(*cells: Any) -> None:
            encode(self.blocks, *cells, np.zeros(4 * self.width), np.zeros(line_bytes + SPARE_BYTES, np.uint8))

        for_cells(points, cells, encode_cells)
        check_range(self.blocks.boxes)
        self.search = searcher(self.screen)

    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        room = len(points) + TILE_QUERIES
        visitors = Visitors(
            np.empty(room, np.int32),
            np.zeros(room * self.blocks.line_bytes, np.uint8),
            np.zeros(room + PARTY, np.int32),
            np.zeros((room, QUERY_TERMS), np.float32),
            np.empty((room, 2)),
            aligned_zeros(room * TILE_ROWS, np.float32) if room > PARTY else np.zeros(room * TILE_ROWS, np.float32),
            np.empty(self.width, np.float32),
            np.empty(self.blocks.line_bytes + SPARE_BYTES, np.uint8),
        )
        route = spare_for(len(self.blocks.units))
        self.search(self.blocks, collector, points, homes, route, visitors)
