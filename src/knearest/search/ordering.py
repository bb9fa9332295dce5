"""Sorting and selection with almost no unpredictable branches.

Both work on *tags*: int64s whose upper half is that of a float64 key, which must not be negative, and whose lower
half is a row or a position. Tags are all different, and sort as their keys do to within a part in a million.
Arguments are pointers.
"""

from typing import Any

import numpy as np

from knearest.compiled.jit import routine, step
from knearest.compiled.memory import load, pointer, reinterpret, scratch, store
from knearest.compiled.vector import bitcast, convert, splat

LOW_HALF = 2**32 - 1
SHORT = 32  # up to here, counting each tag's rank beats partitioning
LANES = 16
STACK = 128


@step
def tag(key: float, number: int) -> int:
    return bitcast(key) & ~LOW_HALF | number


@step
def _sort_short(tags: Any, count: int) -> None:
    copies, ranks = scratch(np.int64, SHORT), scratch(np.int64, SHORT)
    for first in range(0, count, LANES):
        these, rank = load(tags, first, LANES), splat(0, LANES)
        for at in range(count):
            rank += convert(tags[at] < these, np.int64)
        store(copies, first, these)
        store(ranks, first, rank)
    for at in range(count):
        tags[ranks[at]] = copies[at]


@step
def _partition(tags: Any, count: int, seed: int, spare: Any) -> int:
    """Move the tags up to the median of three pseudo-random ones to the front. Returns their number."""
    third = count // 3
    a, b = tags[(seed & 0xFFFF) * third >> 16], tags[third + ((seed >> 16 & 0xFFFF) * third >> 16)]
    pivot, low = max(min(a, b), min(max(a, b), tags[2 * third + ((seed >> 32 & 0xFFFF) * third >> 16)])), 0
    for at in range(count):
        tags[low] = spare[at - low] = this = tags[at]
        low += this <= pivot
    for at in range(count - low):
        tags[low + at] = spare[at]
    return low


@routine
def arrange(tags: Any, count: int, first: int, stop: int, spare: Any) -> None:
    """Put into positions `first` to `stop` what a full sort would, with the smaller tags before them.

    `spare` has room for `count`, and LANES more may be read past the end of `tags`.
    """
    waiting, size = scratch(np.int64, STACK), 0
    low, high, seed = 0, count, count
    while True:
        if low < stop and high > first:
            if high - low > SHORT:
                seed = seed * 6364136223846793005 + 1442695040888963407
                split = low + _partition(pointer(tags, low), high - low, seed >> 16, spare)
                # The longer side waits, which keeps the stack logarithmic.
                if split - low > high - split:
                    waiting[size], waiting[size + 1], low = low, split, split
                else:
                    waiting[size], waiting[size + 1], high = split, high, split
                size += 2
                continue
            _sort_short(pointer(tags, low), high - low)
        if not size:
            return
        size -= 2
        low, high = waiting[size], waiting[size + 1]


def spare_for(count: int) -> np.ndarray:
    """Scratch for any function here, on up to `count` items."""
    return np.empty(3 * (count + LANES), np.int64)


@step
def kth_at_most(keys: Any, count: int, k: int, spare: Any) -> float:
    """The k-th least key, rounded up slightly."""
    for at in range(count):
        spare[at] = tag(keys[at], at)
    arrange(spare, count, k - 1, k, pointer(spare, count))
    return bitcast(min(spare[k - 1] | LOW_HALF, bitcast(np.inf)))


@step
def sort_pairs(keys: Any, rows: Any, count: int, spare: Any) -> None:
    """Sort exactly, by (key, row)."""
    in_order = True
    for at in range(1, count):
        in_order &= (keys[at - 1] < keys[at]) | ((keys[at - 1] == keys[at]) & (rows[at - 1] < rows[at]))
    if not in_order:
        _sort_by_tags(keys, rows, count, spare)


@routine
def _sort_by_tags(keys: Any, rows: Any, count: int, spare: Any) -> None:
    words, tags, old_words = reinterpret(keys, np.int64), spare, pointer(spare, count)
    old_rows, alike = pointer(spare, 2 * count), False
    for at in range(count):
        tags[at] = words[at] & ~LOW_HALF | at
    arrange(tags, count, 0, count, old_words)
    for at in range(count):
        old_words[at], old_rows[at] = words[at], rows[at]
    previous = -1
    for at in range(count):
        words[at], rows[at] = old_words[tags[at] & LOW_HALF], old_rows[tags[at] & LOW_HALF]
        alike, previous = alike | (tags[at] >> 32 == previous), tags[at] >> 32
    # Where keys agree in their upper halves, their lower halves and then their rows decide.
    start = 0
    while alike and start < count:
        upper, length = words[start] & ~LOW_HALF, 0
        while start + length < count and words[start + length] & ~LOW_HALF == upper:
            tags[length] = (words[start + length] & LOW_HALF) << 31 | rows[start + length]
            length += 1
        if length > 1:
            arrange(tags, length, 0, length, old_words)
            for at in range(length):
                words[start + at], rows[start + at] = upper | tags[at] >> 31, tags[at] & LOW_HALF >> 1
        start += length
