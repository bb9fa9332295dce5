"""Complete neighbourhoods for voting: every tie and enough weight, in batches of bounded memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from knearest.compiled.memory import top_of
from knearest.search.collector import EVERY_ROW
from knearest.search.request import Request
from knearest.search.store import Batch, Found, Store, batch_limit
from knearest.search.twins import Twins

SPARE = 24  # places for ties; a query with more is searched again
FIRST_RADIUS_QUOTA = 256
GROWTH = 4  # of k or the quota, each time that a query is searched again


class Mass(NamedTuple):
    """How many times each row, and each point, counts toward k. None stands for all ones."""

    of_row: np.ndarray | None = None
    of_point: np.ndarray | None = None
    mean: float = 1.0  # of the rows' weights, each capped at 1; with the next, it guesses how many rows fill k
    spread: float = 0.0

    def rows_to_fill(self, k: int) -> int:
        """Enough rows for all but a few queries, if the weights lie at random."""
        if self.of_row is None:
            return k
        rows = k / self.mean
        return math.ceil(rows + 4 * self.spread / self.mean * rows**0.5)


def weigh(twins: Twins | None, weights: np.ndarray | None) -> Mass:
    if weights is None:
        return Mass(None, None if twins is None else twins.sizes.astype(np.float64))
    weights = np.ascontiguousarray(weights, np.float64)
    of_point, capped = weights if twins is None else np.bincount(twins.point_of_row, weights), np.minimum(weights, 1)
    return Mass(weights, of_point, max(float(capped.mean()), 1e-12), float(capped.std()))


class Neighborhoods(NamedTuple):
    """For some queries, the first `counts` entries of a line each, in order of (distance, point)."""

    queries: np.ndarray
    counts: np.ndarray
    points: np.ndarray
    distances: np.ndarray


Consume = Callable[[Neighborhoods], object]
Deliver = Callable[[np.ndarray, Found], object]  # takes the queries' numbers, and what was found for them


def hand_over(twins: Twins | None, consume: Consume, numbers: np.ndarray, found: Found) -> None:
    """Call `consume` on what was found, with each point's number in place of its first row."""
    points, distances = found.rows, found.distances
    if twins is not None:
        used = top_of(found.counts) or 1
        points, distances = twins.point_of_row.take(points[:, :used], mode="clip"), distances[:, :used].copy()
    consume(Neighborhoods(numbers, found.counts, points, distances))


def _complete(request: Request, batch: Batch, found: Found, settled: np.ndarray, deliver: Deliver) -> None:
    """Deliver the `settled` queries with every row within their limits, searching again for those cut short."""
    whole = settled & (found.dropped == 0)
    if whole.all():
        deliver(batch.numbers, found)
        return
    if whole.any():
        deliver(batch.numbers[whole], found.subset(whole))
    needed, waiting = found.counts + found.dropped, np.flatnonzero(settled & ~whole)
    while waiting.size:
        # Queries of like size go together, so that one huge neighbourhood does not widen every line.
        alike = needed[waiting] <= GROWTH * needed[waiting].min()
        chosen, waiting = waiting[alike], waiting[~alike]
        quota = int(needed[chosen].max())
        for part in _parts(request, batch, chosen, EVERY_ROW, quota):
            again = request.store.collect(batch.subset(part), EVERY_ROW, quota, found.limits[part])
            deliver(batch.numbers[part], again)


def _parts(request: Request, batch: Batch, chosen: np.ndarray, k: int, quota: int) -> list[np.ndarray]:
    parts = -(-len(chosen) // batch_limit(batch.engines[0], k, quota, request.threads))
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


def _fill_mass(request: Request, k: int, mass: Mass, deliver: Deliver, depth: int, batch: Batch) -> None:
    """Search to `depth` points, and deeper for the queries whose points weigh too little."""
    store = request.store
    found = store.collect(batch, depth, depth + SPARE, np.inf)
    if mass.of_row is None and not top_of(found.dropped):  # each point then weighs at least 1
        deliver(batch.numbers, found)
        return
    seen = found.counts + found.dropped
    settled = (seen < depth) | (seen >= store.points) | (mass.of_row is None)
    if not settled.all():
        settled |= _holds_mass(store, found, k, batch.numbers if request.leave_out else None, mass)
    _complete(request, batch, found, settled, deliver)
    if not settled.all():
        deeper = min(GROWTH * depth, store.points)
        for part in _parts(request, batch, np.flatnonzero(~settled), deeper, deeper + SPARE):
            _fill_mass(request, k, mass, deliver, deeper, batch.subset(part))


def visit_nearest(request: Request, k: int, mass: Mass, deliver: Deliver) -> None:
    """Deliver each query's points up to the distance at which their mass reaches k, with all ties there."""
    store, queries, leave_out, threads = request
    depth = min(leave_out + mass.rows_to_fill(k), store.points)
    store.for_batches(queries, depth, depth + SPARE, threads, partial(_fill_mass, request, k, mass, deliver, depth))


def visit_within(request: Request, radii: np.ndarray, deliver: Deliver) -> None:
    """Deliver each query's points within its radius."""
    store, queries, _, threads = request
    quota = min(FIRST_RADIUS_QUOTA, store.points)

    def search(batch: Batch) -> None:
        nonlocal quota
        tried = quota
        for part in _parts(request, batch, np.arange(len(batch.numbers)), EVERY_ROW, tried):
            some = batch if len(part) == len(batch.numbers) else batch.subset(part)
            found = store.collect(some, EVERY_ROW, tried, radii[some.numbers])
            if not (cut_short := np.count_nonzero(found.dropped)):
                deliver(some.numbers, found)
                continue
            if cut_short > len(part) // 8:  # later batches are likely to be alike
                quota = min(2 * int(np.quantile(found.counts + found.dropped, 0.9)), store.points)
            _complete(request, some, found, np.ones(len(part), bool), deliver)

    store.for_batches(queries, EVERY_ROW, quota, threads, search)
