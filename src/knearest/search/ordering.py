"""Partial sorting of (key, row) pairs, with almost no unpredictable branches."""

from typing import Any

import numpy as np

from knearest.compiled.jit import routine, step
from knearest.compiled.memory import load, pointer, reinterpret, scratch, store
from knearest.compiled.vector import convert, splat

SHORT = 32  # up to here, counting each pair's rank beats partitioning
STACK = 128


@step
def _sort_short(keys: Any, rows: Any, count: int) -> None:
    """Rank by the keys' leading bits, with the position to break ties; then mend the few pairs still out of order."""
    old_keys, old_rows = scratch(np.float64, SHORT), scratch(np.int32, SHORT)
    tags, ranks = scratch(np.int32, SHORT), scratch(np.int32, SHORT)
    store(tags, 0, splat(np.int32(0), SHORT))
    for at in range(count):
        old_keys[at], old_rows[at] = keys[at], rows[at]
        tags[at] = reinterpret(keys, np.int64)[at] >> 32 & -SHORT | at
    all_tags, rank = load(tags, 0, SHORT), splat(np.int32(0), SHORT)
    for at in range(count):
        rank += convert(tags[at] < all_tags, np.int32)
    store(ranks, 0, rank)
    for at in range(count):
        keys[ranks[at]], rows[ranks[at]] = old_keys[at], old_rows[at]
    for at in range(1, count):
        key, row, place = keys[at], rows[at], at
        if key <= keys[at - 1]:
            while place and (key < keys[place - 1] or (key == keys[place - 1] and row < rows[place - 1])):
                keys[place], rows[place] = keys[place - 1], rows[place - 1]
                place -= 1
            keys[place], rows[place] = key, row


@step
def _partition(keys: Any, rows: Any, count: int, seed: int) -> int:
    """Split around the median of three pseudo-random pairs. Returns where that pair lands."""
    a, b, c = (seed & 0xFFFF) * count >> 16, (seed >> 16 & 0xFFFF) * count >> 16, (seed >> 32 & 0xFFFF) * count >> 16
    pivot = b if (keys[a] < keys[b]) == (keys[b] < keys[c]) else a if (keys[b] < keys[a]) == (keys[a] < keys[c]) else c
    key, row, last = keys[pivot], rows[pivot], count - 1
    keys[pivot], rows[pivot] = keys[last], rows[last]
    split = 0
    for at in range(last):
        this_key, this_row = keys[at], rows[at]
        keys[at], rows[at] = keys[split], rows[split]
        keys[split], rows[split] = this_key, this_row
        split += (this_key < key) | ((this_key == key) & (this_row < row))
    keys[last], rows[last] = keys[split], rows[split]
    keys[split], rows[split] = key, row
    return split


@routine
def arrange(keys: Any, rows: Any, count: int, first: int, stop: int) -> None:
    """Put into positions `first` to `stop` what a full sort would, with the smaller pairs before them.

    `keys` and `rows` are pointers. No row may occur twice. Up to SHORT pairs are always sorted in full.
    """
    waiting, size = scratch(np.int64, STACK), 0
    low, high, seed = 0, count, count
    while True:
        if low < stop and high > first:
            if high - low > SHORT:
                seed = seed * 6364136223846793005 + 1442695040888963407
                split = low + _partition(pointer(keys, low), pointer(rows, low), high - low, seed >> 16)
                # The longer side waits, which keeps the stack logarithmic.
                if split - low > high - split:
                    waiting[size], waiting[size + 1], low = low, split, split + 1
                else:
                    waiting[size], waiting[size + 1], high = split + 1, high, split
                size += 2
                continue
            _sort_short(pointer(keys, low), pointer(rows, low), high - low)
        if not size:
            return
        size -= 2
        low, high = waiting[size], waiting[size + 1]
