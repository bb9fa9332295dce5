"""The queries that visit one block: their lines and thresholds, for the gate and for the screen."""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import step
from knearest.compiled.memory import aligned_empty, load, pointer
from knearest.compiled.tiles import TILE_QUERIES, TILE_ROWS
from knearest.compiled.vector import bits, bits_within, first_bits, lowest_bit, minimum, splat, total
from knearest.search.collector import Collector, candidate, candidates_of, is_due, settle, state_of
from knearest.search.scan.blocks import SPARE_BYTES, Layout
from knearest.search.screens import gate
from knearest.search.screens.screen import QUERY_TERMS

PARTY = 64  # flags that are read at once
OPENING_ROWS, OPENING_BYTES = 48, 2**21  # for each of k; and for all their bounds in a batch
FEW = 3  # up to this many queries run through a tile faster one by one
THRESHOLD = QUERY_TERMS - 1
# A visitor's numbers: the screen's gain (0 until it is encoded for the screen) and base, then the gate's terms.
GAIN, BASE, GATE_TERMS, NUMBERS = 0, 1, 2, 5


class Visitors(NamedTuple):
    """Scratch with room for a whole batch. It holds one block's visitors at a time."""

    opening: int  # the most tiles that an opening may have
    queries: np.ndarray
    numbers: np.ndarray
    terms: np.ndarray  # the screen's; the last is the threshold
    lines: np.ndarray
    gate_tiles: np.ndarray  # int32 groups
    verdicts: np.ndarray  # the gate's
    listed: np.ndarray  # the visitors that the present tile is screened for
    misses: np.ndarray  # for each entry of that list, -1 unless a row passed
    lower: np.ndarray  # the tile's bounds for each entry; between tiles, scratch for encoding


def new_visitors(layout: Layout, collector: Collector) -> Visitors:
    room, opening = len(collector.states) + TILE_QUERIES, 0
    if collector.k <= collector.quota:
        opening = min(OPENING_ROWS * collector.k, OPENING_BYTES // (4 * room)) // TILE_ROWS
    verdicts, listed, misses = np.zeros((3, room + PARTY), np.int32)
    bounds = max(max(opening, 1) * room * TILE_ROWS, layout.screen.boxes.shape[2] + SPARE_BYTES)
    return Visitors(
        opening,
        np.empty(room, np.int32),
        np.zeros((room, NUMBERS)),
        np.zeros((room, QUERY_TERMS), np.float32),
        np.zeros((room, layout.screen.line_bytes + SPARE_BYTES), np.uint8),
        np.zeros((room // TILE_QUERIES, layout.guide.line_bytes // gate.GROUP * TILE_QUERIES * layout.gated), np.int32),
        verdicts,
        listed,
        misses,
        aligned_empty(bounds, np.float32) if room > PARTY else np.empty(bounds, np.float32),
    )


@step
def line_of(array: np.ndarray, number: int) -> Any:
    return pointer(array, number * array.shape[1])


@step
def gate_line_of(visitors: Visitors, visitor: int) -> Any:
    """Its groups are TILE_QUERIES apart."""
    tile = np.uint32(visitor) // np.uint32(TILE_QUERIES)
    return pointer(visitors.gate_tiles, tile * (visitors.gate_tiles.shape[1] - TILE_QUERIES) + visitor)


@step
def passers(words: Any, leader: int, count: int, mask: Any) -> Any:
    """A bit for each of the PARTY words from `leader` on, among the first `count`, that lacks a bit of `mask`."""
    if count == 1:
        return np.int64(words[0] & mask != mask)
    return bits(load(words, leader, PARTY) & mask != mask) & first_bits(count - leader)


@step
def gate_reach(layout: Layout, bound: float) -> float:
    """The distance, in the gate's coordinates and apart from their slack, of a row that costs `bound`."""
    return layout.stretch * math.sqrt(bound)


@step
def set_gate_threshold(visitors: Visitors, visitor: int, reach: float) -> None:
    terms = pointer(visitors.numbers, visitor * NUMBERS + GATE_TERMS)
    gate.set_threshold(gate_line_of(visitors, visitor), terms, reach)


@step
def set_screen_threshold(visitors: Visitors, visitor: int, bound: float) -> None:
    """A float32 that is within the true threshold is within the rounded one too, since rounding keeps order."""
    numbers = pointer(visitors.numbers, visitor * NUMBERS)
    pointer(visitors.terms, visitor * QUERY_TERMS)[THRESHOLD] = bound / numbers[GAIN] - numbers[BASE]


@step
def _tighten(layout: Layout, collector: Collector, visitors: Visitors, visitor: int) -> None:
    query = np.int64(pointer(visitors.queries, visitor)[0])
    settle(collector, query, query)
    set_screen_threshold(visitors, visitor, state_of(collector, query).bound)
    if layout.gated:
        set_gate_threshold(visitors, visitor, gate_reach(layout, state_of(collector, query).bound))


@step
def threshold_of(visitors: Visitors, visitor: int) -> Any:
    return pointer(visitors.terms, visitor * QUERY_TERMS)[THRESHOLD]


@step
def offer_hits(
    layout: Layout, collector: Collector, visitors: Visitors, visitor: int, lower: Any, rows: Any, hits: int
) -> None:
    """Offer the rows of a tile that have a bit in `hits`, given their `lower` bounds."""
    query, numbers = np.int64(pointer(visitors.queries, visitor)[0]), pointer(visitors.numbers, visitor * NUMBERS)
    state, candidates, gain, base = (
        state_of(collector, query),
        candidates_of(collector, query),
        numbers[GAIN],
        numbers[BASE],
    )
    pending = state.pending
    while hits:
        place = lowest_bit(hits)
        candidates[pending] = candidate(gain * (lower[place] + base), rows[place])
        hits, pending = hits & hits - 1, pending + 1
    state.pending = pending
    if is_due(state):
        _tighten(layout, collector, visitors, visitor)


@step
def offer_opening(
    layout: Layout, collector: Collector, visitors: Visitors, visitor: int, rows: Any, tiles: int
) -> None:
    """Offer the rows of a query's first tiles, whose bounds have all been kept: the most promising ones first.

    Taken as they came, most would be offered only to be replaced. The cut between the two rounds may be any number.
    """
    lower, stride = pointer(visitors.lower, visitor * TILE_ROWS), len(visitors.queries) * TILE_ROWS
    groups, sums = min(tiles, 1 + 2 * collector.k // TILE_ROWS), splat(np.float32(0), TILE_ROWS)
    for group in range(groups):
        least = load(lower, group * stride, TILE_ROWS)
        for tile in range(group + groups, tiles, groups):
            least = minimum(least, load(lower, tile * stride, TILE_ROWS))
        sums += least
    cut = total(sums) / np.float32(groups * TILE_ROWS)  # about a row for each lane of each group lies below it
    for later in range(2):
        for tile in range(tiles):
            bounds = load(lower, tile * stride, TILE_ROWS)
            hits = (bits_within(bounds, cut) ^ -later) & bits_within(bounds, threshold_of(visitors, visitor))
            if hits:
                offer_hits(
                    layout,
                    collector,
                    visitors,
                    visitor,
                    pointer(lower, tile * stride),
                    pointer(rows, tile * TILE_ROWS),
                    hits,
                )
        if not later:
            _tighten(layout, collector, visitors, visitor)
