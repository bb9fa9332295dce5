"""The scan's blocks: rows that lie together, encoded in one frame and packed in tiles."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import Compiled, kernel, specialized, step
from knearest.compiled.memory import load, pointer, reinterpret, scratch, store
from knearest.compiled.tiles import TILE_ROWS, interleave
from knearest.compiled.vector import splat
from knearest.metrics.geometry import Space
from knearest.search.partition import Cells, box_cost, fetch_row, grow_box
from knearest.search.screens.screen import LANES, Frame, Screen

WITNESSES = 48  # rows that decide a block's centre and unit


class Blocks(NamedTuple):
    cells: Cells
    columns: int
    space: int
    line_bytes: int
    first_tiles: np.ndarray  # for each node, as are the next three
    boxes: np.ndarray  # (nodes, 3, padded columns): the low corner, the high corner and the centre
    units: np.ndarray
    extremes: np.ndarray
    codes: np.ndarray  # (tiles, line_bytes × TILE_ROWS)
    terms: np.ndarray  # (tiles, ROW_TERMS, TILE_ROWS)


@step
def frame_of(blocks: Blocks, node: int, local: Any) -> Frame:
    width = blocks.boxes.shape[2]
    box = pointer(blocks.boxes, 3 * node * width)
    return Frame(
        blocks.columns,
        width,
        pointer(box, 2 * width),
        box,
        blocks.units[node],
        pointer(blocks.extremes, 2 * node),
        local,
    )


@step
def _median_of_three(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@step
def _widen(points: np.ndarray, line: int, point: Any) -> None:
    row = pointer(points, line * points.shape[1])
    for axis in range(points.shape[1]):
        point[axis] = row[axis]


@step
def _fit_frame(points: np.ndarray, members: Any, count: int, blocks: Blocks, node: int, work: Any) -> None:
    """Choose a block's centre and unit from three groups of its rows, by medians, so that outliers move neither."""
    width, point, zeros = blocks.boxes.shape[2], work, splat(0.0, LANES)
    centre, sums, reaches = pointer(blocks.boxes, (3 * node + 2) * width), pointer(work, width), scratch(np.float64, 3)
    for at in range(0, 3 * width, LANES):
        store(sums, at, zeros)
    for witness in range(WITNESSES):
        _widen(points, members[witness * count // WITNESSES], point)
        for at in range(0, width, LANES):
            store(sums, witness % 3 * width + at, load(sums, witness % 3 * width + at, LANES) + load(point, at, LANES))
    for axis in range(width):
        centre[axis] = _median_of_three(sums[axis], sums[width + axis], sums[2 * width + axis]) / (WITNESSES // 3)
    reaches[0] = reaches[1] = reaches[2] = 0.0
    for witness in range(WITNESSES):
        _widen(points, members[witness * count // WITNESSES], point)
        reaches[witness % 3] = max(reaches[witness % 3], box_cost(Space.MAX, point, centre, centre, width, zeros))
    usual, widest = _median_of_three(reaches[0], reaches[1], reaches[2]), max(reaches[0], reaches[1], reaches[2])
    blocks.units[node] = max(1.2 * (usual if usual else widest if widest else 1.0), 1e-150)


@cache
def encoder(screen: Screen) -> Compiled:
    encode_row, group = screen.encode_row, screen.recipe.group

    def encode(
        blocks: Blocks,
        points: np.ndarray,
        members: np.ndarray,
        first_node: int,
        stop_node: int,
        work: np.ndarray,
        line: np.ndarray,
    ) -> None:
        ahead, width, starts, point = (
            2 + 128 // blocks.columns,
            blocks.boxes.shape[2],
            blocks.cells.starts,
            pointer(work, 0),
        )
        for node in range(first_node, stop_node):
            start, count = starts[node] - starts[first_node], starts[node + 1] - starts[node]
            framed, rows = count > 0 and blocks.space <= Space.MAX, pointer(members, start)
            if framed:
                _fit_frame(points, rows, count, blocks, node, point)
            frame = frame_of(blocks, node, reinterpret(pointer(work, width), np.float32))
            for at in range(count):
                fetch_row(points, rows[min(at + ahead, count - 1)])
                _widen(points, rows[at], point)
                if framed:
                    grow_box(point, frame.box, width, splat(0.0, LANES), at == 0)
                tile, place = blocks.first_tiles[node] + at // TILE_ROWS, at % TILE_ROWS
                blocks.terms[tile, 0, place], blocks.terms[tile, 1, place] = encode_row(frame, point, pointer(line, 0))
                codes = pointer(blocks.codes, tile * TILE_ROWS * blocks.line_bytes)
                interleave(pointer(line, 0), blocks.line_bytes, group, codes, place, TILE_ROWS)

    return kernel(specialized(encode, screen.name))
