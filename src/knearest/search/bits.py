"""The engine for boolean metrics: packed bits, counted for hundreds of rows at once.

A tile holds one *plane* for each column: a vector with a bit for each row. Adding up the planes of a query's true
columns, with the carry-save adders of Harley and Seal's population count, gives `both` for every row, one plane for
each binary digit. That takes a few logical operations a plane, and nothing for the query's false columns.

With n the number of true columns, differ = n_q + n_x − 2·both and neither = columns − n_q − n_x + both. So each side of
a metric's ratio is linear in `both` and n_x, and a bound on the ratio is a least value of `both`. Rows are sorted by
n_x, so one such value serves a whole tile. The count starts that far below a power of two, and the rows that carry
into it are the candidates.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import kernel, step, unrolled
from knearest.compiled.memory import aligned_zeros, frozen, load, pointer, scratch, store
from knearest.compiled.target import TARGET
from knearest.compiled.threads import run_spans
from knearest.compiled.vector import add_bits, bits, first_bits, lowest_bit, splat
from knearest.search.collector import Collector, begin, finish, is_due, offer, settle, spend, state_of
from knearest.search.coordinates import Points, scattered
from knearest.search.engine import ANY_WORK, Engine

WORDS = max(4, TARGET.lanes // 2)  # 64-bit words in a plane
TILE_ROWS = 64 * WORDS
ROUND = 16  # planes that are added at a time
LOW_DIGITS = 8  # those that stay in registers
LAP = 2**LOW_DIGITS  # within so many planes, a count carries out of the low digits once at most
DIGIT_WORDS = 40 * WORDS


class Planes(NamedTuple):
    ratio: tuple[float, ...]  # see `booleans.RATIOS`
    rows: np.ndarray  # in order of their counts
    counts: np.ndarray  # of true columns, for each of `rows`
    route: np.ndarray  # the tiles, shuffled, so that bounds tighten as early as they would on unsorted rows
    words: np.ndarray  # (tiles, columns + 1, WORDS); the last plane is empty, to fill up a round


@kernel
def _count_true(data: np.ndarray, rows: np.ndarray, counts: np.ndarray) -> None:
    for at in range(len(rows)):
        row, count = pointer(data, rows[at] * data.shape[1]), 0
        for column in range(data.shape[1]):
            count += row[column] != 0
        counts[at] = count


@kernel
def _pack(data: np.ndarray, planes: Planes, first_tile: int, stop_tile: int, work: np.ndarray) -> None:
    columns, gathered = data.shape[1], pointer(work, 0)
    for word in range(first_tile * WORDS, stop_tile * WORDS):
        for place in range(min(64, len(planes.rows) - 64 * word)):
            row = pointer(data, planes.rows[64 * word + place] * columns)
            for column in range(columns):
                gathered[column] |= np.int64(row[column] != 0) << place
        for column in range(columns):
            planes.words[word // WORDS, column, word % WORDS], gathered[column] = gathered[column], 0


@step
def _add_four(tile: Any, offsets: Any, ones: Any, twos: Any) -> tuple[Any, Any, Any]:
    ones, first = add_bits(ones, load(tile, offsets[0], WORDS), load(tile, offsets[1], WORDS))
    ones, second = add_bits(ones, load(tile, offsets[2], WORDS), load(tile, offsets[3], WORDS))
    twos, carry = add_bits(twos, first, second)
    return ones, twos, carry


@step
def _add_eight(tile: Any, offsets: Any, ones: Any, twos: Any, fours: Any) -> tuple[Any, Any, Any, Any]:
    ones, twos, first = _add_four(tile, offsets, ones, twos)
    ones, twos, second = _add_four(tile, pointer(offsets, 4), ones, twos)
    fours, carry = add_bits(fours, first, second)
    return ones, twos, fours, carry


@step
def _store_digit(place: int, plane: Any, digits: Any) -> None:
    store(digits, place * WORDS, plane)


_store_digits = unrolled(_store_digit)


@step
def _digit(number: int, place: int) -> Any:
    return splat(-(number >> place & 1), WORDS)


@step
def _count_both(tile: Any, offsets: Any, true: int, start: int, top: int, digits: Any) -> None:
    """Set planes 0 to `top` of `digits` to `start` + `both`, for a query with `true` columns at `offsets`."""
    ones, twos, fours, eights = _digit(start, 0), _digit(start, 1), _digit(start, 2), _digit(start, 3)
    a, b, c, d = _digit(start, 4), _digit(start, 5), _digit(start, 6), _digit(start, 7)
    for digit in range(LOW_DIGITS, top + 1):
        store(digits, digit * WORDS, _digit(start, digit))
    for lap in range(0, true, LAP):
        beyond = splat(0, WORDS)
        for at in range(lap, min(lap + LAP, true), ROUND):
            ones, twos, fours, first = _add_eight(tile, pointer(offsets, at), ones, twos, fours)
            ones, twos, fours, second = _add_eight(tile, pointer(offsets, at + 8), ones, twos, fours)
            eights, carry = add_bits(eights, first, second)
            a, carry = a ^ carry, a & carry
            b, carry = b ^ carry, b & carry
            c, carry = c ^ carry, c & carry
            d, beyond = d ^ carry, beyond | (d & carry)
        for digit in range(LOW_DIGITS, top + 1):
            plane = load(digits, digit * WORDS, WORDS)
            store(digits, digit * WORDS, plane ^ beyond)
            beyond = plane & beyond
    _store_digits((ones, twos, fours, eights, a, b, c, d), digits)


@step
def _sides(planes: Planes, true: int, row_true: int, both: int) -> tuple[float, float]:
    """The ratio's numerator and denominator."""
    a, b, c, d, e = planes.ratio
    differ = true + row_true - 2 * both
    neither = planes.words.shape[1] - 1 - differ - both
    return a * differ + b * neither, c * differ + d * both + e * neither


