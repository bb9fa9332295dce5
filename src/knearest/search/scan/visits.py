"""Runs a batch of queries past the blocks. A query that a block's box does not rule out is its *visitor*."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import Compiled, fixed_kernel, specialized, step, unrolled
from knearest.compiled.memory import load, pointer, store
from knearest.compiled.tiles import TILE_QUERIES, TILE_ROWS, interleave, tile_operation
from knearest.compiled.vector import any_within, bits, bits_within, first_bits, lowest_bit, splat
from knearest.metrics.geometry import Space
from knearest.search.collector import Collector, begin, candidate, candidates_of, finish, is_due, settle, state_of
from knearest.search.ordering import LOW_HALF, arrange
from knearest.search.partition import box_cost
from knearest.search.scan.blocks import Blocks, frame_of
from knearest.search.screens.screen import LANES, QUERY_TERMS, ROW_TERMS, Frame, Screen

PARTY = 64  # visitors whose hits fit in one word
THRESHOLD = QUERY_TERMS - 1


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
def searcher(screen: Screen) -> Compiled:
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
            frame, present = frame_of(blocks, node, pointer(visitors.local, 0)), 0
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

    return fixed_kernel(specialized(search, screen.name))
