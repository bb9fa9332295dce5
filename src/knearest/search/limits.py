"""Refuses a result that cannot fit in memory. The system would grant the request, and kill the process later."""

from functools import cache
from typing import Any

import numpy as np

from knearest.search.neighborhoods import visit_within, weigh
from knearest.search.store import Found, Store

NEAREST_BYTES = 16  # a distance and a row number
WITHIN_BYTES = 28  # the same, and the pieces that they are gathered from
ALWAYS_FITS = 2**28  # bytes; spares smaller searches the import of psutil
PROBES, QUERIES_A_PROBE = 16, 64  # queries that foretell a radius search's size, if that adds little to it


@cache
def memory_size() -> int:
    import psutil

    return psutil.virtual_memory().total


def _fits(size: float) -> bool:
    return size <= ALWAYS_FITS or size <= memory_size()


def _require(size: float, subject: str, cure: str) -> None:
    if not _fits(size):
        raise MemoryError(
            f"{subject} would take about {size / 1e9:,.1f} GB, and this machine has {memory_size() / 1e9:,.1f} GB "
            f"of memory; {cure}, or search for fewer queries at a time."
        )


def check_nearest_size(queries: int, k: int) -> None:
    if (size := NEAREST_BYTES * queries * k) > ALWAYS_FITS:
        _require(size, f"{k:,} neighbours for each of {queries:,} queries", "lower k")


def check_within_size(neighbours: float) -> None:
    _require(WITHIN_BYTES * neighbours, "The neighbours within the radius", "shrink the radius")


def foresee_within_size(store: Store, queries: Any, radii: np.ndarray, threads: int) -> None:
    """Refuse at once a radius that is far too large. A nearer miss is refused as its results pile up."""
    count = queries.shape[0]
    if count < PROBES * QUERIES_A_PROBE or _fits(WITHIN_BYTES * count * store.data.shape[0]):
        return
    chosen, sizes = np.linspace(0, count - 1, PROBES).astype(np.int64), np.zeros(PROBES)
    twins, copies = store.twins, weigh(store, None).of_point

    def measure(numbers: np.ndarray, found: Found) -> None:
        for number, length, rows in zip(numbers, found.counts, found.rows, strict=True):
            sizes[number] = (
                length if twins is None or copies is None else copies[twins.point_of_row[rows[:length]]].sum()
            )

    try:
        visit_within(store, queries[chosen], radii[chosen], threads, measure)
    except ValueError:  # a bad query: the search itself will meet it, and name the right row
        return
    check_within_size(float(np.median(sizes)) * count / 2)  # half of the queries have at least the median
