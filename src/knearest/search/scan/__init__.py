"""The scan engine, for rows that fill many dimensions: screen in bytes, confirm in float64.

Rows lie in blocks of neighbours, each with its own box and frame. A batch of queries visits the blocks, near ones
first. The queries that a block's box does not rule out are encoded in its frame, and run against its tiles.
No matrix of distances is written: a tile's results are compared with each query's threshold at once.

In L2 a cheaper gate may stand before the screen. The gate and the boxes see the *guide* coordinates, which are the
screen's own or, after a rotation, the leading principal axes.
"""

import numpy as np

from knearest.compiled.tiles import TILE_QUERIES, TILE_ROWS
from knearest.metrics.geometry import Geometry, Space
from knearest.search.collector import Collector
from knearest.search.coordinates import Points
from knearest.search.engine import ANY_WORK, Engine, padded
from knearest.search.ordering import spare_for
from knearest.search.partition import Splits, partition
from knearest.search.rotation import Rotation
from knearest.search.scan.blocks import Layout, encode_blocks
from knearest.search.scan.route import Queries, searcher
from knearest.search.scan.visitors import new_visitors
from knearest.search.screens import counts, norms
from knearest.search.screens.gate import GATE
from knearest.search.screens.screen import LANES

SCREENS = {
    Space.L1: norms.L1_SCREEN,
    Space.L2: norms.L2_SCREEN,
    Space.MAX: norms.MAX_SCREEN,
    Space.UNEQUAL: counts.UNEQUAL_SCREEN,
    Space.PRESENT_L2: counts.PRESENT_SCREEN,
}
SCREEN_TOLL, GATE_TOLL = 24, 4  # what a pair costs beyond its columns, in columns
SAMPLES_A_BLOCK = 24


class Scan(Engine):
    geometry: Geometry
    splits: Splits
    batch_work = ANY_WORK

    def __init__(
        self, points: Points, block_rows: int, guides: Points | None = None, rotation: Rotation | None = None
    ) -> None:
        """`guides` are the coordinates for a gate: `points` themselves, or what `rotation` makes of them."""
        screen = SCREENS[points.geometry.space]
        cells = partition(guides or points, block_rows, SAMPLES_A_BLOCK, 2 * TILE_ROWS if rotation else 0)
        fine = encode_blocks(points, cells, screen.rows)
        coarse = encode_blocks(guides, cells, GATE) if guides else fine
        self.layout = Layout(
            int(points.geometry.space),
            cells.starts,
            cells.members,
            fine,
            coarse,
            guides is not None,
            (coarse.columns + GATE_TOLL) / (fine.columns + SCREEN_TOLL),
            (rotation.stretch if rotation else 1.0) * (1 + 1e-12),
        )
        self.geometry, self.splits, self.rotation = points.geometry, cells.splits, rotation
        self.width, self.work_a_query = padded(points.columns, LANES), points.count * (fine.line_bytes + SCREEN_TOLL)
        self.best_batch = min(max(2**18 // coarse.line_bytes, 96), 384) // TILE_QUERIES * TILE_QUERIES
        self.search, self.gate_columns = searcher(screen), guides.columns if guides else 0

    def guides_of(self, points: np.ndarray) -> np.ndarray:
        return self.rotation.project(points) if self.rotation else points

    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        guides, slack = self.rotation.place(points) if self.rotation else (points, np.zeros(len(points)))
        route, visitors = spare_for(len(self.layout.starts)), new_visitors(self.layout, collector)
        self.search(self.layout, collector, Queries(points, guides, slack, homes), route, visitors)
