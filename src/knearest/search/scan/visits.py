"""Runs a batch of queries past the blocks. A query that a block's box does not rule out is its *visitor*."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import Compiled, fixed_kernel, specialized, step, unrolled
from knearest.compiled.memory import load, pointer, reinterpret, store
from knearest.compiled.tiles import (
    GATE_PARTS,
    GATE_PRODUCT,
    PART_BITS,
    TILE_QUERIES,
    TILE_ROWS,
    gate_operation,
    tile_operation,
)
from knearest.compiled.vector import any_within, bits_within, first_bits, lowest_bit, splat
from knearest.metrics.geometry import Space
from knearest.search.collector import MOST_EFFORT, Collector, begin, candidate, finish, state_of
from knearest.search.ordering import LOW_HALF, arrange
from knearest.search.partition import box_cost
from knearest.search.scan.blocks import Layout, frame_of
from knearest.search.scan.visitors import (
    BASE,
    GAIN,
    GATE_TERMS,
    NUMBERS,
    PARTY,
    THRESHOLD,
    Visitors,
    gate_line_of,
    gate_reach,
    line_of,
    offer_hits,
    offer_opening,
    passers,
    set_gate_threshold,
    set_screen_threshold,
    threshold_of,
)
from knearest.search.screens import gate
from knearest.search.screens.screen import LANES, QUERY_TERMS, ROW_TERMS, Frame, Screen

GATE_ROWS, GATE_GROUP = GATE_PRODUCT.tile_rows, GATE_PRODUCT.group
FEW = 3  # up to this many queries run through a tile faster one by one
# Once the gate has wasted the time of screening MOST_WASTE tiles, it rests for so many of its own.
MOST_WASTE, REST = 8.0, 32

_run_gate, _run_gate_for_one = gate_operation(), gate_operation(1)


class Queries(NamedTuple):
    """A sorted batch."""

    points: np.ndarray  # the screen's coordinates
    guides: np.ndarray  # the coordinates of the boxes and the gate
    slack: np.ndarray  # of the latter
    homes: np.ndarray


@step
def _plan_route(layout: Layout, queries: Queries, route: np.ndarray) -> int:
    """List the blocks to visit, and return their number.

    The queries' own blocks come first, as ~node, so that their bounds are tight for the rest, which come nearest first.
    """
    nodes, width, homes, own, count = len(layout.guide.units), layout.guide.boxes.shape[2], queries.homes, 0, 0
    for query in range(len(homes)):
        if query == 0 or homes[query] != homes[query - 1]:
            route[own] = ~homes[query]
            own += 1
    tags, middle = pointer(route, own), line_of(queries.guides, len(homes) // 2)
    for node in range(nodes):
        if layout.starts[node] < layout.starts[node + 1]:
            centre = pointer(layout.guide.boxes, (3 * node + 2) * width)
            tags[count] = candidate(box_cost(layout.space, middle, centre, centre, width, splat(0.0, LANES)), node)
            count += 1
    arrange(tags, count, 0, count, pointer(tags, nodes))
    for at in range(count):
        tags[at] &= LOW_HALF
    return own + count


@step
def _admit(
    layout: Layout, queries: Queries, query: int, bound: float, guide: Frame, visitors: Visitors, at: int
) -> int:
    """Make a query the visitor numbered `at`, unless the block's box rules it out. Returns 1 or 0."""
    point, reach = line_of(queries.guides, query), 0.0
    if layout.gated:
        reach = gate_reach(layout, bound)
        bound = (reach + queries.slack[query]) ** 2
    high, zeros = pointer(guide.box, guide.width), splat(0.0, LANES)
    if layout.space <= Space.MAX and box_cost(layout.space, point, guide.box, high, guide.width, zeros) > bound:
        return 0
    numbers = pointer(visitors.numbers, at * NUMBERS)
    visitors.queries[at], numbers[GAIN] = query, 0.0
    if layout.gated:
        line, groups = reinterpret(guide.local, np.int32), gate_line_of(visitors, at)
        gate.encode_query(guide, point, queries.slack[query], reinterpret(line, np.uint8), pointer(numbers, GATE_TERMS))
        for group in range(1, layout.guide.line_bytes // GATE_GROUP):
            groups[group * TILE_QUERIES] = line[group]
        set_gate_threshold(visitors, at, reach)
    return 1


@step
def _pass_gate(layout: Layout, tile: int, visitors: Visitors, present: int) -> Any:
    """Write each visitor's verdict on a tile of the gate. Returns the AND of the verdicts, or less."""
    size, lines, verdicts = layout.guide.line_bytes, pointer(visitors.gate_tiles, 0), pointer(visitors.verdicts, 0)
    rows, groups, leader = pointer(layout.guide.codes, tile * GATE_ROWS * size), size // GATE_GROUP, 0
    while leader + FEW < present:
        _run_gate(rows, lines, groups, pointer(verdicts, leader))
        leader, lines = leader + TILE_QUERIES, pointer(lines, groups * TILE_QUERIES)
    common = 0 if leader else -1
    for member in range(present - leader):
        common &= _run_gate_for_one(rows, pointer(lines, member), groups, pointer(verdicts, leader + member))
    return common


@step
def _list_passers(visitors: Visitors, present: int, part: int) -> int:
    count, mask = 0, np.int32(first_bits(PART_BITS) << part * PART_BITS)
    for leader in range(0, present, PARTY):
        word = passers(pointer(visitors.verdicts, 0), leader, present, mask)
        while word:
            pointer(visitors.listed, count)[0] = leader + lowest_bit(word)
            word, count = word & word - 1, count + 1
    return count


def _sifter(screen: Screen) -> Any:
    """The step that writes to `lower` a tile's bounds for the first `count` listed visitors, and notes their misses."""
    lower_bounds, name = screen.lower_bounds, screen.rows.name
    run_tile, run_tile_for_one = tile_operation(screen.rows.recipe), tile_operation(screen.rows.recipe, 1)

    def bound(member: int, results: Any, frame: Frame, terms: Any, visitors: Visitors, leader: int, lower: Any) -> None:
        """No branch depends on the data."""
        own = pointer(visitors.terms, pointer(visitors.listed, leader)[member] * QUERY_TERMS)
        bounds = lower_bounds(frame, results, load(terms, 0, TILE_ROWS), load(terms, TILE_ROWS, TILE_ROWS), own)
        pointer(visitors.misses, leader)[member] = ~any_within(bounds, own[THRESHOLD])
        store(lower, member * TILE_ROWS, bounds)

    bound_each = unrolled(step(specialized(bound, name)))

    def sift(layout: Layout, frame: Frame, tile: int, visitors: Visitors, count: int, lower: Any) -> None:
        size, stride, lines, leader = layout.screen.line_bytes, visitors.lines.shape[1], pointer(visitors.lines, 0), 0
        rows = pointer(layout.screen.codes, tile * TILE_ROWS * size)
        terms = pointer(layout.screen.terms, tile * ROW_TERMS * TILE_ROWS)
        while leader < count:
            chosen, out = pointer(visitors.listed, leader), pointer(lower, leader * TILE_ROWS)
            if leader + FEW < count:
                bound_each(run_tile(rows, size, lines, stride, chosen, out), frame, terms, visitors, leader, out)
                leader += TILE_QUERIES
            else:
                bound_each(
                    run_tile_for_one(rows, size, lines, stride, chosen, out), frame, terms, visitors, leader, out
                )
                leader += 1

    return step(specialized(sift, name))


@step
def _offer_tile(layout: Layout, collector: Collector, visitors: Visitors, count: int, rows: Any, real: int) -> None:
    """Offer what passed the screen. `real` has a bit for each row that is not padding."""
    for leader in range(0, count, PARTY):
        passed = passers(pointer(visitors.misses, 0), leader, count, np.int32(-1))
        while passed:
            entry, passed = leader + lowest_bit(passed), passed & passed - 1
            visitor, lower = np.int64(pointer(visitors.listed, entry)[0]), pointer(visitors.lower, entry * TILE_ROWS)
            hits = bits_within(load(lower, 0, TILE_ROWS), threshold_of(visitors, visitor)) & real
            offer_hits(layout, collector, visitors, visitor, lower, rows, hits)


def _visiter(screen: Screen) -> Any:
    """The step that offers a block's rows to its visitors. It takes and returns the gate's waste."""
    encode_query, sift = screen.encode_query, _sifter(screen)

    def visit(
        layout: Layout,
        collector: Collector,
        points: np.ndarray,
        node: int,
        visitors: Visitors,
        present: int,
        waste: float,
    ) -> float:
        frame, listed = frame_of(layout.screen, node, pointer(visitors.lower, 0)), pointer(visitors.listed, 0)
        members, rows = pointer(layout.members, layout.starts[node]), layout.starts[node + 1] - layout.starts[node]
        unbounded = state_of(collector, visitors.queries[0]).bound == np.inf
        opening = min(visitors.opening, rows // GATE_ROWS * GATE_PARTS) // GATE_PARTS * GATE_PARTS * unbounded
        gating, everyone, resting = False, False, opening // GATE_PARTS
        for tile in range((rows + TILE_ROWS - 1) // TILE_ROWS):
            if layout.gated and tile % GATE_PARTS == 0:
                if waste > MOST_WASTE:
                    waste, resting = MOST_WASTE - 1, max(resting, REST)
                gating, resting = resting <= 0, resting - 1
                gate_tile = layout.guide.first_tiles[node] + tile // GATE_PARTS
                opened = gating and _pass_gate(layout, gate_tile, visitors, present) != -1
            count = present
            if gating:
                count = _list_passers(visitors, present, tile % GATE_PARTS) if opened else 0
                waste, everyone = max(0.0, waste + layout.gate_share + count / present - 1), False
                if not count:
                    continue
            for entry in range(0 if everyone else count):
                listed[entry] = visitor = listed[entry] if gating else entry
                numbers = pointer(visitors.numbers, visitor * NUMBERS)
                if not numbers[GAIN]:
                    query, terms = visitors.queries[visitor], pointer(visitors.terms, visitor * QUERY_TERMS)
                    line = line_of(visitors.lines, visitor)
                    numbers[GAIN], numbers[BASE] = encode_query(frame, line_of(points, query), line, terms)
                    set_screen_threshold(visitors, visitor, state_of(collector, query).bound)
            everyone, first = not gating, tile * TILE_ROWS
            lower = pointer(visitors.lower, first * len(visitors.queries) if tile < opening else 0)
            sift(layout, frame, layout.screen.first_tiles[node] + tile, visitors, count, lower)
            if tile >= opening:
                _offer_tile(layout, collector, visitors, count, pointer(members, first), first_bits(rows - first))
            for visitor in range(present if tile + 1 == opening else 0):
                offer_opening(layout, collector, visitors, visitor, members, opening)
        return waste

    return step(specialized(visit, screen.rows.name))


@cache
def searcher(screen: Screen) -> Compiled:
    """A kernel for `run_in_stages`."""
    visit = _visiter(screen)

    def search(
        layout: Layout, collector: Collector, queries: Queries, route: np.ndarray, visitors: Visitors, place: int
    ) -> int:
        count, waste = len(queries.homes), 0.0
        for query in range(0 if place else count):
            begin(collector, query)
        for at in range(place, _plan_route(layout, queries, route)):
            node = ~route[at] if route[at] < 0 else route[at]
            guide, present, effort = frame_of(layout.guide, node, pointer(visitors.lower, 0)), 0, 0
            for query in range(count):
                state = state_of(collector, query)
                effort += state.effort
                if (queries.homes[query] == node) == (route[at] < 0):
                    present += _admit(layout, queries, query, state.bound, guide, visitors, present)
            if effort > MOST_EFFORT:
                for query in range(count):
                    state_of(collector, query).effort = 0
                return at
            if present:
                waste = visit(layout, collector, queries.points, node, visitors, present, waste)
        for query in range(count):
            finish(collector, query, query)
        return 0

    return fixed_kernel(specialized(search, screen.rows.name))
