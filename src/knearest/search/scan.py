"""The scan engine, for rows that fill many dimensions: screen in bytes, confirm in float64.

Rows lie in blocks of neighbours, each with its own box and frame. A batch of queries visits the blocks, near ones
first. The queries that a block's box does not rule out are encoded in its frame, and run against its tiles.
No matrix of distances is written: a tile's results are compared with each query's threshold at once.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import Compiled, kernel, specialized, step, unrolled
from knearest.compiled.memory import aligned_zeros, load, pointer, reinterpret, scratch, store
from knearest.compiled.tiles import TILE_QUERIES, TILE_ROWS, interleave, tile_operation
from knearest.compiled.vector import any_within, bits, bits_within, first_bits, lowest_bit, splat
from knearest.metrics.geometry import Geometry, Space
from knearest.search.collector import Collector, begin, candidate, candidates_of, finish, is_due, settle, state_of
from knearest.search.coordinates import Points
from knearest.search.engine import Engine, check_range, padded
from knearest.search.ordering import LOW_HALF, arrange, spare_for
from knearest.search.partition import Cells, box_cost, fetch_row, for_cells, grow_box, partition
from knearest.search.screens import counts, norms
from knearest.search.screens.screen import LANES, QUERY_TERMS, ROW_TERMS, Frame, Screen

SCREENS = {
    Space.L1: norms.L1_SCREEN,
    Space.L2: norms.L2_SCREEN,
    Space.MAX: norms.MAX_SCREEN,
    Space.UNEQUAL: counts.UNEQUAL_SCREEN,
    Space.PRESENT_L2: counts.PRESENT_SCREEN,
}
PARTY = 64  # visitors whose hits fit in one word
THRESHOLD = QUERY_TERMS - 1
SPARE_BYTES = 64  # an encoder may write this far past the end of its line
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


class Visitors(NamedTuple):
    """Scratch for the queries that visit one block."""

    queries: np.ndarray
    codes: np.ndarray
    passed: np.ndarray
    terms: np.ndarray  # (queries, QUERY_TERMS); the last is the threshold
    scales: np.ndarray  # (queries, 2): gain and base
    lower: np.ndarray  # (queries, TILE_ROWS), for the present tile
    local: np.ndarray
    line: np.ndarray


@step
def _frame(blocks: Blocks, node: int, local: Any) -> Frame:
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
def _encoder(screen: Screen) -> Compiled:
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
            frame = _frame(blocks, node, reinterpret(pointer(work, width), np.float32))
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


@step
def _set_threshold(visitors: Visitors, visitor: int, bound: float) -> None:
    """A float32 that is within the true threshold is within the rounded one too, since rounding keeps order."""
    scales = pointer(visitors.scales, 2 * visitor)
    pointer(visitors.terms, visitor * QUERY_TERMS)[THRESHOLD] = bound / scales[0] - scales[1]


@step
def _offer_hits(collector: Collector, visitors: Visitors, visitor: int, rows: Any, real: int) -> None:
    """Offer the rows of a tile that passed a visitor's threshold. `real` has a bit for each row that is not padding."""
    query = np.int64(pointer(visitors.queries, visitor)[0])
    state, scales = state_of(collector, query), pointer(visitors.scales, 2 * visitor)
    lower = pointer(visitors.lower, visitor * TILE_ROWS)
    hits = bits_within(load(lower, 0, TILE_ROWS), pointer(visitors.terms, visitor * QUERY_TERMS)[THRESHOLD]) & real
    candidates, pending, gain, base = candidates_of(collector, query), state.pending, scales[0], scales[1]
    while hits:
        place = lowest_bit(hits)
        candidates[pending] = candidate(gain * (lower[place] + base), rows[place])
        hits, pending = hits & hits - 1, pending + 1
    state.pending = pending
    if is_due(state):
        settle(collector, query, query)
        _set_threshold(visitors, visitor, state.bound)


@step
def _row_terms(blocks: Blocks, tile: int) -> tuple[Any, Any]:
    start = tile * ROW_TERMS * TILE_ROWS
    return load(blocks.terms, start, TILE_ROWS), load(blocks.terms, start + TILE_ROWS, TILE_ROWS)


