"""The one place that chooses an engine. Costs here are rough counts of processor cycles."""

from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from knearest.compiled.target import TARGET
from knearest.metrics.geometry import NORMS, Geometry, Space
from knearest.search.bits import Bits
from knearest.search.coordinates import KEPT_BYTES, Points
from knearest.search.engine import Engine, OutOfRangeError
from knearest.search.inverted import Inverted
from knearest.search.plain import Plain
from knearest.search.rotation import MOST_AXES, TEACHERS, Rotation
from knearest.search.scan import Scan
from knearest.search.survey import Survey
from knearest.search.tree import LEAF_ROWS, MOST_COLUMNS, Tree

FEW_COLUMNS = 6  # up to here a tree is never far behind, and the scan's bytes a row would outweigh the data
FEW_ROWS = 1024  # up to here a survey would cost more than a wrong choice
SCAN_TOLL = 6000  # a query: lacking upper bounds, a scan offers and confirms more rows than a tree
PROBES = 24  # queries that show whether a rotation would serve the rest
ROTATED_BYTES = 2**26 + 2**25  # the most that a search may add to an index


def _scan_cost(columns: Any) -> Any:
    """For one query and one row."""
    return (columns + 24) / TARGET.byte_products


def _block_rows(survey: Survey, rows: int, columns: int) -> tuple[int, float]:
    """The best size of block for a scan, and its cost a query. Small blocks are skipped more, but each costs a toll."""
    sizes = (256, 512, 1024, 2048, 4096, 8192)
    costs = [
        rows / size * (columns / 2 + 30 + survey.block_share(size) * (size * _scan_cost(columns) + 2 * columns + 100))
        for size in sizes
    ]
    return sizes[int(np.argmin(costs))], min(costs) + SCAN_TOLL


def prefers_tree(columns: int, tree_cost: float, scan_cost: float) -> bool:
    return columns <= FEW_COLUMNS or (columns <= MOST_COLUMNS and tree_cost < scan_cost)


def choose_engine(points: Points) -> tuple[Engine, float]:
    """The engine for some points, and the share of them that a query is expected to look at."""
    rows, columns = points.count, points.columns
    if points.geometry.space == Space.BIT_RATIO:
        return Bits(points), 1.0
    if points.geometry.space not in NORMS:
        return Scan(points, 4096), 1.0
    if columns <= FEW_COLUMNS or rows <= FEW_ROWS:
        visited, share, block_rows = float(min(rows, 50 * 2 ** min(columns, 30))), 1.0, FEW_ROWS
        scan_cost = rows * _scan_cost(columns) + SCAN_TOLL
    else:
        survey = Survey(points)
        block_rows, scan_cost = _block_rows(survey, rows, columns)
        visited, share = rows * survey.leaf_share(LEAF_ROWS), survey.block_share(block_rows)
    if prefers_tree(columns, visited * (0.65 * columns + 1), scan_cost):
        return Tree(points, visited), visited / rows
    return Scan(points, block_rows), share


def gpu_package() -> Any:
    """The GPU engine is an optional layer above this one, loaded only when a device is asked for."""
    return import_module("knearest.gpu")


class Plan:
    """The engine for the given `rows` of `data` (or all), and what its queries have earned since."""

    def __init__(
        self, data: np.ndarray, rows: np.ndarray | None, geometry: Geometry | None, device: str, threads: int
    ) -> None:
        self.data, self.rows, self.share, self.tail_work = data, rows, 1.0, 0
        self.rotation: Rotation | None = None
        self.rotated_share = 1.0
        self.rotated: tuple[int, Engine] | None = None  # the number of axes, and an engine on them
        self.engine: Engine
        if geometry is not None:
            if device != "cpu":
                self.engine = gpu_package().make_engine(Points(data, rows, geometry, threads, keep=False), device)
                return
            with suppress(OutOfRangeError):
                self.engine, self.share = choose_engine(Points(data, rows, geometry, threads))
                return
        self.engine = Plain(np.arange(len(data)) if rows is None else rows, data.shape[1])

    def is_outgrown(self, work: int) -> bool:
        """Count `work` spent on rows added since. Whether the total would have paid for a new plan."""
        self.tail_work += work
        return self.tail_work > len(self.data) * (self.data.shape[1] + 32) * 768

    def _widths(self, engine: Scan, most: int) -> np.ndarray:
        """The numbers of axes worth trying that keep an index of float32 within 1.6 times its data."""
        most = min(most, int(1.1 * engine.blocks.columns) - 32, ROTATED_BYTES // engine.count - 16)
        return np.arange(16, most + 1, 16)

    def may_rotate(self, queries: int) -> bool:
        """Whether a search is long enough to pay many times over for trying principal axes."""
        engine = self.engine
        if queries < 256 or not isinstance(engine, Scan) or engine.geometry.space != Space.L2 or engine.count < 8192:
            return False
        columns = engine.blocks.columns
        axes = min(columns, MOST_AXES)
        trial = 10**7 + (self.rotation is None) * (min(TEACHERS, 12 * columns) * columns * axes / 4 + 2 * axes**3)
        in_range = 1e-10 < np.abs(engine.blocks.boxes).max() < 1e15
        return bool(
            in_range
            and self._widths(engine, axes).size
            and queries * engine.count * self.share * _scan_cost(columns) > 12 * trial
        )

    def engine_for(self, probes: np.ndarray, limits: np.ndarray, queries: int, threads: int) -> Engine:
        """The fastest engine for queries like `probes`, whose k-th distances are `limits`, its building included."""
        engine, rotated = self.engine, self.rotated
        assert isinstance(engine, Scan)
        rows, columns = engine.count, engine.blocks.columns
        if (rotation := self.rotation) is None:
            rotation = self.rotation = Rotation(Points(self.data, self.rows, engine.geometry, threads, keep=False))
            if len(rotation.axes):
                survey = Survey(Points(self.data, self.rows, rotation.geometry(128), threads, keep=False))
                self.rotated_share = survey.block_share(1024)
        if not (widths := self._widths(engine, len(rotation.axes))).size:
            return engine
        confirming = 250 + self.data[0].nbytes / 3
        survivors = rotation.survivors(probes, limits, widths)
        searching = rows * (self.rotated_share * _scan_cost(widths) + survivors * confirming) + columns * widths / 12
        passes = np.where(4 * len(self.data) * widths > KEPT_BYTES, 2, 1)
        building = rows * (passes * columns * (widths / 12 + 3) + 8 * widths) * (widths != (rotated and rotated[0]))
        costs = queries * searching + building
        if costs.min() > 0.85 * queries * rows * (self.share * _scan_cost(columns) + survivors[-1] * confirming / 2):
            return engine
        axes = int(widths[costs.argmin()])
        if rotated is None or rotated[0] != axes:
            self.rotated = None
            self.rotated = rotated = (
                axes,
                choose_engine(Points(self.data, self.rows, rotation.geometry(axes), threads))[0],
            )
        return rotated[1]


def choose_sparse_engine(data: Any, rows: np.ndarray, geometry: Geometry | None) -> Engine:
    """The engine for the given `rows` of a CSR matrix."""
    if geometry is not None and geometry.faithful and geometry.space in (Space.L1, Space.L2):
        return Inverted(data, rows, geometry, unit=geometry.embed is not None)
    return Plain(rows, 16 * data.nnz // data.shape[0])