@step
def _least_both(planes: Planes, true: int, fewest: int, most: int, bound: float) -> int:
    """Solve above − bound × below ≤ 0 for `both`. It falls as `both` rises, since no ratio exceeds 1."""
    a, b, c, d, e = planes.ratio
    bound = min(bound, 1.0)
    above, below = _sides(planes, true, fewest if a - b >= bound * (c - e) else most, 0)
    return max(0, math.ceil((above - bound * below) / (2 * a - b + bound * (d + e - 2 * c)) - 1e-6))


@step
def _offer_hits(
    planes: Planes, collector: Collector, query: int, true: int, first: int, digits: Any, start: int, top: int
) -> None:
    state = state_of(collector, query)
    for word in range(min(WORDS, (len(planes.rows) - first + 63) // 64)):
        hits = digits[top * WORDS + word] & first_bits(len(planes.rows) - first - 64 * word)
        while hits:
            place, both = lowest_bit(hits), -start
            for digit in range(top + 1):
                both += (digits[digit * WORDS + word] >> place & 1) << digit
            above, below = _sides(planes, true, planes.counts[first + 64 * word + place], both)
            if above <= state.bound * below or not above:
                offer(collector, state, query, above / max(below, 1.0), planes.rows[first + 64 * word + place])
            hits &= hits - 1
        if is_due(state):
            settle(collector, query, query)


@kernel
def _search(planes: Planes, collector: Collector, points: np.ndarray, offsets: np.ndarray, trues: np.ndarray) -> None:
    columns, digits = planes.words.shape[1] - 1, scratch(np.int64, DIGIT_WORDS)
    for query in range(len(points)):
        begin(collector, query)
        true = 0
        for column in range(columns):
            offsets[query, true] = column * WORDS
            true += points[query, column] != 0
        for at in range(true, true + ROUND):
            offsets[query, at] = columns * WORDS
        trues[query] = true
    top = 1
    while 1 << top <= columns:
        top += 1
    for tile in planes.route:
        first, words = tile * TILE_ROWS, pointer(planes.words, tile * (columns + 1) * WORDS)
        fewest, most = planes.counts[first], planes.counts[min(first + TILE_ROWS, len(planes.rows)) - 1]
        spend(collector, len(points) * (columns + 100))
        for query in range(len(points)):
            true = trues[query]
            least = _least_both(planes, true, fewest, most, state_of(collector, query).bound)
            if least <= min(true, most):
                _count_both(words, pointer(offsets, query * offsets.shape[1]), true, (1 << top) - least, top, digits)
                if bits(load(digits, top * WORDS, WORDS) != 0):
                    _offer_hits(planes, collector, query, true, first, digits, (1 << top) - least, top)
    for query in range(len(points)):
        finish(collector, query, query)


class Bits(Engine):
    best_batch, batch_work = 256, ANY_WORK

    def __init__(self, points: Points) -> None:
        data, columns, tiles = frozen(points.data), points.columns, -(-points.count // TILE_ROWS)
        rows = np.arange(points.count, dtype=np.int32) if points.rows is None else points.rows
        counts, rows_a_task = np.empty(points.count, np.int64), 2**20 // columns
        run_spans(lambda a, b: _count_true(data, rows[a:b], counts[a:b]), points.count, rows_a_task, points.threads)
        order = counts.astype(np.min_scalar_type(columns)).argsort(kind="stable")
        words = aligned_zeros(tiles * (columns + 1) * WORDS, np.int64).reshape(tiles, columns + 1, WORDS)
        ratio = tuple(map(float, points.geometry.ratio))
        self.planes = Planes(ratio, rows[order], counts[order].astype(np.int32), scattered(tiles, tiles), words)
        self.geometry, self.width, self.work_a_query = points.geometry, columns, points.count * (columns // 4 + 8)
        run_spans(
            lambda a, b: _pack(data, self.planes, a, b, np.zeros(columns, np.int64)),
            tiles,
            rows_a_task // TILE_ROWS,
            points.threads,
        )

    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        offsets = np.empty((len(points), self.width + ROUND), np.int32)
        _search(self.planes, collector, points, offsets, np.empty(len(points), np.int64))