@step
def _plan_route(blocks: Blocks, points: np.ndarray, homes: np.ndarray, route: np.ndarray) -> int:
    """List the blocks to visit for a sorted batch, and return their number.

    The queries' own blocks come first, as ~node, so that their bounds are tight for the rest, which come nearest first.
    """
    nodes, width, own, count = len(blocks.units), blocks.boxes.shape[2], 0, 0
    for query in range(len(homes)):
        if query == 0 or homes[query] != homes[query - 1]:
            route[own] = ~homes[query]
            own += 1
    tags, middle = pointer(route, own), pointer(points, len(homes) // 2 * width)
    for node in range(nodes):
        if blocks.cells.starts[node] < blocks.cells.starts[node + 1]:
            centre = pointer(blocks.boxes, (3 * node + 2) * width)
            tags[count] = candidate(box_cost(blocks.space, middle, centre, centre, width, splat(0.0, LANES)), node)
            count += 1
    arrange(tags, count, 0, count, pointer(tags, nodes))
    for at in range(count):
        tags[at] &= LOW_HALF
    return own + count


@cache
def _searcher(screen: Screen) -> Compiled:
    encode_query, lower_bounds = screen.encode_query, screen.lower_bounds
    group, run_tile, run_tile_for_one = (
        screen.recipe.group,
        tile_operation(screen.recipe),
        tile_operation(screen.recipe, 1),
    )

    def admit(blocks: Blocks, frame: Frame, point: Any, bound: float, visitors: Visitors, visitor: int) -> bool:
        """Encode a query as a visitor of a block, unless the block's box rules it out."""
        floor = 0.0
        if blocks.space <= Space.MAX:
            floor = box_cost(
                blocks.space, point, frame.box, pointer(frame.box, frame.width), frame.width, splat(0.0, LANES)
            )
        if floor > bound:
            return False
        line, scales, place = pointer(visitors.line, 0), pointer(visitors.scales, 2 * visitor), visitor % TILE_QUERIES
        scales[0], scales[1] = encode_query(frame, point, floor, line, pointer(visitors.terms, visitor * QUERY_TERMS))
        tile = pointer(visitors.codes, (visitor - place) * blocks.line_bytes)
        interleave(line, blocks.line_bytes, group, tile, place, TILE_QUERIES)
        _set_threshold(visitors, visitor, bound)
        return True

    def bound(member: int, results: Any, frame: Frame, row_terms: Any, terms: Any, lower: Any, passed: Any) -> None:
        """Bound a tile's rows for one visitor, and note whether any passes. No branch depends on the data."""
        own = pointer(terms, member * QUERY_TERMS)
        bounds = lower_bounds(frame, results, row_terms[0], row_terms[1], own)
        passed[member] = any_within(bounds, own[THRESHOLD])
        store(lower, member * TILE_ROWS, bounds)

    bound_each = unrolled(step(specialized(bound, screen.name)))

    def sift(blocks: Blocks, frame: Frame, tile: int, visitors: Visitors, present: int) -> None:
        line_bytes, codes = blocks.line_bytes, pointer(blocks.codes, tile * TILE_ROWS * blocks.line_bytes)
        for leader in range(0, present, TILE_QUERIES):
            lower, terms = pointer(visitors.lower, leader * TILE_ROWS), pointer(visitors.terms, leader * QUERY_TERMS)
            lines, passed = pointer(visitors.codes, leader * line_bytes), pointer(visitors.passed, leader)
            if leader + 1 < present:
                bound_each(
                    run_tile(codes, lines, line_bytes, lower), frame, _row_terms(blocks, tile), terms, lower, passed
                )
            else:
                bound_each(
                    run_tile_for_one(codes, lines, line_bytes, lower),
                    frame,
                    _row_terms(blocks, tile),
                    terms,
                    lower,
                    passed,
                )

    admitted, sift_tile = step(specialized(admit, screen.name)), step(specialized(sift, screen.name))

    def search(
        blocks: Blocks,
        collector: Collector,
        points: np.ndarray,
        homes: np.ndarray,
        route: np.ndarray,
        visitors: Visitors,
    ) -> None:
        for query in range(len(homes)):
            begin(collector, query)
        for at in range(_plan_route(blocks, points, homes, route)):
            stop = route[at]
            node = ~stop if stop < 0 else stop
            frame, present = _frame(blocks, node, pointer(visitors.local, 0)), 0
            for query in range(len(homes)):
                if (homes[query] == node) == (stop < 0):
                    point, visitors.queries[present] = pointer(points, query * frame.width), query
                    present += admitted(blocks, frame, point, state_of(collector, query).bound, visitors, present)
            start, count = blocks.cells.starts[node], blocks.cells.starts[node + 1] - blocks.cells.starts[node]
            for first in range(0, count if present else 0, TILE_ROWS):
                sift_tile(blocks, frame, blocks.first_tiles[node] + first // TILE_ROWS, visitors, present)
                rows, real = pointer(blocks.cells.members, start + first), first_bits(count - first)
                for leader in range(0, present, PARTY):
                    passed = bits(load(visitors.passed, leader, PARTY) != 0) if present > 1 else visitors.passed[0] != 0
                    passed &= first_bits(present - leader)
                    while passed:
                        _offer_hits(collector, visitors, leader + lowest_bit(passed), rows, real)
                        passed &= passed - 1
        for query in range(len(homes)):
            finish(collector, query, query)

    return kernel(specialized(search, screen.name))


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
        encode = _encoder(self.screen)

        def encode_cells(*cells: Any) -> None:
            encode(self.blocks, *cells, np.zeros(4 * self.width), np.zeros(line_bytes + SPARE_BYTES, np.uint8))

        for_cells(points, cells, encode_cells)
        check_range(self.blocks.boxes)
        self.search = _searcher(self.screen)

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
