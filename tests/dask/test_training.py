"""Where shards live, and what happens when their worker dies."""

import os
import time
import tracemalloc
from collections import Counter
from concurrent.futures import CancelledError
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from dask.utils import key_split
from distributed import get_task_stream, get_worker
from numpy.testing import assert_array_equal

import knearest as kn
import knearest.dask as kd
from knearest.dask.placement import choose_homes


def rows_from(blocks, rows, columns):
    return da.concatenate([da.from_delayed(block, (rows, columns), float) for block in blocks])


def test_shards_are_evened_out_and_moved_only_for_that():
    assert choose_homes([5, 5, 5, 5], [["b"], ["a"], ["a"], ["b"]], {"a": 1, "b": 1}) == ["b", "a", "a", "b"]
    assert Counter(choose_homes([5] * 8, [["a"]] * 8, {"a": 1, "b": 3})) == {"a": 2, "b": 6}
    assert choose_homes([9, 4, 5], [["gone"], [], ["b"]], {"a": 1, "b": 1}) == ["a", "b", "b"]


def test_a_fit_needs_a_client():
    with pytest.raises(ValueError, match="There is no Dask client"):
        kd.NearestNeighbors().fit(np.eye(3))


def test_rows_never_reach_the_client(client):
    X = da.random.default_rng(0).random((400_000, 8), chunks=(200_000, 8))
    model = kd.KNeighborsClassifier()
    tracemalloc.start()  # the scheduler is in this process too
    model.fit(X, X[:, 0] > 0.5).predict(X[:3]).compute()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8


def test_searches_go_to_their_shards_however_long_the_queue(client):
    def slow_on_ones(a, b):
        time.sleep(0.05 * b[0])
        return 0.0

    model = kd.NearestNeighbors(n_neighbors=1, metric=slow_on_ones).fit(np.array([[0.0], [1.0]]))
    homes = [client.who_has([shard])[shard.key] for shard in model._fitted.shards]
    assert homes[0] != homes[1]
    with get_task_stream(client) as stream:
        model.kneighbors(da.ones((16, 1), chunks=1))[1].compute()
    searches = [task for task in stream.data if key_split(task["key"]) == "knearest-search"]
    assert Counter((task["key"][-1], task["worker"]) for task in searches) == {(0, *homes[0]): 16, (1, *homes[1]): 16}


def dies_once(marker, worker):
    """A metric that ends the given worker's process, in the middle of a search."""

    def distance(a, b):
        if get_worker().address == worker and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return abs(a - b).sum()

    return distance


def test_a_lost_shard_is_rebuilt_or_else_the_query_fails(client, tmp_path):
    X = np.random.default_rng(0).integers(0, 4, (40, 2)).astype(float)
    y, files = np.arange(40) % 3, [tmp_path / f"{part}.npy" for part in range(2)]
    workers = list(client.nthreads())
    for file, part in zip(files, np.split(X, 2), strict=True):
        np.save(file, part)
    model = kd.KNeighborsClassifier(metric=dies_once(tmp_path / "died", workers[0])).fit(da.from_array(X, (10, 2)), y)
    from_files = kd.NearestNeighbors().fit(rows_from(map(dask.delayed(np.load), files), 20, 2))
    scattered = [client.scatter(part, workers=[it]) for part, it in zip(np.split(X, 2), workers, strict=True)]
    from_memory = kd.NearestNeighbors().fit(rows_from(scattered, 20, 2))
    asked_earlier = from_memory.kneighbors(X)[1]
    local = kn.KNeighborsClassifier(metric="manhattan").fit(X, y)
    copies = kd.Replicated(local)
    for file, part in zip(files, np.split(X, 2), strict=True):
        np.save(file, part[::-1])

    queries = da.from_array(X, (8, 2))
    shares, (distances, rows) = dask.compute(model.predict_proba(queries), model.kneighbors(queries))
    assert (tmp_path / "died").exists()
    assert workers[0] not in client.nthreads()
    np.testing.assert_allclose(shares, local.predict_proba(X), rtol=1e-14)
    assert_array_equal((distances, rows), local.kneighbors(X))
    assert_array_equal(copies.predict(queries), local.predict(X))

    with pytest.raises(RuntimeError, match="its source now gives other rows"):
        from_files.kneighbors(X)[1].compute()
    with pytest.raises(CancelledError, match="Dask cannot rebuild it"):
        from_memory.kneighbors(X)
    with pytest.raises(CancelledError):
        asked_earlier.compute()
