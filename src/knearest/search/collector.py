"""The collector: takes the rows that an engine could not rule out, confirms them in float64, and keeps the nearest.

It serves k nearest, ties and radius alike. Each query has a `limit`, which starts at the radius and falls to the
k-th distance. Every row within the limit is kept, up to `quota` of them; the rest are counted as `dropped`.
A search by radius alone asks for EVERY_ROW, so `k <= quota` tells the two kinds apart.

An engine sees the limit as a `bound` on cost in its own space, and must offer every row that may cost no more.
An engine that can prove a lower bound than the limit implies, as the tree can, may set it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.calls import call_measurer, poll
from knearest.compiled.jit import routine, step
from knearest.compiled.memory import pointer, prefetch, reinterpret, scratch
from knearest.search.ordering import LOW_HALF, SHORT, arrange, kth_at_most, sort_pairs, spare_for, tag

EVERY_ROW = 2**40  # a k that is never reached
BURST = 64  # the most rows that an engine may offer between two looks at `is_due`
POLL_EFFORT = 10**8  # roughly in cycles: between two looks for Ctrl-C, each of which may wait for the GIL

STATE = np.dtype(
    [(name, np.float64) for name in ("limit", "bound", "slack")]
    + [(name, np.int64) for name in ("pending", "due", "found", "dropped", "effort")]
)


class Ruler(NamedTuple):
    """How to measure a query against a stored row."""

    measurer: int  # from `measurer_address`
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
    quota: int
    queries: np.ndarray  # float64, a line each
    states: np.ndarray  # a STATE each
    distances: np.ndarray  # (queries, room): confirmed rows, in order once the engine has finished
    rows: np.ndarray
    candidates: np.ndarray  # (slots, capacity): tags of the rows not yet confirmed, keyed by lower bound
    spare: np.ndarray


def room_for(k: int, quota: int) -> int:
    """The length of a line of confirmed rows."""
    return quota + (k + k // 8 + 4 if k <= quota else BURST)


def capacity_for(k: int, quota: int) -> int:
    """The length of a line of candidates. More lets confirming wait until the limit is tighter."""
    return 512 + (6 * k if k <= quota else 0)


def new_collector(ruler: Ruler, reach: Reach, queries: np.ndarray, k: int, quota: int, slots: int) -> Collector:
    """An empty collector. Set each state's `limit`, and its `slack` if coordinates carry an error."""
    shape, capacity = (len(queries), room_for(k, quota)), capacity_for(k, quota)
    lines = np.empty(shape), np.empty(shape, np.int32), np.empty((slots, capacity + SHORT), np.int64)
    return Collector(
        ruler, reach, k, quota, queries, np.zeros(len(queries), STATE), *lines, spare_for(max(shape[1], capacity))
    )


@step
def bound_of(reach: Reach, state: Any) -> float:
    """The highest cost of a row within the limit. The margins cover rounding, underflow included."""
    length = reach.factor * (math.sqrt(state.limit + 1e-300) if reach.root else state.limit) * (1 + 1e-9) + state.slack
    return (length * length if reach.squared else length) + 1e-300


@step
def state_of(collector: Collector, query: int) -> Any:
    return collector.states[np.uint64(query)]


@step
def spend(collector: Collector, effort: int) -> None:
    """Count work, so that Ctrl-C is heard. The first state keeps the count."""
    state = state_of(collector, 0)
    state.effort += effort
    if state.effort > POLL_EFFORT:
        state.effort = 0
        poll()


@step
def most_pending(collector: Collector) -> int:
    """The number of candidates at which there is still room for a burst."""
    return collector.candidates.shape[1] - SHORT - BURST


@step
def begin(collector: Collector, query: int) -> Any:
    """Ready a query for an engine. Returns its state."""
    state = state_of(collector, query)
    state.bound, state.due = bound_of(collector.reach, state), min(2 * collector.k + 16, most_pending(collector))
    return state


@step
def candidates_of(collector: Collector, slot: int) -> Any:
    """A pointer to a slot's candidates, of which the first `state.pending` are in use."""
    return pointer(collector.candidates, slot * collector.candidates.shape[1])


@step
def candidate(cost: float, row: int) -> int:
    """A row whose cost is at least `cost`. Its tag rounds the cost down."""
    return tag(cost if cost > 0 else 0.0, row)


@step
def offer(collector: Collector, state: Any, slot: int, cost: float, row: int) -> None:
    candidates_of(collector, slot)[state.pending] = candidate(cost, row)
    state.pending += 1


@step
def foresee(collector: Collector, row: int) -> None:
    """Start fetching a row that is likely to be measured soon."""
    prefetch(reinterpret(collector.ruler.rows, np.uint8), row * collector.ruler.row_bytes)


@step
def is_due(state: Any) -> bool:
    return state.pending >= state.due


