"""One block's visit: each tile is screened for the visitors that pass the gate, and its hits are offered.

While the visitors have no bounds yet, a block's first tiles are an *opening*: all are screened before any row is
offered, so that the best rows go first.
"""

from typing import Any

import numpy as np

from knearest.compiled.jit import specialized, step, unrolled
from knearest.compiled.memory import fetch, load, pointer, store
from knearest.compiled.target import TARGET
from knearest.compiled.tiles import (
    GATE_PARTS,
    TILE_QUERIES,
    TILE_ROWS,
    tile_operation,
)
from knearest.compiled.vector import any_within, bits_within, first_bits, lowest_bit
from knearest.search.collector import Collector, spend, state_of
from knearest.search.scan import gating
from knearest.search.scan.blocks import Layout, frame_of
from knearest.search.scan.gating import EVERYONE, Account
from knearest.search.scan.visitors import (
    BASE,
    FEW,
    GAIN,
    NUMBERS,
    PARTY,
    THRESHOLD,
    Visitors,
    line_of,
    offer_hits,
    offer_opening,
    passers,
    set_screen_threshold,
    threshold_of,
)
from knearest.search.screens.screen import QUERY_TERMS, ROW_TERMS, Frame, Screen

BYTE_PRODUCTS = TARGET.byte_products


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


def _encoder(screen: Screen) -> Any:
    """The step that encodes for the screen those of the listed visitors that are not yet. Most never need to be."""
    encode_query = screen.encode_query

    def encode_listed(frame: Frame, collector: Collector, points: np.ndarray, visitors: Visitors, count: int) -> None:
        for entry in range(count):
            visitor = np.int64(pointer(visitors.listed, entry)[0])
            numbers = pointer(visitors.numbers, visitor * NUMBERS)
            if not numbers[GAIN]:
                query, terms = visitors.queries[visitor], pointer(visitors.terms, visitor * QUERY_TERMS)
                line = line_of(visitors.lines, visitor)
                numbers[GAIN], numbers[BASE] = encode_query(frame, line_of(points, query), line, terms)
                set_screen_threshold(visitors, visitor, state_of(collector, query).bound)

    return step(specialized(encode_listed, screen.rows.name))


def visit_step(screen: Screen) -> Any:
    """The step that offers a block's rows to its visitors."""
    encode_listed, sift = _encoder(screen), _sifter(screen)

    def visit(
        layout: Layout,
        collector: Collector,
        points: np.ndarray,
        node: int,
        visitors: Visitors,
        present: int,
        account: Account,
    ) -> Account:
        frame, everyone_listed, opening = frame_of(layout.screen, node, pointer(visitors.lower, 0)), False, 0
        members, rows = pointer(layout.members, layout.starts[node]), layout.starts[node + 1] - layout.starts[node]
        if state_of(collector, visitors.queries[0]).bound == np.inf:
            opening = min(visitors.opening, rows // TILE_ROWS) // GATE_PARTS * GATE_PARTS
        for tile in range((rows + TILE_ROWS - 1) // TILE_ROWS):
            count, first = EVERYONE, tile * TILE_ROWS
            fetch(pointer(members, first), TILE_ROWS)
            spend(collector, (present + TILE_QUERIES) * layout.screen.line_bytes * TILE_ROWS // BYTE_PRODUCTS)
            if layout.gated and tile >= opening:
                count, account = gating.list_for(layout, node, tile, visitors, present, account)
            same_list, everyone_listed = everyone_listed and count == EVERYONE, count == EVERYONE
            if not count:
                continue
            if everyone_listed:
                count = present
                for visitor in range(0 if same_list else present):
                    visitors.listed[visitor] = visitor
            if not same_list:
                encode_listed(frame, collector, points, visitors, count)
            lower = pointer(visitors.lower, first * len(visitors.queries) if tile < opening else 0)
            sift(layout, frame, layout.screen.first_tiles[node] + tile, visitors, count, lower)
            if tile >= opening:
                _offer_tile(layout, collector, visitors, count, pointer(members, first), first_bits(rows - first))
            elif tile + 1 == opening:
                for visitor in range(present):
                    offer_opening(layout, collector, visitors, visitor, members, opening)
        return account

    return step(specialized(visit, screen.rows.name))
