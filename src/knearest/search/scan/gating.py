"""Runs a block's visitors against the gate's tiles, and lists those that pass, for as long as that saves time."""

from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import step
from knearest.compiled.memory import fetch, pointer, reinterpret
from knearest.compiled.tiles import (
    GATE_PARTS,
    GATE_PRODUCT,
    PART_BITS,
    TILE_QUERIES,
    gate_operation,
)
from knearest.compiled.vector import first_bits, lowest_bit
from knearest.search.scan.blocks import Layout
from knearest.search.scan.visitors import (
    FEW,
    GATE_TERMS,
    NUMBERS,
    PARTY,
    Visitors,
    gate_line_of,
    passers,
    set_gate_threshold,
)
from knearest.search.screens import gate
from knearest.search.screens.screen import Frame

GATE_ROWS, GATE_GROUP = GATE_PRODUCT.tile_rows, GATE_PRODUCT.group
# Once the gate has wasted the time of screening MOST_WASTE tiles, it rests for so many of its own.
MOST_WASTE, REST = 8.0, 32
EVERYONE = -1
FETCHED = 2048  # bytes of the next tile, at each pass over this one, so that memory and arithmetic overlap

_run_gate, _run_gate_for_one = gate_operation(), gate_operation(1)


class Account(NamedTuple):
    """How the gate has fared in a batch."""

    waste: float
    resting: int  # the gate's tiles that are still to be skipped, the present one included
    any_passed: bool  # whether any visitor may have passed the present one


@step
def encode(
    layout: Layout, guide: Frame, point: Any, slack: float, reach: float, visitors: Visitors, visitor: int
) -> None:
    line, groups = reinterpret(guide.local, np.int32), gate_line_of(visitors, visitor)
    terms = pointer(visitors.numbers, visitor * NUMBERS + GATE_TERMS)
    gate.encode_query(guide, point, slack, reinterpret(line, np.uint8), terms)
    for group in range(1, layout.guide.line_bytes // GATE_GROUP):
        groups[group * TILE_QUERIES] = line[group]
    set_gate_threshold(visitors, visitor, reach)


@step
def _pass_gate(layout: Layout, tile: int, visitors: Visitors, present: int) -> bool:
    """Write each visitor's verdict on a tile of the gate. Returns False only if none passed."""
    size, lines, verdicts = layout.guide.line_bytes, pointer(visitors.gate_tiles, 0), pointer(visitors.verdicts, 0)
    rows, groups, leader = pointer(layout.guide.codes, tile * GATE_ROWS * size), size // GATE_GROUP, 0
    while leader + FEW < present:
        if leader // TILE_QUERIES * FETCHED < GATE_ROWS * size:
            fetch(pointer(rows, GATE_ROWS * size + leader // TILE_QUERIES * FETCHED), FETCHED)
        _run_gate(rows, lines, groups, pointer(verdicts, leader))
        leader, lines = leader + TILE_QUERIES, pointer(lines, groups * TILE_QUERIES)
    common = 0 if leader else -1
    for member in range(present - leader):
        common &= _run_gate_for_one(rows, pointer(lines, member), groups, pointer(verdicts, leader + member))
    return common != -1


@step
def _list_passers(visitors: Visitors, present: int, part: int) -> int:
    count, mask = 0, np.int32(first_bits(PART_BITS) << part * PART_BITS)
    for leader in range(0, present, PARTY):
        word = passers(pointer(visitors.verdicts, 0), leader, present, mask)
        while word:
            pointer(visitors.listed, count)[0] = leader + lowest_bit(word)
            word, count = word & word - 1, count + 1
    return count


@step
def list_for(
    layout: Layout, node: int, tile: int, visitors: Visitors, present: int, account: Account
) -> tuple[int, Account]:
    """List the visitors that one of a block's tiles must be screened for. Returns their number, or EVERYONE.

    Tiles come in order, starting at one that begins a tile of the gate.
    """
    waste, resting, any_passed = account
    if tile % GATE_PARTS == 0:
        waste, resting = (MOST_WASTE - 1, REST) if waste > MOST_WASTE else (waste, max(0, resting - 1))
        if not resting:
            any_passed = _pass_gate(layout, layout.guide.first_tiles[node] + tile // GATE_PARTS, visitors, present)
    if resting:
        return EVERYONE, Account(waste, resting, any_passed)
    count = _list_passers(visitors, present, tile % GATE_PARTS) if any_passed else 0
    return count, Account(max(0.0, waste + layout.gate_share + count / present - 1), 0, any_passed)
