"""The scan's blocks: rows that lie together, encoded in one frame and packed in tiles."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import Compiled, kernel, specialized, step
from knearest.compiled.memory import aligned_zeros, load, load_first, pointer, reinterpret, scratch, store
from knearest.compiled.tiles import place_in_tile
from knearest.compiled.vector import convert, splat
from knearest.metrics.geometry import NORMS, Space
from knearest.search.coordinates import Points
from knearest.search.engine import check_range, padded
from knearest.search.partition import Cells, box_cost, fetch_row, for_cells, grow_box
from knearest.search.screens.screen import LANES, Encoding, Frame

WITNESSES = 48  # rows that decide a block's centre and unit
SPARE_BYTES = 64  # an encoder may write this far past the end of its line


class Blocks(NamedTuple):
    """The rows of every cell, in one encoding."""

    columns: int
    line_bytes: int
    first_tiles: np.ndarray  # for each node, as are the next three
    boxes: np.ndarray  # (nodes, 3, padded columns): the low corner, the high corner and the centre
    units: np.ndarray
    extremes: np.ndarray
    codes: np.ndarray  # flat: for each tile, line_bytes × its rows
    terms: np.ndarray  # flat: for each tile, its rows' first terms and then their second


class Layout(NamedTuple):
    """All that a search reads of a scan's rows."""

    space: int
    starts: np.ndarray  # this and the next as in `Cells`
    members: np.ndarray
    screen: Blocks
    guide: Blocks  # the gate's, or with no gate the screen's again
    gated: bool
    gate_share: float  # the gate's time for a pair, over the screen's
    stretch: float  # the most by which the guide's coordinates exaggerate a distance


def encode_blocks(points: Points, cells: Cells, encoding: Encoding) -> Blocks:
    sizes, tile_rows = np.diff(cells.starts), encoding.recipe.tile_rows
    first_tiles = np.r_[0, np.cumsum(-(-sizes // tile_rows))]
    nodes, places, width = len(sizes), first_tiles[-1] * tile_rows, padded(points.columns, LANES)
    line_bytes = encoding.recipe.line_bytes(encoding.column_bytes * points.columns)
    frames = np.zeros((nodes, 3, width)), np.ones(nodes), np.zeros((nodes, 2))
    tiles = aligned_zeros(places * line_bytes, np.uint8), aligned_zeros(places * encoding.terms, np.float32)
    blocks = Blocks(points.columns, line_bytes, first_tiles, *frames, *tiles)
    encode = _encoder(encoding, points.geometry.space in NORMS)

    def encode_cells(*task: Any) -> None:
        encode(
            blocks,
            cells.starts,
            *task,
            aligned_zeros(4 * width, np.float64),
            np.zeros(line_bytes + SPARE_BYTES, np.uint8),
        )

    for_cells(points, cells, encode_cells)
    check_range(blocks.boxes)
    return blocks


@step
def frame_of(blocks: Blocks, node: int, local: Any) -> Frame:
    width = blocks.boxes.shape[2]
    box, extremes = pointer(blocks.boxes, 3 * node * width), pointer(blocks.extremes, 2 * node)
    return Frame(blocks.columns, width, pointer(box, 2 * width), box, blocks.units[node], extremes, local)


@step
def _median_of_three(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@step
def _widen(points: np.ndarray, line: int, point: Any) -> None:
    """Whole vectors are stored, since loading one that was stored in pieces waits for all the work before it."""
    row, rest = pointer(points, line * points.shape[1]), points.shape[1] % LANES
    whole = points.shape[1] - rest
    for at in range(0, whole, LANES):
        store(point, at, convert(load(row, at, LANES), np.float64))
    if rest:
        store(point, whole, convert(load_first(row, whole, LANES, rest), np.float64))


@step
def _fit_frame(
    points: np.ndarray, members: Any, count: int, blocks: Blocks, node: int, margins: Any, work: Any
) -> None:
    """Choose a block's centre and unit from three groups of its rows, by medians, so that outliers move neither."""
    width, point, zeros = blocks.boxes.shape[2], work, splat(0.0, LANES)
    centre, sums, units = pointer(blocks.boxes, (3 * node + 2) * width), pointer(work, width), scratch(np.float64, 3)
    for at in range(0, 3 * width, LANES):
        store(sums, at, zeros)
    for witness in range(WITNESSES):
        _widen(points, members[witness * count // WITNESSES], point)
        for at in range(0, width, LANES):
            store(sums, witness % 3 * width + at, load(sums, witness % 3 * width + at, LANES) + load(point, at, LANES))
    for axis in range(width):
        centre[axis] = _median_of_three(sums[axis], sums[width + axis], sums[2 * width + axis]) / (WITNESSES // 3)
    units[0] = units[1] = units[2] = 0.0
    for witness in range(WITNESSES):
        _widen(points, members[witness * count // WITNESSES], point)
        unit = margins[0] * box_cost(Space.MAX, point, centre, centre, width, zeros)
        if margins[1]:
            unit = max(unit, margins[1] * math.sqrt(box_cost(Space.L2, point, centre, centre, width, zeros)))
        units[witness % 3] = max(units[witness % 3], unit)
    usual, widest = _median_of_three(units[0], units[1], units[2]), max(units[0], units[1], units[2])
    blocks.units[node] = min(max(usual if usual else widest if widest else 1.0, 1e-150), 1e151)


@cache
def _encoder(encoding: Encoding, framed: bool) -> Compiled:
    encode_row, margins, terms = encoding.encode_row, encoding.margins, encoding.terms
    group, tile_rows, word = (
        encoding.recipe.group,
        encoding.recipe.tile_rows,
        np.dtype(f"i{encoding.recipe.group}").type,
    )

    def encode(
        blocks: Blocks,
        starts: np.ndarray,
        points: np.ndarray,
        members: np.ndarray,
        first_node: int,
        stop_node: int,
        work: np.ndarray,
        line: np.ndarray,
    ) -> None:
        ahead, width, point = 2 + 128 // blocks.columns, blocks.boxes.shape[2], pointer(work, 0)
        for node in range(first_node, stop_node):
            rows, count = pointer(members, starts[node] - starts[first_node]), starts[node + 1] - starts[node]
            if framed and count:
                _fit_frame(points, rows, count, blocks, node, margins, point)
            frame = frame_of(blocks, node, reinterpret(pointer(work, width), np.float32))
            for at in range(count):
                fetch_row(points, rows[min(at + ahead, count - 1)])
                _widen(points, rows[at], point)
                if framed:
                    grow_box(point, frame.box, width, splat(0.0, LANES), at == 0)
                first, place = (
                    (blocks.first_tiles[node] + at // tile_rows) * tile_rows,
                    place_in_tile(at % tile_rows, group),
                )
                own_terms = encode_row(frame, point, pointer(line, 0))
                if terms:
                    blocks.terms[first * terms + place], blocks.terms[first * terms + tile_rows + place] = own_terms
                groups = reinterpret(pointer(line, 0), word)
                tile = reinterpret(pointer(blocks.codes, first * blocks.line_bytes + place * group), word)
                for index in range(blocks.line_bytes // group):
                    tile[index * tile_rows] = groups[index]

    return kernel(specialized(encode, encoding.name))