@step
def confirm(collector: Collector, query: int, state: Any, candidates: Any, count: int) -> None:
    """Measure some rows, and keep those within the limit. The query's line must have room for them all."""
    ruler, start = collector.ruler, query * collector.distances.shape[1] + state.found
    distances = pointer(collector.distances, start)
    line, parameters = (
        pointer(collector.queries, query * collector.queries.shape[1]),
        reinterpret(ruler.parameters, np.float64),
    )
    call_measurer(
        ruler.measurer, line, ruler.rows, ruler.row_bytes, ruler.columns, parameters, candidates, count, distances
    )
    spend(collector, count * (100 + min(ruler.columns, 2**14)))  # sparse rows use few of their columns
    _keep_measured(collector, query, state, candidates, count)


@step
def _keep_measured(collector: Collector, query: int, state: Any, candidates: Any, count: int) -> None:
    """Keep the candidates within the limit, whose distances have been written at the end of the query's line."""
    start = query * collector.distances.shape[1]
    distances, rows = pointer(collector.distances, start), pointer(collector.rows, start)
    first, found, limit = state.found, state.found, state.limit
    if state.dropped:  # the line is full and in order up to its quota, and whatever sorts after that is only counted
        last_distance, last_row = distances[collector.quota - 1], rows[collector.quota - 1]
        for at in range(count):
            distances[found] = distance = distances[first + at]
            rows[found] = row = candidates[at] & LOW_HALF
            before = (distance < last_distance) | ((distance == last_distance) & (row < last_row))
            found, state.dropped = found + before, state.dropped + ((distance <= limit) & (not before))
    else:
        for at in range(count):
            distances[found] = distance = distances[first + at]
            rows[found] = candidates[at] & LOW_HALF
            found += distance <= limit
    state.found = found


@step
def accept(collector: Collector, query: int, state: Any, distance: float, row: int) -> None:
    """Take a row whose distance the engine knows exactly, without measuring it."""
    if state.found == collector.distances.shape[1]:
        trim(collector, query, state, False)
    one = scratch(np.int64, 1)
    pointer(collector.distances, query * collector.distances.shape[1])[state.found], one[0] = distance, row
    _keep_measured(collector, query, state, one, 1)


@step
def _lower_limit(collector: Collector, state: Any, limit: float) -> None:
    if limit < state.limit:
        state.limit, state.dropped = limit, 0  # what was dropped lay at the old limit
        state.bound = min(state.bound, bound_of(collector.reach, state))


@step
def trim(collector: Collector, query: int, state: Any, final: bool) -> None:
    """Lower the limit to the k-th distance, and cut the line to `quota`. If `final`, sort it too."""
    start, k, spare = query * collector.distances.shape[1], collector.k, pointer(collector.spare, 0)
    distances, rows, found = pointer(collector.distances, start), pointer(collector.rows, start), state.found
    if found >= k and not final:
        _lower_limit(collector, state, kth_at_most(distances, found, k, spare))
        count, found, limit = found, 0, state.limit
        for at in range(count):
            distances[found] = distance = distances[at]
            rows[found] = rows[at]
            found += distance <= limit
    if final or found > collector.quota:
        if found > 1:
            sort_pairs(distances, rows, found, spare)
        if found >= k:
            _lower_limit(collector, state, distances[k - 1])
            while distances[found - 1] > state.limit:
                found -= 1
    state.found = min(found, collector.quota)
    state.dropped += found - state.found


@step
def _keep_within(candidates: Any, first: int, stop: int, bound: float) -> int:
    """Move the candidates of a range that are within `bound` to the front. Returns their number."""
    kept, highest = 0, tag(bound, LOW_HALF)
    for at in range(first, stop):
        candidates[kept] = this = candidates[at]
        kept += this <= highest
    return kept


@step
def _confirm_best(collector: Collector, query: int, slot: int, final: bool) -> None:
    """Confirm candidates, lowest bound first: enough to tighten the limit and make room, or all if `final`."""
    state, candidates, most = state_of(collector, query), candidates_of(collector, slot), most_pending(collector)
    pending, wanted = _keep_within(candidates, 0, state.pending, state.bound), collector.k
    while True:
        count = min(
            pending if pending <= wanted + wanted // 16 + 2 else wanted, collector.distances.shape[1] - state.found
        )
        if count < pending and collector.k <= collector.quota:
            arrange(candidates, pending, count - 1, count, pointer(collector.spare, 0))
        confirm(collector, query, state, candidates, count)
        ordered = final and (count == pending or state.found <= SHORT)
        trim(collector, query, state, ordered)
        pending = _keep_within(candidates, count, pending, state.bound)
        if (ordered and not pending) if final else pending <= most // 2:
            break
        wanted = min(2 * wanted, most)
    patience = min(2 + collector.ruler.row_bytes // 512, 5)  # the dearer it is to confirm, the longer rows wait
    state.pending, state.due = pending, min(patience * (pending + collector.k) + 16, most)


@routine
def settle(collector: Collector, query: int, slot: int) -> None:
    """Tighten a query's bound, and make room for more candidates."""
    _confirm_best(collector, query, slot, False)


@step
def finish(collector: Collector, query: int, slot: int) -> None:
    """Confirm all that may matter, and leave the query's line in order."""
    _confirm_best(collector, query, slot, True)
