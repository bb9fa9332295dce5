"""Turns the points that a search found into rows: twins listed, and a query's own row left out."""

import threading
from typing import NamedTuple

import numpy as np

from knearest.compiled.jit import kernel
from knearest.compiled.memory import aligned_empty, fetch, frozen, pointer
from knearest.compiled.threads import run_tasks
from knearest.search.collector import EVERY_ROW
from knearest.search.limits import WITHIN_BYTES, check_nearest_size, check_within_size, fits
from knearest.search.neighborhoods import visit_within
from knearest.search.ordering import sort_pairs, spare_for
from knearest.search.request import Request
from knearest.search.store import Batch, Found, Store
from knearest.search.twins import NO_TWIN, Twins

PAGE, HUGE_PAGE = 512, 2**18  # a small and a huge one, in 8-byte values
LISTED_TOGETHER = 2**18  # rows of twins, at a time
PROBES, QUERIES_A_PROBE = 16, 64  # queries that foretell a radius search's size, if that adds little to it


@kernel
def _list_twins(
    counts: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    next_twin: np.ndarray,
    most: int,
    out_distances: np.ndarray,
    out_rows: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Write each line's first `most` rows, and update `counts`. The lines out are twice that long."""
    for line in range(len(counts)):
        keys, chosen = pointer(out_distances, line * out_rows.shape[1]), pointer(out_rows, line * out_rows.shape[1])
        filled, tied = 0, False
        for at in range(counts[line]):
            distance, row, full = distances[line, at], rows[line, at], filled == most
            if full and distance > keys[most - 1]:
                break
            tied |= filled > 0 and distance == keys[filled - 1]
            stop = filled + most if tied else most
            while row != NO_TWIN and filled < stop:
                keys[filled], chosen[filled], row = distance, row, next_twin[row]
                filled += 1
            if filled > most:
                sort_pairs(keys, chosen, filled, pointer(spare, 0))
                filled, tied = most, False
        if tied:
            sort_pairs(keys, chosen, filled, pointer(spare, 0))
        counts[line] = filled


class Runs(NamedTuple):
    """A run of (distance, row) pairs for each query, in two flat arrays."""

    starts: np.ndarray
    distances: np.ndarray
    rows: np.ndarray


@kernel
def _copy_runs(source: Runs, counts: np.ndarray, own_rows: np.ndarray, most: int, target: Runs) -> int:
    """Copy up to `most` pairs of each run, but not its own row, and update `counts`. Returns the least of those."""
    fewest = most
    for run in range(len(counts)):
        coming = target.starts[min(run + 4, len(counts) - 1)]  # the runs out are scattered
        fetch(pointer(target.distances, coming), min(most, 32))
        fetch(pointer(target.rows, coming), min(most, 32))
        distances, rows = pointer(source.distances, source.starts[run]), pointer(source.rows, source.starts[run])
        out_distances, out_rows = (
            pointer(target.distances, target.starts[run]),
            pointer(target.rows, target.starts[run]),
        )
        copied, own_row = 0, own_rows[run]
        for at in range(counts[run]):
            if rows[at] != own_row and copied < most:
                out_distances[copied], out_rows[copied] = distances[at], rows[at]
                copied += 1
        counts[run], fewest = copied, min(fewest, copied)
    return fewest


def _as_rows(store: Store, found: Found, most: int) -> tuple[Runs, np.ndarray]:
    """Each query's first `most` rows at least, and their number."""
    counts, distances, rows = found.counts.copy(), found.distances, found.rows
    if store.twins is not None:
        distances, rows = np.empty((len(counts), 2 * most)), np.empty((len(counts), 2 * most), np.int32)
        next_twin = frozen(store.twins.next_twin)
        _list_twins(counts, found.distances, found.rows, next_twin, most, distances, rows, spare_for(2 * most))
    return Runs(np.arange(0, rows.size, rows.shape[1]), distances.ravel(), rows.ravel()), counts


def _new_output(size: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Queries finish in any order, so threads would fight over every fresh page; here each page gets one visitor."""
    if size <= HUGE_PAGE:
        return np.empty(size), np.empty(size, np.int64)
    room = size + -size % HUGE_PAGE  # whole huge pages, which come far more cheaply than small ones
    arrays = aligned_empty(room, np.float64, 8 * HUGE_PAGE)[:size], aligned_empty(room, np.int64, 8 * HUGE_PAGE)[:size]
    parts = [array[start : start + HUGE_PAGE : PAGE] for array in arrays for start in range(0, size, HUGE_PAGE)]
    run_tasks(lambda part: part.fill(0), parts, threads)
    return arrays


def nearest_rows(request: Request, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and rows, each (queries, k)."""
    store, queries, leave_out, threads = request
    if k > (available := store.data.shape[0] - leave_out):
        others = " other" if leave_out else ""
        raise ValueError(f"k is {k}, but the index has only {available}{others} rows; lower k or add rows.")
    check_nearest_size(queries.shape[0], k)
    distances, rows = _new_output(queries.shape[0] * k, threads)
    # Points are in order of first row, so the first k points hold the first k rows, whatever the ties.
    depth = min(k + leave_out, store.points)

    def search(batch: Batch) -> None:
        runs = _as_rows(store, store.collect(batch, depth, depth, np.inf), k + leave_out)
        own_rows = batch.numbers if leave_out else ~batch.numbers
        if (fewest := _copy_runs(*runs, own_rows, k, Runs(batch.numbers * k, distances, rows))) < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only {fewest}. "
                "Decrease k, or store more neighbours in the precomputed graph."
            )

    store.for_batches(queries, k + leave_out, k + leave_out, threads, search)
    return distances.reshape(-1, k), rows.reshape(-1, k)


def rows_within(request: Request, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, distances and rows, as in a CSR matrix."""
    _refuse_huge_radius(request, radii)
    gathered = RaggedRows(request)
    visit_within(request, radii, gathered.take)
    return gathered.flat()


def _row_counts(twins: Twins | None, found: Found) -> np.ndarray:
    """The number of rows behind each line's points."""
    if twins is None:
        return found.counts
    listed = np.arange(found.rows.shape[1]) < found.counts[:, None]
    return (twins.sizes[twins.point_of_row.take(found.rows, mode="clip")] * listed).sum(axis=1)


def _refuse_huge_radius(request: Request, radii: np.ndarray) -> None:
    """Refuse at once a radius that is far too large. A nearer miss is refused as its results pile up."""
    store, count = request.store, len(radii)
    if count < PROBES * QUERIES_A_PROBE or fits(WITHIN_BYTES * count * store.data.shape[0]):
        return
    chosen, sizes = np.linspace(0, count - 1, PROBES).astype(np.int64), np.zeros(PROBES)
    probes = request._replace(queries=request.queries[chosen])
    try:
        visit_within(probes, radii[chosen], lambda numbers, found: sizes.put(numbers, _row_counts(store.twins, found)))
    except ValueError:  # a bad query: the search itself will meet it, and name the right row
        return
    check_within_size(float(np.median(sizes)) * count / 2)  # half of the queries have at least the median


class RaggedRows:
    """Gathers the results of a radius search, which arrive in any order."""

    def __init__(self, request: Request) -> None:
        self.store, queries, self.leave_out, self.threads = request
        self.counts = np.zeros(queries.shape[0], np.int64)
        self.pieces: list[tuple[np.ndarray, Runs]] = []
        self.total, self.lock = 0, threading.Lock()

    def take(self, numbers: np.ndarray, found: Found) -> None:
        if self.store.twins is None:
            self._keep(numbers, *_as_rows(self.store, found, EVERY_ROW))
            return
        totals = _row_counts(self.store.twins, found)
        waiting = np.argsort(totals)[::-1]  # lines of like length go together, a bounded number of rows at a time
        while waiting.size:
            most = int(totals[waiting[0]]) + 1
            chosen, waiting = np.split(waiting, [1 + LISTED_TOGETHER // most])
            self._keep(numbers[chosen], *_as_rows(self.store, found.subset(chosen), most))

    def _keep(self, numbers: np.ndarray, runs: Runs, counts: np.ndarray) -> None:
        ends = counts.cumsum()
        with self.lock:
            self.total += int(ends[-1])
        check_within_size(self.total)
        piece = Runs(ends - counts, np.empty(ends[-1]), np.empty(ends[-1], np.int32))
        _copy_runs(runs, counts, numbers if self.leave_out else ~numbers, EVERY_ROW, piece)
        self.counts[numbers] = counts
        self.pieces.append((numbers, piece))

    def flat(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offsets = np.zeros(len(self.counts) + 1, np.int64)
        self.counts.cumsum(out=offsets[1:])
        distances, rows = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)

        def place(_: int) -> None:
            numbers, piece = self.pieces.pop()  # and so freed as the output fills
            _copy_runs(piece, self.counts[numbers], ~numbers, EVERY_ROW, Runs(offsets[numbers], distances, rows))

        run_tasks(place, range(len(self.pieces)), self.threads if len(rows) > HUGE_PAGE else 1)
        return offsets, distances, rows
