"""The queries that visit one block: their lines and thresholds, for the gate and for the screen."""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import step
from knearest.compiled.memory import aligned_zeros, load, pointer
from knearest.compiled.tiles import TILE_QUERIES, TILE_ROWS
from knearest.compiled.vector import bits, bits_within, first_bits, lowest_bit
from knearest.search.collector import Collector, candidate, candidates_of, is_due, settle, state_of
from knearest.search.scan.blocks import SPARE_BYTES, Layout
from knearest.search.screens import gate
from knearest.search.screens.screen import QUERY_TERMS

PARTY = 64  # flags that are read at once
THRESHOLD = QUERY_TERMS - 1
# A visitor's numbers: the screen's gain (0 until it is encoded for the screen) and base, then the gate's terms.
GAIN, BASE, GATE_TERMS, NUMBERS = 0, 1, 2, 5


class Visitors(NamedTuple):
    """Scratch with room for a whole batch. It holds one block's visitors at a time."""

    queries: np.ndarray
    numbers: np.ndarray
    terms: np.ndarray  # the screen's; the last is the threshold
    lines: np.ndarray
    gate_tiles: np.ndarray  # int32 groups
    verdicts: np.ndarray  # the gate's
    listed: np.ndarray  # the visitors that the present tile is screened for
    misses: np.ndarray  # for each entry of that list, -1 unless a row passed
    lower: np.ndarray  # the tile's bounds for each entry; between tiles, scratch for encoding


def new_visitors(layout: Layout, queries: int) -> Visitors:
    room, zeros = queries + TILE_QUERIES, aligned_zeros if queries > PARTY else np.zeros
    return Visitors(
        np.empty(room, np.int32),
        np.zeros((room, NUMBERS)),
        np.zeros((room, QUERY_TERMS), np.float32),
        np.zeros((room, layout.screen.line_bytes + SPARE_BYTES), np.uint8),
        np.zeros((room // TILE_QUERIES, layout.guide.line_bytes // gate.GROUP * TILE_QUERIES * layout.gated), np.int32),
        *np.zeros((3, room + PARTY), np.int32),
        zeros(max(room * TILE_ROWS, layout.screen.boxes.shape[2] + SPARE_BYTES), np.float32),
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
def passers(words: Any, leader: int, count: int, mask: Any) -> int:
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
def offer_hits(layout: Layout, collector: Collector, visitors: Visitors, entry: int, rows: Any, real: int) -> None:
    """Offer the rows of a tile that passed the screen for an entry. `real` has a bit for each that is not padding."""
    visitor = np.int64(pointer(visitors.listed, entry)[0])
    query, numbers = np.int64(pointer(visitors.queries, visitor)[0]), pointer(visitors.numbers, visitor * NUMBERS)
    state, lower = state_of(collector, query), pointer(visitors.lower, entry * TILE_ROWS)
    hits = bits_within(load(lower, 0, TILE_ROWS), pointer(visitors.terms, visitor * QUERY_TERMS)[THRESHOLD]) & real
    candidates, pending, gain, base = candidates_of(collector, query), state.pending, numbers[GAIN], numbers[BASE]
    while hits:
        place = lowest_bit(hits)
        candidates[pending] = candidate(gain * (lower[place] + base), rows[place])
        hits, pending = hits & hits - 1, pending + 1
    state.pending = pending
    if is_due(state):
        settle(collector, query, query)
        set_screen_threshold(visitors, visitor, state.bound)
        if layout.gated:
            set_gate_threshold(visitors, visitor, gate_reach(layout, state.bound))
