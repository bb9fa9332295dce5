"""Complete neighbourhoods for voting: every tie and enough weight, in batches of bounded memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from knearest.search.collector import EVERY_ROW
from knearest.search.store import Batch, Found, Store, batch_limit

SPARE = 24  # places for ties; a query with more is searched again
FIRST_RADIUS_WIDTH = 256
GROWTH = 4  # of k or the width, each time that a query is searched again


class Mass(NamedTuple):
    """How many times each row, and each point, counts toward k. None stands for all ones."""

    of_row: np.ndarray | None = None
    of_point: np.ndarray | None = None
    mean: float = 1.0  # of the rows' weights, each capped at 1; with the next, it guesses how many rows fill k
    spread: float = 0.0

    def rows_to_fill(self, k: int) -> float:
        """Enough rows for all but a few queries, if the weights lie at random."""
        rows = k / self.mean
        return rows + 4 * self.spread / self.mean * math.sqrt(rows)


def weigh(store: Store, weights: np.ndarray | None) -> Mass:
    twins = store.twins
    of_point = weights if twins is None else np.bincount(twins.point_of_row, weights).astype(np.float64, copy=False)
    if weights is None:
        return Mass(None, of_point)
    capped = np.minimum(weights, 1)
    return Mass(weights, of_point, max(float(capped.mean()), 1e-12), float(capped.std()))


class Neighborhoods(NamedTuple):
    """For some queries, the first `counts` entries of a line each, in order of (distance, point)."""

    queries: np.ndarray
    counts: np.ndarray
    points: np.ndarray
    distances: np.ndarray


Deliver = Callable[[np.ndarray, Found], object]


def as_neighborhoods(store: Store, numbers: np.ndarray, found: Found) -> Neighborhoods:
    if store.twins is None:
        return Neighborhoods(numbers, found.counts, found.rows, found.distances)
    used = max(1, found.counts.max())
    points = store.twins.point_of_row.take(found.rows[:, :used], mode="clip")
    return Neighborhoods(numbers, found.counts, points, np.ascontiguousarray(found.distances[:, :used]))


def _complete(store: Store, batch: Batch, found: Found, settled: np.ndarray, threads: int, deliver: Deliver) -> None:
    """Deliver the `settled` queries with every row within their limits, searching again for those cut short."""
    whole = settled & (found.dropped == 0)
    if whole.all():
        deliver(batch.numbers, found)
        return
    if whole.any():
        deliver(batch.numbers[whole], Found(*(array[whole] for array in found)))
    needed, waiting = found.counts + found.dropped, np.flatnonzero(settled & ~whole)
    while waiting.size:
        # Queries of like size go together, so that one huge neighbourhood does not widen every line.
        alike = needed[waiting] <= GROWTH * needed[waiting].min()
        chosen, waiting = waiting[alike], waiting[~alike]
        width = int(needed[chosen].max())
        for part in _parts(batch, chosen, EVERY_ROW, width, threads):
            deliver(batch.numbers[part], store.collect(batch.subset(part), EVERY_ROW, width, found.limits[part]))


def _parts(batch: Batch, chosen: np.ndarray, k: int, width: int, threads: int) -> list[np.ndarray]:
    parts = -(-len(chosen) // batch_limit(batch.engines[0], k, width, threads))
    return [chosen] if parts == 1 else np.array_split(chosen, parts)


def _holds_mass(store: Store, found: Found, k: int, own: np.ndarray | None, mass: Mass) -> np.ndarray:
    """Whether each line holds a mass of k. `own` are the queries' own rows, whose weight is left out."""
    assert mass.of_point is not None
    rows = found.rows[:, : found.counts.max()]
    listed = np.arange(rows.shape[1]) < found.counts[:, None]
    points = rows if store.twins is None else store.twins.point_of_row.take(rows, mode="clip")
    masses = mass.of_point.take(points, mode="clip") * listed
    if own is not None:
        own_points = own if store.twins is None else store.twins.point_of_row[own]
        own_masses = 1.0 if mass.of_row is None else mass.of_row[own][:, None]
        masses -= (listed & (points == own_points[:, None])) * own_masses
    return masses.sum(axis=1) >= k


class _Poll(NamedTuple):
    store: Store
    leave_out: bool
    k: int
    mass: Mass
    threads: int
    deliver: Deliver


def _fill_mass(poll: _Poll, depth: int, batch: Batch) -> None:
    """Search to `depth` points, and deeper for the queries whose points weigh too little."""
    store, leave_out, k, mass, threads, deliver = poll
    found = store.collect(batch, depth, depth + SPARE, np.inf)
    if mass.of_row is None and not np.count_nonzero(found.dropped):  # each point then weighs at least 1
        deliver(batch.numbers, found)
        return
    seen = found.counts + found.dropped
    settled = (seen < depth) | (seen >= store.points) | (mass.of_row is None)
    if not settled.all():
        settled |= _holds_mass(store, found, k, batch.numbers if leave_out else None, mass)
    _complete(store, batch, found, settled, threads, deliver)
    if not settled.all():
        deeper = min(GROWTH * depth, store.points)
        for part in _parts(batch, np.flatnonzero(~settled), deeper, deeper + SPARE, threads):
            _fill_mass(poll, deeper, batch.subset(part))


def visit_nearest(
    store: Store, queries: Any, leave_out: bool, k: int, mass: Mass, threads: int, deliver: Deliver
) -> None:
    """Deliver each query's points up to the distance at which their mass reaches k, with all ties there."""
    depth = min(leave_out + math.ceil(mass.rows_to_fill(k)), store.points)
    work = partial(_fill_mass, _Poll(store, leave_out, k, mass, threads, deliver), depth)
    store.for_batches(queries, depth, depth + SPARE, threads, work)


def visit_within(store: Store, queries: Any, radii: np.ndarray, threads: int, deliver: Deliver) -> None:
    """Deliver each query's points within its radius."""
    width = min(FIRST_RADIUS_WIDTH, store.points)

    def search(batch: Batch) -> None:
        nonlocal width
        tried = width
        for part in _parts(batch, np.arange(len(batch.numbers)), EVERY_ROW, tried, threads):
            some = batch if len(part) == len(batch.numbers) else batch.subset(part)
            found = store.collect(some, EVERY_ROW, tried, radii[some.numbers])
            if not (cut_short := np.count_nonzero(found.dropped)):
                deliver(some.numbers, found)
                continue
            if cut_short > len(part) // 8:  # later batches are likely to be alike
                width = min(2 * int(np.quantile(found.counts + found.dropped, 0.9)), store.points)
            _complete(store, some, found, np.ones(len(part), bool), threads, deliver)

    store.for_batches(queries, EVERY_ROW, width, threads, search)
