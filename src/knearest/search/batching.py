"""Turns a chunk of dense queries into batches for an engine: embedded, sorted by leaf, and spread over threads."""

from collections.abc import Callable

import numpy as np

from knearest.search.coordinates import coordinates_of, slack_of, widened
from knearest.search.engine import Engine
from knearest.search.partition import find_leaves, sort_by_leaf
from knearest.search.store import Batch, run_batches

CHUNK_BYTES, CHUNK_QUERIES = 2**25, 2**19  # queries that are checked, embedded and sorted together, as float64


def chunk_starts(count: int, columns: int) -> range:
    """Chunks of equal size; the range's step is that size."""
    chunks = -(-count // max(1, min(CHUNK_QUERIES, CHUNK_BYTES // (8 * columns))))
    return range(0, count, -(-count // chunks))


def _by_leaf(engine: Engine, points: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's leaf, and the queries in order of it. A lone query is left at the root, for the engine to place."""
    if (splits := engine.splits) is None or len(points) == 1 or len(splits.child) == 2:
        return np.zeros(len(points), np.int32), np.arange(len(points), dtype=np.int32)
    homes = find_leaves(
        splits, lambda start, stop: engine.guides_of(points[start:stop]), len(points), points.shape[1], threads
    )
    if len(points) < 2 + len(splits.child) // 16:  # a counting sort would pass over every node
        return homes, homes.argsort().astype(np.int32)
    return homes, sort_by_leaf(splits, homes, threads)[1]


def run_chunk(
    engines: tuple[Engine, ...],
    chunk: np.ndarray,
    first: int,
    k: int,
    quota: int,
    threads: int,
    work: Callable[[Batch], object],
) -> None:
    """Call `work` on batches that cover a checked chunk, whose first query has the number `first`."""
    engine = engines[0]
    points = coordinates_of(chunk, engine.geometry, threads)
    homes, order = _by_leaf(engine, points, threads)

    def run(start: int, stop: int) -> None:
        chosen = order[start:stop]
        if points is chunk:
            lines = placed = widened(chunk, chosen, max(engine.width, chunk.shape[1]))
            slack = np.zeros(stop - start)
        else:
            lines, placed = widened(chunk, chosen, chunk.shape[1]), widened(points, chosen, engine.width)
            slack = slack_of(placed, chunk.take(chosen, axis=0), engine.geometry)
        numbers = chosen.astype(np.int64)
        work(Batch(engines, numbers + first if first else numbers, lines, placed, homes.take(chosen), slack))

    run_batches(engines, len(chunk), k, quota, threads, run)
