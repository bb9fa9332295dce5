"""The one place that chooses an engine. Costs here are rough counts of processor cycles."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from knearest.compiled.target import TARGET
from knearest.compiled.tiles import DOT_PRODUCT, GATE_PRODUCT
from knearest.metrics.geometry import NORMS, Geometry, Space
from knearest.search import apart
from knearest.search.bits import Bits
from knearest.search.coordinates import Points
from knearest.search.engine import Engine
from knearest.search.inverted import Inverted
from knearest.search.plain import Plain
from knearest.search.rotation import AXES_TOGETHER, Rotation, Trial
from knearest.search.scan import GATE_TOLL, SCREEN_TOLL, Scan
from knearest.search.screens import gate
from knearest.search.survey import Survey
from knearest.search.tree import LEAF_ROWS, MOST_COLUMNS, Tree

FEW_COLUMNS = 6  # up to here a tree is never far behind, and the scan's bytes a row would outweigh the data
FEW_ROWS = 1024  # up to here a survey would cost more than a wrong choice
SCAN_TOLL = 6000  # a query: lacking upper bounds, a scan offers and confirms more rows than a tree
ROTATED_ROWS, ROTATED_COLUMNS = 4096, 24  # the least for which principal axes are tried
FIRST_AXES, MOST_AXES = 64, 256
WAITING_VALUES = 5 * 10**7  # up to here, an engine is small enough to be built by a search
EARNING_PASSES = 800  # passes of a query over all rows, which repay building a gate
GATE_BYTES, NARROW_GATE = 2**27, 32  # a gate takes no more memory than the first, unless it is as narrow as the second
ROW_BYTES = 14  # what a scan keeps for a row beside its codes: its number, its terms and a share of its block's frames
STALENESS = 2.0  # the rows that pass while bounds still fall, over those that the final bound would let pass
GATE_GAIN = 0.9  # the most that a search with a gate may cost, for it to be built


def _scan_cost(columns: int) -> float:
    """For one query and one row."""
    return (columns + SCREEN_TOLL) / TARGET.byte_products


def _gate_cost(axes: Any) -> Any:
    return (axes + GATE_TOLL) / TARGET.byte_products


def _gated_cost(axes: Any, columns: int, survivors: Any, share: float) -> Any:
    """As `_scan_cost`, among the `share` of rows that is looked at. Rows that pass the gate tend to share tiles."""
    tiles = (STALENESS * survivors) ** (1 / (1 + 0.045 * math.log2(TARGET.tile_rows) ** 2))
    return _gate_cost(axes) + np.minimum(tiles / share, 1) * _scan_cost(columns)


def _tree_cost(visited: float, columns: int) -> float:
    """For one query. Wider vectors help only with the first columns: larger leaves wait for the cache."""
    spared = min(columns, 16) * (1 - 8 / max(8, TARGET.lanes))
    return visited * (0.52 * (columns - spared) + 0.8)


def _block_rows(survey: Survey, rows: int, columns: int, pair_cost: float) -> tuple[int, float]:
    """The best size of block for a scan, and its cost a query. Small blocks are skipped more, but each costs a toll."""
    sizes = (256, 512, 1024, 2048, 4096)
    costs = [
        rows / size * (columns / 2 + 30 + survey.block_share(size) * (size * pair_cost + 2 * columns + 100))
        for size in sizes
    ]
    return sizes[int(np.argmin(costs))], min(costs) + SCAN_TOLL


def _widest_gate(points: Points) -> int:
    """The most columns that keep the index within 1.6 times its data plus 16 bytes a row, or would in float32."""
    allowed = 0.6 * max(4, points.data.itemsize) * points.data.shape[1] + 16
    room = int(allowed - DOT_PRODUCT.line_bytes(points.columns) - ROW_BYTES) // GATE_PRODUCT.group - GATE_PRODUCT.lead
    return min(room * GATE_PRODUCT.group, gate.MOST_COLUMNS, max(NARROW_GATE, GATE_BYTES // points.count))


def _wants_gate(points: Points) -> bool:
    """Whether a gate on all the columns would pay."""
    columns = points.columns
    cheap = _gate_cost(columns) < GATE_GAIN * _scan_cost(columns)
    return points.geometry.space == Space.L2 and cheap and columns <= _widest_gate(points)


def _may_rotate(geometry: Geometry, rows: int, columns: int) -> bool:
    return geometry.space == Space.L2 and rows >= ROTATED_ROWS and columns >= ROTATED_COLUMNS


def waits_for_queries(data: np.ndarray, geometry: Geometry | None, device: str) -> bool:
    """Whether the plan is best left to the first search, since it depends on the number of queries."""
    return (
        geometry is not None and device == "cpu" and data.size <= WAITING_VALUES and _may_rotate(geometry, *data.shape)
    )


def choose_rotation(points: Points, share: float, pair_cost: float, queries: float) -> tuple[Rotation, float] | None:
    """A rotation, and what a pair then costs, if that is well below `pair_cost` for the `share` that is looked at."""
    rows, columns, passes = points.count, points.columns, queries * share
    if not _may_rotate(points.geometry, rows, columns) or rows * share * pair_cost < SCAN_TOLL:
        return None
    # Finding the axes takes about 10 × axes³ cycles, which must stay a small part of the build.
    most = int(min(MOST_AXES, _widest_gate(points), 0.75 * columns, (0.4 * rows * columns) ** (1 / 3)))
    for tried in [FIRST_AXES, most] if most > FIRST_AXES and passes > 4 * EARNING_PASSES else [min(FIRST_AXES, most)]:
        widths = np.arange(AXES_TOGETHER, tried + 1, AXES_TOGETHER)
        trial = Trial(points, int(widths[-1]))
        costs = _gated_cost(widths, columns, trial.survivors(), share)
        totals = costs + widths * (columns / 10 + 12) / passes  # with projecting and encoding the rows
        best = int(totals.argmin())
        past_the_best = widths[best] < widths[-1] and totals[best] < GATE_GAIN * pair_cost
        if past_the_best or trial.is_flat(widths[-1]) or costs.min() < 1.5 * _gate_cost(tried + AXES_TOGETHER):
            break  # more axes would gain little
    # On flat data the rows that pass share no tiles, and the estimate, which assumes that they do, is far too low.
    if totals[best] > GATE_GAIN * pair_cost or trial.is_flat(widths[best]):
        return None
    return trial.rotation(int(widths[best])), float(costs[best])


def prefers_tree(columns: int, tree_cost: float, scan_cost: float) -> bool:
    return columns <= FEW_COLUMNS or (columns <= MOST_COLUMNS and tree_cost < scan_cost)


def choose_engine(points: Points, queries: float, present: Engine | None) -> tuple[Engine, float]:
    """The engine for so many queries, and the number of them from which another may be better.

    `present` is one that was built on these points for fewer queries. It is kept if a new one would be like it.
    """
    rows, columns = points.count, points.columns
    if points.geometry.space == Space.BIT_RATIO:
        return Bits(points), math.inf
    if points.geometry.space not in NORMS:
        return Scan(points, 4096), math.inf
    if columns <= FEW_COLUMNS or rows <= FEW_ROWS:
        visited = float(min(rows, 50 * 2 ** min(columns, 30)))
        tree = prefers_tree(columns, _tree_cost(visited, columns), rows * _scan_cost(columns) + SCAN_TOLL)
        return Tree(points, visited) if tree else Scan(points, FEW_ROWS), math.inf
    survey, gated = Survey(points), _wants_gate(points)
    pair_cost = _gate_cost(columns) if gated else _scan_cost(columns)
    block_rows, scan_cost = _block_rows(survey, rows, columns, pair_cost)
    visited, share = rows * survey.leaf_share(LEAF_ROWS), survey.block_share(block_rows)
    if prefers_tree(columns, _tree_cost(visited, columns), scan_cost):
        return Tree(points, visited), math.inf
    if queries * share < EARNING_PASSES:
        return Scan(points, block_rows), EARNING_PASSES / share
    # Until the queries dwarf any preparation, many more of them may earn a wider gate.
    later = 16 * queries if queries * share < 8 * EARNING_PASSES else math.inf
    rotation, cost = choose_rotation(points, share, pair_cost, queries) or (None, pair_cost)
    if isinstance(present, Scan) and present.gate_columns == (rotation.factor.columns if rotation else columns * gated):
        return present, later
    if rotation is None:
        return Scan(points, block_rows, points if gated else None), later
    guides = rotation.applied_to(points)
    return Scan(points, _block_rows(Survey(guides), rows, guides.columns + columns, cost)[0], guides, rotation), later


def gpu_package() -> Any:
    """The GPU engine is an optional layer above this one, loaded only when a device is asked for."""
    return import_module("knearest.gpu")


def choose_sparse_engine(data: Any, rows: np.ndarray, geometry: Geometry | None, rule: int) -> Engine:
    """The engine for the given `rows` of a CSR matrix. `rule` is the metric's, in `apart`."""
    if geometry is not None and rule != apart.NO_RULE:
        return Inverted(data, rows, geometry, rule)
    return Plain(rows, 16 * data.nnz // data.shape[0])
