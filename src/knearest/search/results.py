"""Turns the points that a search found into rows: twins listed, and a query's own row left out."""

from typing import Any

import numpy as np

from knearest.compiled.jit import kernel
from knearest.compiled.memory import frozen, pointer, prefetch
from knearest.compiled.threads import run_tasks
from knearest.search.ordering import sort_pairs, spare_for
from knearest.search.store import Found, Store
from knearest.search.twins import NO_TWIN

PAGE_SPAN = 2**22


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


@kernel
def _copy_lines(
    counts: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    own_rows: np.ndarray,
    starts: np.ndarray,
    most: int,
    out_distances: np.ndarray,
    out_rows: np.ndarray,
) -> int:
    """Copy up to `most` entries of each line, but not its own row, to its start. Returns the fewest copied."""
    fewest = most
    for line in range(len(counts)):
        for at in range(0, min(most, 32) + 7, 8):  # the lines out are scattered
            prefetch(out_distances, starts[min(line + 4, len(starts) - 1)] + min(at, most - 1))
            prefetch(out_rows, starts[min(line + 4, len(starts) - 1)] + min(at, most - 1))
        keys, chosen, copied = pointer(out_distances, starts[line]), pointer(out_rows, starts[line]), 0
        line_keys, line_rows = pointer(distances, line * rows.shape[1]), pointer(rows, line * rows.shape[1])
        for at in range(counts[line]):
            if line_rows[at] != own_rows[line] and copied < most:
                keys[copied], chosen[copied] = line_keys[at], line_rows[at]
                copied += 1
        fewest = min(fewest, copied)
    return fewest


def _as_rows(store: Store, found: Found, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if store.twins is None:
        return found.counts, found.distances, found.rows
    shape = len(found.counts), 2 * most
    counts, distances, rows = found.counts.copy(), np.empty(shape), np.empty(shape, np.int32)
    _list_twins(
        counts, found.distances, found.rows, frozen(store.twins.next_twin), most, distances, rows, spare_for(2 * most)
    )
    return counts, distances, rows


def nearest_rows(store: Store, queries: Any, leave_out: bool, k: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    distances, rows = np.empty((queries.shape[0], k)), np.empty((queries.shape[0], k), np.int64)
    if distances.nbytes > PAGE_SPAN:  # queries finish in any order, so threads would fight over every fresh page
        run_tasks(
            lambda part: part.fill(0),
            [
                out.reshape(-1)[a : a + PAGE_SPAN // 8 : 512]
                for out in (distances, rows)
                for a in range(0, out.size, PAGE_SPAN // 8)
            ],
            threads,
        )
    # Points are in order of first row, so the first k points hold the first k rows, whatever the ties.
    depth = min(k + leave_out, store.points)

    def search(batch: Any) -> None:
        lines = _as_rows(store, store.collect(batch, depth, depth, np.inf), k + leave_out)
        own_rows = batch.numbers if leave_out else ~batch.numbers
        if (fewest := _copy_lines(*lines, own_rows, batch.numbers * k, k, distances, rows)) < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only {fewest}. "
                "Decrease k, or store more neighbours in the precomputed graph."
            )

    store.for_batches(queries, k + leave_out, k + leave_out, threads, search)
    return distances, rows


class RaggedRows:
    """Gathers the results of a radius search, which arrive in any order."""

    def __init__(self, store: Store, queries: int, leave_out: bool) -> None:
        self.store, self.leave_out, self.counts = store, leave_out, np.zeros(queries, np.int64)
        self.sizes = None if store.twins is None else np.bincount(store.twins.point_of_row)
        self.pieces: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def take(self, numbers: np.ndarray, found: Found) -> None:
        if self.store.twins is None or self.sizes is None:
            return self._keep(numbers, found.counts, found.distances, found.rows)
        listed = np.arange(found.rows.shape[1]) < found.counts[:, None]
        totals = (self.sizes[self.store.twins.point_of_row.take(found.rows, mode="clip")] * listed).sum(axis=1)
        magnitudes = np.frexp(totals)[1]
        for magnitude in np.unique(magnitudes):  # lines of like length together, so that padding stays bounded
            alike = magnitudes == magnitude
            some = Found(*(array[alike] for array in found))
            self._keep(numbers[alike], *_as_rows(self.store, some, int(totals[alike].max()) + 1))
        return None

    def _keep(self, numbers: np.ndarray, counts: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
        used = counts.max()
        listed = np.arange(used) < counts[:, None]
        if self.leave_out:
            listed &= rows[:, :used] != numbers[:, None]
        self.counts[numbers] = np.count_nonzero(listed, axis=1) if self.leave_out else counts
        self.pieces.append((numbers, distances[:, :used][listed], rows[:, :used][listed]))

    def flat(self, threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offsets = np.r_[0, np.cumsum(self.counts)]
        distances, rows = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)

        def place(piece: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
            counts = self.counts[piece[0]]
            places = np.repeat(offsets[piece[0]] - (np.cumsum(counts) - counts), counts) + np.arange(len(piece[1]))
            distances[places], rows[places] = piece[1], piece[2]

        run_tasks(place, self.pieces, threads)
        return offsets, distances, rows
