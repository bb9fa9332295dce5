"""The collector: takes the rows that an engine could not rule out, confirms them in float64, and keeps the nearest.

It serves k nearest, ties and radius alike. Each query has a `limit`, which starts at the radius and falls to the
k-th distance. Every row within the limit is kept, up to `width` of them; the rest are counted as `dropped`.
An engine sees the limit as a `bound` on cost in its own space, and must offer every row that may cost no more.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import routine, step
from knearest.compiled.memory import CACHE_LINE, call_distance, pointer, prefetch, reinterpret
from knearest.search.ordering import SHORT, arrange

EVERY_ROW = 2**40  # a k that is never reached
BURST = 64  # the most rows that an engine may offer between two looks at `is_due`
LOOKAHEAD_BYTES, LOOKAHEAD_ROWS = 16384, 32  # how far ahead rows are fetched while others are confirmed

STATE = np.dtype(
    [(name, np.float64) for name in ("limit", "bound", "slack")]
    + [(name, np.int64) for name in ("pending", "due", "found", "dropped")]
)


class Ruler(NamedTuple):
    """How to measure a query against a stored row."""

    distance: int  # the address of the metric's definition
    rows: int  # the address of the first row
    row_bytes: int
    columns: int
    parameters: int  # an address


class Reach(NamedTuple):
    """How a distance becomes a bound on cost: see `Geometry`."""

    factor: float = 1.0
    root: bool = False
    squared: bool = False


class Collector(NamedTuple):
    """One batch of queries."""

    ruler: Ruler
    reach: Reach
    k: int
    width: int
    queries: np.ndarray  # float64, a line each
    states: np.ndarray  # a STATE each
    distances: np.ndarray  # (queries, room): confirmed rows, in order once the engine has finished
    rows: np.ndarray
    costs: np.ndarray  # (slots, capacity): the lower bounds of rows not yet confirmed
    candidates: np.ndarray


def room_for(k: int, width: int) -> int:
    """The length of a line of confirmed rows."""
    return width + (k + 8 if k <= width else BURST)


def capacity_for(k: int, width: int) -> int:
    """The length of a line of candidates. More lets confirming wait until the limit is tighter."""
    return 512 + (6 * k if k <= width else 0)


def new_collector(ruler: Ruler, reach: Reach, queries: np.ndarray, k: int, width: int, slots: int) -> Collector:
    """An empty collector. Set each state's `limit`, and its `slack` if coordinates carry an error."""
    found, pending = (len(queries), room_for(k, width)), (slots, capacity_for(k, width))
    lines = np.empty(found), np.empty(found, np.int32), np.empty(pending), np.empty(pending, np.int32)
    return Collector(ruler, reach, k, width, queries, np.zeros(len(queries), STATE), *lines)


@step
def bound_of(reach: Reach, state: Any) -> float:
    """The highest cost of a row within the limit. The margins cover rounding, underflow included."""
    length = reach.factor * (math.sqrt(state.limit + 1e-300) if reach.root else state.limit) * (1 + 1e-9) + state.slack
    return (length * length if reach.squared else length) + 1e-300


@step
def begin(collector: Collector, query: int) -> Any:
    """Ready a query for an engine. Returns its state."""
    state = collector.states[query]
    state.bound = bound_of(collector.reach, state)
    state.due = min(2 * collector.k + 16, collector.costs.shape[1] - BURST)
    return state


@step
def state_of(collector: Collector, query: int) -> Any:
    return collector.states[np.uint64(query)]


@step
def candidates_of(collector: Collector, slot: int) -> tuple[Any, Any]:
    """Pointers to a slot's lower bounds and rows, of which the first `state.pending` are in use."""
    start = slot * collector.costs.shape[1]
    return pointer(collector.costs, start), pointer(collector.candidates, start)


@step
def offer(collector: Collector, state: Any, slot: int, cost: float, row: int) -> None:
    """Add a candidate, whose cost is at least `cost`."""
    costs, candidates = candidates_of(collector, slot)
    costs[state.pending], candidates[state.pending] = cost, row
    state.pending += 1


