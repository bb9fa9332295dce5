"""One model on many threads and in other processes, and threads that cannot be started."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import joblib
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from sample_tables import fit, mixed_table, outputs
from threadpoolctl import threadpool_info, threadpool_limits

import knearest as kn
from knearest.compiled import threads

RNG = np.random.default_rng(0)


def at_once(call, count=8):
    gate = threading.Barrier(count)

    def wait_and_call(_):
        gate.wait()
        return call()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(wait_and_call, range(count)))


@pytest.mark.parametrize("columns", [3, 40])
def test_eight_threads_make_the_first_predictions_after_more_rows(columns):
    X, Q = RNG.normal(size=(6000, columns)), RNG.normal(size=(1000, columns))
    expected = kn.KNeighborsRegressor(n_jobs=1).fit(X, X[:, 0]).predict(Q)
    model = kn.KNeighborsRegressor(n_jobs=2).fit(X[:5000], X[:5000, 0]).partial_fit(X[5000:], X[5000:, 0])
    np.testing.assert_array_equal(at_once(lambda: model.predict(Q)), [expected] * 8)


def test_eight_threads_share_a_table_model():
    model, queries = fit(*mixed_table(100)), mixed_table(200, seed=1)[0]
    np.testing.assert_array_equal(at_once(lambda: outputs(model, queries)), [outputs(model, queries)] * 8)


def test_workers_that_are_handed_the_rows_as_a_read_only_map():
    X = RNG.normal(size=(3000, 3))
    index = kn.Index(X)
    parts = joblib.Parallel(2, max_nbytes=1000)(joblib.delayed(index.search)(part, 3) for part in np.split(X, 2))
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), index.search(X, 3))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_compilation_can_compile():
    held, forked = threading.Event(), threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            held.set()
            forked.wait(0.3)  # runs out, if the fork waits its turn

    def compile_here_and_on_a_thread():
        take_the_lock = global_compiler_lock(lambda: None)
        take_the_lock()
        at_once(take_the_lock, count=1)

    threading.Thread(target=compile_slowly).start()
    held.wait()
    child = multiprocessing.get_context("fork").Process(target=compile_here_and_on_a_thread)
    child.start()
    forked.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_search_goes_on_while_python_is_exiting(monkeypatch):
    """As in a server's thread that outlives the main one, or an `atexit` function: pools then take no more work."""
    X = RNG.normal(size=(20_000, 3))
    expected = kn.Index(X, n_jobs=1).search(X, 3)
    closed = ThreadPoolExecutor()
    closed.shutdown()
    monkeypatch.setattr(threads, "_pool", lambda _: closed)
    np.testing.assert_array_equal(kn.Index(X, n_jobs=4).search(X, 3), expected)


def test_overlapping_limits_on_blas_end_as_they_began():
    def sizes():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    search, tuning = threads.one_blas_thread(), threads.one_blas_thread("scipy.optimize")
    with threadpool_limits(2, "blas"):
        before = sizes()
        with ExitStack() as first:
            first.enter_context(search)
            with tuning:
                first.close()
                assert sizes() <= {1}
        assert sizes() == before
