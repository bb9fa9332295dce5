"""What every engine provides."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from knearest.compiled.threads import MOST_THREADS
from knearest.metrics.geometry import Geometry, Space
from knearest.search.collector import Collector, Reach
from knearest.search.partition import Splits

# The `batch_work` of an engine that reads its rows once for a whole batch. It must `spend` as it goes.
ANY_WORK = 2**62


class Engine(ABC):
    """Offers a collector every row that may lie within a query's bound."""

    geometry: Geometry | None = None  # where its coordinates come from
    splits: Splits | None = None  # if it has any, queries are sorted by leaf, which keeps the cache warm
    width: int = 0  # coordinates come padded with zeros to this many columns
    work_a_query: int  # roughly, in products of bytes; it sizes batches
    best_batch: int = 4096
    batch_work: int = 2 * 10**10  # about 0.2 s, so that threads finish together and Ctrl-C is heard
    most_slots: int | None = None  # queries of a batch with candidates waiting at once; None for all
    batch_bytes: int = 2**23  # the collector's memory on one thread
    all_batches_bytes: int = 2**26  # and on all
    most_threads: int = MOST_THREADS

    @cached_property
    def reach(self) -> Reach:
        if (geometry := self.geometry) is None:
            return Reach()
        factor = float(geometry.factor * (1 + 2 * geometry.error))
        return Reach(factor, geometry.root, geometry.space in (Space.L2, Space.PRESENT_L2))

    def guides_of(self, points: np.ndarray) -> np.ndarray:
        """The coordinates that the splits are in."""
        return points

    @abstractmethod
    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        """Search for a batch, given its float64 coordinates and leaves. Each line ends up trimmed and in order."""


class OutOfRangeError(ArithmeticError):
    """The coordinates are too large for an engine's bounds."""


def check_range(boxes: np.ndarray) -> None:
    if not np.abs(boxes).max() < 1e150:
        raise OutOfRangeError


def padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