@step
def is_due(state: Any) -> bool:
    return state.pending >= state.due


@step
def measure(collector: Collector, query: int, state: Any, row: int) -> None:
    """Confirm one row, and keep it if it is within the limit. Its line must have room."""
    ruler = collector.ruler
    distance = call_distance(
        ruler.distance,
        pointer(collector.queries, query * collector.queries.shape[1]),
        reinterpret(ruler.rows + row * ruler.row_bytes, np.uint8),
        ruler.columns,
        reinterpret(ruler.parameters, np.float64),
    )
    at = query * collector.distances.shape[1] + state.found
    pointer(collector.distances, at)[0], pointer(collector.rows, at)[0] = distance, row
    state.found += distance <= state.limit


@step
def _keep_within(keys: Any, rows: Any, first: int, stop: int, limit: float) -> int:
    """Move the pairs of a range whose key is within `limit` to the front. Returns their number."""
    kept = 0
    for at in range(first, stop):
        key = keys[at]
        keys[kept], rows[kept] = key, rows[at]
        kept += not key > limit
    return kept


@step
def trim(collector: Collector, query: int, state: Any, final: bool) -> None:
    """Lower the limit to the k-th distance, and cut the line to `width`. If `final`, sort it too."""
    start, k = query * collector.distances.shape[1], collector.k
    distances, rows = pointer(collector.distances, start), pointer(collector.rows, start)
    found = state.found
    in_order = found <= 1
    if found >= k:
        if not in_order:
            arrange(distances, rows, found, k - 1, k)
        in_order = found <= SHORT
        if distances[k - 1] < state.limit:
            state.limit, state.dropped = distances[k - 1], 0  # what was dropped lay at the old limit
            state.bound = min(state.bound, bound_of(collector.reach, state))
        found = k + _keep_within(pointer(distances, k), pointer(rows, k), 0, found - k, state.limit)
    if not in_order and (final or found > collector.width):
        arrange(distances, rows, found, 0 if final else collector.width - 1, collector.width)
    state.found = min(found, collector.width)
    state.dropped += found - state.found


@step
def _fetch(ruler: Ruler, row: int) -> None:
    start = reinterpret(ruler.rows + row * ruler.row_bytes, np.uint8)
    prefetch(start, 0)
    if ruler.row_bytes > CACHE_LINE // 2:
        for offset in range(CACHE_LINE, min(ruler.row_bytes, LOOKAHEAD_BYTES) + CACHE_LINE - 1, CACHE_LINE):
            prefetch(start, min(offset, ruler.row_bytes - 1))


@step
def _confirm(collector: Collector, query: int, state: Any, candidates: Any, count: int) -> None:
    ahead = min(count, LOOKAHEAD_ROWS if collector.ruler.row_bytes * LOOKAHEAD_ROWS <= LOOKAHEAD_BYTES else 2)
    for at in range(ahead):
        _fetch(collector.ruler, candidates[at])
    for at in range(count):
        if at + ahead < count:
            _fetch(collector.ruler, candidates[at + ahead])
        measure(collector, query, state, candidates[at])


@routine
def settle(collector: Collector, query: int, slot: int, final: bool) -> None:
    """Confirm candidates, lowest bound first: enough to tighten the limit and make room, or all if `final`."""
    state, capacity = collector.states[query], collector.costs.shape[1]
    costs, candidates = candidates_of(collector, slot)
    pending = _keep_within(costs, candidates, 0, state.pending, state.bound)
    wanted = collector.k
    while True:
        room = collector.distances.shape[1] - state.found
        count = min(pending if pending <= wanted + 4 else wanted, room)
        if count < pending and collector.k <= collector.width:
            arrange(costs, candidates, pending, count - 1, count)
        _confirm(collector, query, state, candidates, count)
        last = count == pending
        trim(collector, query, state, final and last)
        pending = _keep_within(costs, candidates, count, pending, state.bound)
        if last if final else pending <= capacity // 2:
            break
        wanted = min(2 * wanted, capacity)
    state.pending = pending
    state.due = min(3 * (pending + collector.k) + 16, capacity - BURST)
