"""Very wide rows overflow no sum, too many rows are refused, and many calls leave nothing behind."""

import gc
import threading
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import knearest as kn
from knearest.compiled.threads import CORES, run_tasks
from knearest.search.inputs import MOST_ROWS


@pytest.mark.parametrize(("metric", "peer"), [("euclidean",) * 2, ("manhattan", "cityblock"), ("hamming",) * 2])
def test_100_000_columns_of_extreme_values(metric, peer):
    rng = np.random.default_rng(0)
    shares = np.r_[0, 1, rng.random(46)][:, None]  # from all low to all high, so that sums reach both ends
    rows = (rng.random((48, 100_000), np.float32) < shares).astype(np.float32)
    X, Q = rows[:40], rows[[0, 1, *range(40, 48)]]
    distances, found = kn.Index(X, metric).search(Q, 3)
    expected = cdist(Q, X, peer)
    np.testing.assert_array_equal(found, expected.argsort(axis=1, kind="stable")[:, :3])
    np.testing.assert_allclose(distances, np.sort(expected)[:, :3], rtol=1e-12)


def test_too_many_rows_are_refused_before_any_is_read():
    index, endless = kn.Index([[0.0]]), np.broadcast_to(0.0, (MOST_ROWS + 1, 1))
    for call in kn.Index, index.add:
        with pytest.raises(ValueError, match="at most 2,147,483,647 rows"):
            call(endless)
    assert len(index) == 1


def test_one_row_predictions_keep_neither_memory_nor_threads():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = kn.KNeighborsClassifier().fit(X, X[:, 0] > 0)
    model.predict(X[:1])
    threads_before = set(threading.enumerate())
    gc.disable()  # so that a reference cycle counts as a leak
    tracemalloc.start()
    try:
        sizes = []
        for _ in range(2):  # the first round fills Python's free lists and caches
            for row in X[:, None]:
                model.predict(row)
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sizes[1] - sizes[0] < 16 * len(X)  # less than the smallest object for each call
    assert set(threading.enumerate()) <= threads_before


def test_many_short_jobs_reuse_their_threads():
    before = threading.active_count()
    for _ in range(2000):
        run_tasks(abs, range(4), threads=4)
    assert threading.active_count() <= before + max(4, 2 * CORES)
