"""Refuses a result that cannot fit in memory. The system would grant the request, and kill the process later."""

from functools import cache

NEAREST_BYTES = 16  # a distance and a row number
WITHIN_BYTES = 28  # the same, and the pieces that they are gathered from
ALWAYS_FITS = 2**28  # bytes; spares smaller searches the import of psutil


@cache
def memory_size() -> int:
    import psutil

    return psutil.virtual_memory().total


def fits(size: float) -> bool:
    return size <= ALWAYS_FITS or size <= memory_size()


def _require(size: float, subject: str, cure: str) -> None:
    if not fits(size):
        raise MemoryError(
            f"{subject} would take about {size / 1e9:,.1f} GB, and this machine has {memory_size() / 1e9:,.1f} GB "
            f"of memory; {cure}, or search for fewer queries at a time."
        )


def check_nearest_size(queries: int, k: int) -> None:
    if (size := NEAREST_BYTES * queries * k) > ALWAYS_FITS:
        _require(size, f"{k:,} neighbours for each of {queries:,} queries", "lower k")


def check_within_size(neighbours: float) -> None:
    _require(WITHIN_BYTES * neighbours, "The neighbours within the radius", "shrink the radius")
