"""Measure memory, start-up, and how time grows with threads, rows and queries, each against its limit."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import knearest
from benchmarks.measure import (
    CORES,
    STATUS,
    Process,
    ProcessError,
    best_time,
    machine,
    note,
    release_freed_memory,
    resident_bytes,
    with_peak_memory,
)
from benchmarks.report import markdown
from benchmarks.workloads import F32, F64, gaussian

K = 10


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        return not (self.at_least or -np.inf) <= self.value <= (self.at_most or np.inf)

    def line(self) -> dict:
        side, limit = ("at most", self.at_most) if self.at_most else ("at least", self.at_least)
        return {
            "figure": self.name,
            "measured": f"{self.value:.3g}{self.unit}",
            "limit": f"{side} {limit:.3g}{self.unit}{', missed' * self.missed}" if limit else "",
        }


def apart(function, *arguments):
    """`function`'s result from a new process, whose memory nothing earlier has shaped."""
    with Process() as process:
        return process.call(function, *arguments)


def held_bytes(rows: int, columns: int, dtype: type) -> int:
    X, Q = gaussian(rows, columns, 2_000, dtype)
    labels = np.arange(rows) % 3

    def used_model():
        model = knearest.KNeighborsClassifier().fit(X, labels)
        model.predict(Q)  # some of the index may be built on first use
        return model

    used_model()  # loads the code
    release_freed_memory()
    before, _model = resident_bytes(), used_model()
    release_freed_memory()
    return resident_bytes() - before


def model_memory() -> Iterator[Figure]:
    shapes = [(1_000_000, 2, F32), (1_000_000, 3, F64), (500_000, 8, F32), (200_000, 32, F32), (100_000, 128, F64)]
    for rows, columns, dtype in [*shapes, (50_000, 784, F32)]:
        data = rows * columns * np.dtype(dtype).itemsize
        name = f"fitted model over its data, {rows:,} × {columns} {np.dtype(dtype)}"
        yield Figure(name, apart(held_bytes, rows, columns, dtype) / data, "x", at_most=1.6 + 16 * rows / data)


def working_bytes(call: str, rows: int, columns: int, queries: int) -> int:
    X, Q = gaussian(rows, columns, queries)
    if call == "search":
        answer = partial(knearest.Index(X).search, k=K)
    else:
        answer = knearest.KNeighborsClassifier(K).fit(X, np.arange(rows) % 3).predict
    answer(Q[:10_000])
    peak, output = with_peak_memory(partial(answer, Q))
    return peak - sum(part.nbytes for part in (output if call == "search" else [output]))


def search_memory() -> Iterator[Figure]:
    for rows, columns, queries in [(100_000, 3, 10_000_000), (5_000, 32, 2_000_000), (1_000, 384, 500_000)]:
        for call in ("search", "predict"):
            name = f"{call} beyond its output, {queries:,} queries of {columns} columns"
            yield Figure(name, apart(working_bytes, call, rows, columns, queries) / 1e6, " MB", at_most=200)


def seconds_in_new_python(setup: str, statement: str, **environment: str) -> float:
    code = f"{setup}\nimport time\nstart = time.perf_counter()\n{statement}\nprint(time.perf_counter() - start)"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise ProcessError(done.stderr.strip().splitlines()[-1])
    return float(done.stdout)


def start_up() -> Iterator[Figure]:
    yield Figure("import knearest", min(seconds_in_new_python("", "import knearest") for _ in range(3)), " s", 0.2)
    first_use = "from knearest import KNeighborsClassifier"
    yield Figure(first_use, min(seconds_in_new_python("", first_use) for _ in range(3)), " s")
    for rows, columns in [(150, 4), (100_000, 3), (20_000, 64)]:
        setup = f"{first_use}; import numpy; X = numpy.random.default_rng(0).normal(size=({rows}, {columns}))"
        statement = "KNeighborsClassifier().fit(X, X[:, 0] > 0).predict(X[:2000])"
        with tempfile.TemporaryDirectory() as cache:
            first, later = (seconds_in_new_python(setup, statement, NUMBA_CACHE_DIR=cache) for _ in range(2))
        yield Figure(f"first-ever fit and predict, {rows:,} × {columns}", first, " s", at_most=10)
        yield Figure("the same in a later process", later, " s")


def cost(rows: int, columns: int, queries: int, n_jobs: int | None = None) -> tuple[float, int | None]:
    """The seconds and peak bytes of a build and a search."""
    X, Q = gaussian(rows, columns, queries)

    def job():
        return knearest.Index(X, n_jobs=n_jobs).search(Q, K)

    job()
    return best_time(job), with_peak_memory(job)[0]


def threads() -> Iterator[Figure]:
    shapes = [(1_000_000, 3, 200_000), (100_000, 32, 10_000), (30_000, 384, 5_000)]
    for rows, columns, queries in shapes if CORES > 1 else ():
        one, two = (apart(cost, rows, columns, queries, n_jobs)[0] for n_jobs in (1, 2))
        yield Figure(f"two threads over one, {rows:,} × {columns}", one / two, "x", at_least=1.8)


def growth() -> Iterator[Figure]:
    for rows, columns, queries in [(200_000, 3, 100_000), (50_000, 32, 4_000), (20_000, 256, 2_000)]:
        base = apart(cost, rows, columns, queries)
        for grown, shape in ("rows", (10 * rows, columns, queries)), ("queries", (rows, columns, 10 * queries)):
            for resource, before, after in zip(("time", "memory"), base, apart(cost, *shape), strict=True):
                if before:
                    name = f"{resource} for ten times the {grown}, from {rows:,} × {columns} and {queries:,} queries"
                    yield Figure(name, after / before, "x", at_most=11)


GROUPS = {"model": model_memory, "search": search_memory, "start": start_up, "threads": threads, "growth": growth}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits", description=__doc__)
    parser.add_argument("-g", "--group", nargs="+", choices=list(GROUPS), default=list(GROUPS))
    figures, failed = [], False
    for group in parser.parse_args().group:
        note(group)
        if group in ("model", "search") and not STATUS.exists():
            note("  skipped: memory is measured on Linux only")
            continue
        try:
            figures.extend(GROUPS[group]())
        except ProcessError as error:
            failed = True
            note(f"  failed: {error}")
    if figures:
        print(markdown([figure.line() for figure in figures]), machine(), sep="\n\n")
    return int(failed or any(figure.missed for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
