"""What happens inside a contender's process: short trials, and full runs."""

import pickle
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.contenders import CONTENDERS, Algorithm
from benchmarks.measure import timed, with_peak_memory
from benchmarks.workloads import WORKLOADS

CHECKED_QUERIES = 50
WARM_UP_ROWS = 4_000
ROW_FRACTION = 8  # a tree is first tried on one row in this many


class Entry(NamedTuple):
    """One algorithm of one contender, at one setting, on one workload."""

    workload: str
    data: Path  # the pickled rows and queries, made once for all contenders
    contender: str
    algorithm: str = ""
    setting: dict | None = None

    def __str__(self) -> str:
        return ", ".join([self.algorithm, *(f"{name}={value}" for name, value in self.setting.items())])


class Run(NamedTuple):
    build: float
    search: float
    peak_bytes: int | None
    distances: np.ndarray | None  # these two: for the checked queries
    neighbors: list[np.ndarray]

    @property
    def seconds(self) -> float:
        return self.build + self.search


def checked_queries(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, CHECKED_QUERIES).astype(int)


@lru_cache(maxsize=1)
def read(path: Path) -> tuple:
    return pickle.loads(path.read_bytes())


def algorithms(entry: Entry) -> dict[str, Algorithm]:
    warnings.simplefilter("ignore")
    found = CONTENDERS[entry.contender](WORKLOADS[entry.workload], read(entry.data)[0])
    names = {}
    for algorithm in found:  # the same algorithm may serve a workload through two metrics
        names[algorithm.name if algorithm.name not in names else f"{algorithm.name}, native"] = algorithm
    return names


def offers(entry: Entry) -> list[tuple[str, tuple[dict, ...], bool]]:
    """The name, settings and kind of each of the contender's algorithms that applies."""
    return [(name, algorithm.settings, algorithm.tree) for name, algorithm in algorithms(entry).items()]


def warmed_up(entry: Entry) -> Callable:
    """The entry's `build`, after one small job has started its threads and loaded its code."""
    build = partial(algorithms(entry)[entry.algorithm].build, **entry.setting)
    rows, queries = read(entry.data)
    build(rows[:WARM_UP_ROWS])(queries[:16])
    return build


def extrapolate(search: Callable, queries, patience: float) -> float:
    """The time that all the queries would take, from growing batches, until one has taken `patience` seconds."""
    count = queries.shape[0]
    size, (overhead, _) = 8, timed(search, queries[:1])
    while True:
        batch = queries[:: count // size][:size].copy()
        seconds, _ = timed(search, batch)
        if size == count or seconds > patience + overhead:
            return overhead + (seconds - overhead) * count / size
        size = min(count, size * (4 if seconds < patience / 4 else 2))


def trial(entry: Entry, tree: bool, patience: float, hopeless: float) -> tuple[float, str]:
    """An estimate of the full run's seconds, marked "estimated", or "at least" if a part of the rows settles it."""
    build = warmed_up(entry)
    rows, queries = read(entry.data)
    if tree and rows.shape[0] > ROW_FRACTION * WARM_UP_ROWS:  # building alone can outlast the winner many times
        building, search = timed(build, rows[::ROW_FRACTION].copy())
        least = ROW_FRACTION * building + extrapolate(search, queries, patience / 4)
        if least > hopeless:
            return least, "at least"
    building, search = timed(build, rows)
    return building + extrapolate(search, queries, patience), "estimated"


def run(entry: Entry) -> Run:
    build = warmed_up(entry) if entry.contender != "knearest" else algorithms(entry)[entry.algorithm].build
    rows, queries = read(entry.data)

    def job():
        building, search = timed(build, rows)
        return building, *timed(search, queries)

    peak, (building, searching, (distances, neighbors)) = with_peak_memory(job)
    sample = checked_queries(queries.shape[0])
    distances = None if distances is None else distances[sample]
    return Run(building, searching, peak, distances, [np.ravel(neighbors[query]) for query in sample])
