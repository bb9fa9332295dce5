"""What `Index` needs of its rows, whatever their form, and the batches in which queries travel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.memory import top_of
from knearest.compiled.threads import run_spans
from knearest.search.collector import Ruler, capacity_for, new_collector, room_for
from knearest.search.engine import Engine
from knearest.search.twins import Twins

LEAST_WORK = 2 * 10**7  # in products of bytes: about 0.2 ms, the cost of waking a thread


class Options(NamedTuple):
    """What the user chose."""

    metric: Any  # a canonical name, or a function
    parameters: dict[str, Any]
    device: str


class Batch(NamedTuple):
    """Some queries, ready for the engines. Every array has a line for each query."""

    engines: tuple[Engine, ...]
    numbers: np.ndarray  # positions among all the queries
    queries: Any  # as the metric reads them
    points: Any  # as the first engine reads them
    homes: np.ndarray
    slack: np.ndarray  # how far rounding may have moved a query and a row apart, in coordinates

    def subset(self, chosen: np.ndarray | slice) -> "Batch":
        return Batch(self.engines, *(array[chosen] for array in self[1:]))


class Found(NamedTuple):
    """For each query of a batch, the first `counts` entries of its line, in order of (distance, row)."""

    counts: np.ndarray
    dropped: np.ndarray  # further rows within the limit, for which the line was too short
    limits: np.ndarray  # the k-th distance, or the radius if that is less
    distances: np.ndarray
    rows: np.ndarray

    def subset(self, chosen: np.ndarray) -> "Found":
        return Found(*(array[chosen] for array in self))


class Store(ABC):
    """Rows and their engines. A store's rows never change: `extended` makes a new one."""

    data: Any
    twins: Twins | None = None
    may_be_infinite = False

    @property
    def points(self) -> int:
        return self.data.shape[0] if self.twins is None else self.twins.points

    @property
    def is_built(self) -> bool:
        """Whether a search is sure to need no engine built."""
        return True

    @abstractmethod
    def for_batches(self, queries: Any, k: int, quota: int, threads: int, work: Callable[[Batch], None]) -> None:
        """Check a matrix of queries, and call `work` on batches that cover it, on several threads."""

    @abstractmethod
    def collect(self, batch: Batch, k: int, quota: int, radii: np.ndarray | float) -> Found:
        """The k nearest points within the radius, and all tied with the k-th, each named by its first row."""

    @abstractmethod
    def extended(self, more: Any, threads: int) -> "Store":
        """A store of these rows and then `more`."""

    def run_engines(self, ruler: Ruler, lines: np.ndarray, batch: Batch, k: int, quota: int, radii: Any) -> Found:
        engine = batch.engines[0]
        slots = len(lines) if engine.most_slots is None else min(len(lines), engine.most_slots)
        collector = new_collector(ruler, engine.reach, lines, k, quota, slots)
        states = collector.states
        limits = states["limit"]
        limits[:], states["slack"] = radii, batch.slack
        for engine in batch.engines:
            engine.collect(collector, batch.points, batch.homes)
        found = Found(states["found"].copy(), states["dropped"], limits, collector.distances, collector.rows)
        if not self.may_be_infinite and top_of(limits) == np.inf:
            last = found.distances[np.arange(len(lines)), found.counts - 1]
            if (overflowed := np.flatnonzero((found.counts > 0) & (last == np.inf))).size:
                query = batch.numbers[overflowed[0]]
                raise ValueError(f"A distance from query {query} is too large for float64; scale the data down.")
        return found


def batch_limit(engine: Engine, k: int, quota: int, threads: int) -> int:
    """The most queries whose collector stays within bounds."""
    line = 12 * room_for(k, quota) + 8 * capacity_for(k, quota) * (engine.most_slots is None) + 16 * engine.width
    room = min(engine.batch_bytes, engine.all_batches_bytes // min(threads, engine.most_threads))
    return max(1, room // line)


def run_batches(
    engines: tuple[Engine, ...], count: int, k: int, quota: int, threads: int, work: Callable[[int, int], None]
) -> None:
    """Call `work(start, stop)` on equal spans of `count` queries, as many as suit the threads."""
    if count == 1:
        return work(0, 1)
    each = sum(engine.work_a_query for engine in engines) + 2000 * min(k, quota if k <= quota else 16)
    first = engines[0]
    largest = max(1, min(first.best_batch, batch_limit(first, k, quota, threads), first.batch_work // each))
    threads = max(1, min(threads, first.most_threads, count * each // LEAST_WORK))
    batches = threads * -(-count // (largest * threads))
    return run_spans(work, count, -(-count // batches), threads)
