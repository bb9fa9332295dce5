"""Beyond one process and beyond memory: two Dask workers against two threads, and an index that stays on disk.

python -m benchmarks.scaling cluster
python -m benchmarks.scaling mapped --folder /a/disk/with/11/GB/free
"""

import argparse
import itertools
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import knearest as kn
from benchmarks.measure import Process, machine, note, resident_bytes, timed, with_peak_memory

K, BLOCK_ROWS, REPEATS = 10, 125_000, 3


def gaussian(seed: int, rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((rows, columns), np.float32)


def training_rows(first: int, stop: int, columns: int) -> np.ndarray:
    """The same rows, however they are split at multiples of BLOCK_ROWS."""
    return np.vstack([gaussian(1 + at, min(BLOCK_ROWS, stop - at), columns) for at in range(first, stop, BLOCK_ROWS)])


def labels_of(X: Any) -> Any:
    return (X[:, 0] > 0) + 2 * (X[:, 1] > 0)


def fit_and_predict(model: Any, X: Any, y: Any, Q: Any) -> tuple[float, float, np.ndarray]:
    """The seconds of the best run's fit and prediction, and the probabilities."""
    runs = [(timed(model.fit, X, y)[0], *timed(lambda: np.asarray(model.predict_proba(Q)))) for _ in range(REPEATS)]
    return min(runs, key=lambda run: run[0] + run[1])


def in_one_process(rows: int, columns: int, queries: int) -> tuple[float, float, np.ndarray]:
    X = training_rows(0, rows, columns)
    return fit_and_predict(kn.KNeighborsClassifier(K, n_jobs=2), X, labels_of(X), gaussian(0, queries, columns))


def cluster(rows: int, columns: int, queries: int, shard_counts: list[int]) -> None:
    import dask.array as da
    from dask import delayed
    from distributed import Client, wait

    from knearest.dask import KNeighborsClassifier

    with Process() as process:
        fit, predict, expected = process.call(in_one_process, rows, columns, queries)
    print(f"{rows:,} x {columns} float32, {queries:,} queries, k = {K}\n")
    print("| | fit, s | predict, s | speed of predict | speed of both | client's peak, MB |\n|---|" + "--:|" * 5)
    print(f"| one process, two threads | {fit:.2f} | {predict:.2f} | | | |")
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for shards in shard_counts:
            cuts = [*(rows // BLOCK_ROWS * at // shards * BLOCK_ROWS for at in range(shards)), rows]
            X = da.concatenate(
                [
                    da.from_delayed(delayed(training_rows)(first, stop, columns), (stop - first, columns), np.float32)
                    for first, stop in itertools.pairwise(cuts)
                ]
            ).persist()
            y, Q = labels_of(X).persist(), gaussian(0, queries, columns)
            wait([X, y])
            peak, (our_fit, our_predict, shares) = with_peak_memory(
                lambda X=X, y=y, Q=Q: fit_and_predict(KNeighborsClassifier(K), X, y, Q)
            )
            np.testing.assert_allclose(shares, expected, rtol=1e-14)
            print(
                f"| two workers, {shards} shards | {our_fit:.2f} | {our_predict:.2f} | {predict / our_predict:.0%} "
                f"| {(fit + predict) / (our_fit + our_predict):.0%} | {(peak or np.nan) / 1e6:.0f} |"
            )


def with_own_memory(call: Callable[[], Any]) -> tuple[float, float, Any]:
    """The seconds, the peak of this process's anonymous resident memory in MB, and the result.

    The kernel's high-water mark includes mapped files, so this one is sampled.
    """
    done, peak = threading.Event(), 0

    def sample() -> None:
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, resident_bytes("RssAnon"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        seconds, result = timed(call)
    finally:
        done.set()
        sampler.join()
    return seconds, max(peak, resident_bytes("RssAnon")) / 1e6, result


def _step(name: str, call: Callable[[], Any]) -> Any:
    seconds, peak, result = with_own_memory(call)
    print(f"| {name} | {seconds:.3f} | {peak:,.0f} |", flush=True)
    return result


def from_array(folder: Path, Q: np.ndarray, metric: str) -> tuple[np.ndarray, np.ndarray]:
    index = _step("`Index` of a mapped array", lambda: kn.Index(np.load(folder / "rows.npy", mmap_mode="r"), metric))
    found = _step(f"{len(Q):,} queries", lambda: index.search(Q, K))
    _step("`save`", lambda: index.save(folder / "rows.knn"))
    return found


def from_file(folder: Path, Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    index = _step("`load` in a new process, imports included", lambda: kn.load(folder / "rows.knn"))
    _step("its first query, which checks the file and builds the codes", lambda: index.search(Q[:1], K))
    _step("its second query", lambda: index.search(Q[1:2], K))
    return _step(f"{len(Q):,} queries", lambda: index.search(Q, K))


def mapped(rows: int, columns: int, queries: int, metric: str, parent: Path | None) -> None:
    Q = gaussian(0, queries, columns)
    kn.Index(gaussian(1, 20_000, columns), metric).search(Q, K)  # compiles, if need be
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        note("Writing the rows.")
        X = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, (rows, columns))
        for first in range(0, rows, BLOCK_ROWS):
            X[first : first + BLOCK_ROWS] = training_rows(first, min(first + BLOCK_ROWS, rows), columns)
        X.flush()
        print(f"{rows:,} x {columns} float32 ({X.nbytes / 1e9:.2f} GB), {metric}, k = {K}\n")
        print("| | seconds | peak own memory, MB |\n|---|--:|--:|", flush=True)
        with Process() as process:
            found = process.call(from_array, folder, Q, metric)
        with Process() as process:
            np.testing.assert_array_equal(process.call(from_file, folder, Q), found)
        _check(X, Q[:2], metric, found[1][:2])


def _check(X: np.ndarray, Q: np.ndarray, metric: str, rows: np.ndarray) -> None:
    from scipy.spatial.distance import cdist

    distances = np.hstack([cdist(Q, X[first : first + BLOCK_ROWS], metric) for first in range(0, len(X), BLOCK_ROWS)])
    np.testing.assert_array_equal(np.sort(np.argpartition(distances, K)[:, :K]), np.sort(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    for mode, sizes in {"cluster": (2_000_000, 64, 10_000), "mapped": (10_000_000, 128, 1000)}.items():
        options = modes.add_parser(mode, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        for name, size in zip(("rows", "columns", "queries"), sizes, strict=True):
            options.add_argument(f"--{name}", type=int, default=size, help="how many")
    modes.choices["cluster"].add_argument("--shards", type=int, nargs="+", default=[4, 16], help="counts to try")
    modes.choices["mapped"].add_argument("--metric", choices=["euclidean", "cosine"], default="euclidean")
    modes.choices["mapped"].add_argument("--folder", type=Path, help="for two files, each the size of the rows")
    given = parser.parse_args()
    print(machine(), end="\n\n")
    if given.mode == "cluster":
        cluster(given.rows, given.columns, given.queries, given.shards)
    else:
        mapped(given.rows, given.columns, given.queries, given.metric, given.folder)


if __name__ == "__main__":
    main()
