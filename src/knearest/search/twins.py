"""Merges identical rows into one *point*, so that a million copies cost a search no more than one."""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import kernel, step
from knearest.compiled.memory import frozen, pointer, prefetch, reinterpret
from knearest.compiled.threads import run_spans
from knearest.search.coordinates import scattered

FEWEST_ROWS = 1024  # below this, even all rows tied cost little
WORTHWHILE = 4  # twins that the average row must have; fewer are cheaper to treat as ordinary ties
SPAN_BYTES = 2**21  # of rows, in one call of a kernel; Ctrl-C is heard between calls
NO_TWIN = -1


class Twins(NamedTuple):
    """Points are numbered in order of their first rows, and the engines hold only those rows."""

    point_of_row: np.ndarray
    next_twin: np.ndarray  # the next row of the same point, or NO_TWIN
    sizes: np.ndarray  # the number of rows of each point

    @property
    def points(self) -> int:
        return len(self.sizes)

    def first_rows(self) -> np.ndarray:
        first = np.ones(len(self.next_twin), bool)
        first[self.next_twin[self.next_twin != NO_TWIN]] = False
        return np.flatnonzero(first).astype(np.int32)

    def extended(self, rows: int) -> "Twins":
        """With `rows` more rows, each a point of its own."""
        added = np.arange(self.points, self.points + rows), np.full(rows, NO_TWIN), np.ones(rows, int)
        return Twins(*(np.concatenate(parts, dtype=np.int32) for parts in zip(self, added, strict=True)))


@step
def _word(content: np.ndarray, at: int, stop: int) -> int:
    """The eight bytes at `at`, or as many as lie before `stop`."""
    if at + 8 <= stop:
        return reinterpret(pointer(content, at), np.int64)[0]
    word: Any = 0
    for position in range(at, stop):
        word = word << 8 | np.int64(content[position])
    return word


@kernel
def _hash_rows(content: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        mixed = 1
        for at in range(offsets[row], offsets[row + 1], 8):
            mixed = (mixed ^ _word(content, at, offsets[row + 1])) * 0x2545F4914F6CDD1D
            mixed ^= mixed >> 32 & 0xFFFFFFFF
        hashes[row] = mixed * 0x2545F4914F6CDD1D >> 24


@kernel
def _link(
    content: np.ndarray,
    offsets: np.ndarray,
    hashes: np.ndarray,
    first: int,
    points: int,
    last_rows: np.ndarray,
    twins: Twins,
) -> int:
    """Join the rows from `first` on to the `points` so far, and return their new number.

    `last_rows` is a hash table of each point's latest row.
    """
    mask = len(last_rows) - 1
    for row in range(first, len(hashes)):
        prefetch(last_rows, hashes[min(row + 16, len(hashes) - 1)] & mask)
        start, size, place = offsets[row], offsets[row + 1] - offsets[row], hashes[row] & mask
        other = last_rows[place]
        while other != NO_TWIN:
            if hashes[other] == hashes[row] and offsets[other + 1] - offsets[other] == size:
                differ, there = 0, offsets[other]
                for at in range(0, size, 8):
                    differ |= _word(content, start + at, start + size) ^ _word(content, there + at, there + size)
                if not differ:
                    break
            place = place + 1 & mask
            other = last_rows[place]
        if other == NO_TWIN:
            twins.point_of_row[row] = points
            points += 1
        else:
            twins.point_of_row[row], twins.next_twin[other] = twins.point_of_row[other], row
        twins.sizes[twins.point_of_row[row]] += 1
        last_rows[place] = row
    return points


def _as_bytes(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows' bytes, and where each row starts."""
    if isinstance(rows, np.ndarray):
        return rows.reshape(-1).view(np.uint8), np.arange(len(rows) + 1) * (rows.nbytes // len(rows))
    return np.column_stack([rows.indices, rows.data]).reshape(-1).view(np.uint8), rows.indptr.astype(np.int64) * 16


def _are_common(rows: Any) -> bool:
    """Two random rows are twins with probability (twins of the average row) / rows, which a small sample shows."""
    count = rows.shape[0]
    size = min(count, 6 * math.isqrt(count))
    sample = rows[scattered(count, size)]
    if isinstance(sample, np.ndarray):  # some of the columns will do, since a false alarm only costs a pass
        sample = np.fmax(sample[:, :: 1 + sample.shape[1] // 64], np.float64(-1e300))  # NaNs alike
    weights = np.sqrt(np.arange(2.0, sample.shape[1] + 2))
    with np.errstate(all="ignore"):
        sums = np.einsum("ij,j->i", sample, weights) if isinstance(sample, np.ndarray) else sample @ weights
    sizes = np.unique(sums, return_counts=True)[1]
    in_sample = (sizes * (sizes - 1)).sum() / size * count / size
    # The sample takes one row from each stretch, so it misses twins that lie side by side.
    side_by_side = (
        isinstance(rows, np.ndarray)
        and (rows[:-WORTHWHILE][:: count // 64] == rows[WORTHWHILE:][:: count // 64]).all(axis=1).mean() > 0.25
    )
    return bool(in_sample >= WORTHWHILE or side_by_side)


def find_twins(rows: Any, threads: int) -> Twins | None:
    """The twins among dense or CSR rows, or None if there are too few to matter. No answer depends on which."""
    count = rows.shape[0]
    if count < FEWEST_ROWS or not _are_common(rows):
        return None
    content, offsets = _as_bytes(rows)
    content, hashes = frozen(content), np.empty(count, np.int64)
    size = 1 + SPAN_BYTES * count // (len(content) + 8 * count)
    run_spans(
        lambda start, stop: _hash_rows(content, offsets[start : stop + 1], hashes[start:stop]), count, size, threads
    )
    twins = Twins(np.empty(count, np.int32), np.full(count, NO_TWIN, np.int32), np.zeros(count, np.int32))
    table = np.full(1 << (3 * count // 2).bit_length(), NO_TWIN, np.int32)
    points = 0
    for first in range(0, count, size):
        points = _link(content, offsets, hashes[: first + size], first, points, table, twins)
    return twins._replace(sizes=twins.sizes[:points].copy()) if points < count else None
