"""Ctrl-C drops the work that has not begun, and leaves the model usable."""

import signal
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
from scipy import sparse

import knearest as kn
from knearest.compiled import stopping, threads
from knearest.estimators import classifiers
from knearest.search import engine, planner, store

X = np.random.default_rng(0).normal(size=(4000, 3))


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_an_interrupted_prediction_stops_early_and_can_be_repeated(n_jobs, monkeypatch):
    monkeypatch.setattr(engine.Engine, "all_batches_bytes", 2**14)
    monkeypatch.setattr(store, "LEAST_WORK", 1)
    model = kn.KNeighborsRegressor(n_jobs=n_jobs).fit(X, X[:, 0])
    expected, done, pressed = model.predict(X), [], threading.Event()

    def weights(distances):
        if threading.current_thread() is threading.main_thread():
            pressed.set()
            signal.raise_signal(signal.SIGINT)
        pressed.wait(60)
        done.append(len(distances))
        return np.ones_like(distances)

    with pytest.raises(KeyboardInterrupt):
        model.set_params(weights=weights).predict(X)
    stopped_at = sum(done)
    np.testing.assert_array_equal(model.set_params(weights="uniform").predict(X), expected)
    assert sum(done) == stopped_at < len(X) / 2


def unit_rows(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    return values / np.linalg.norm(values, axis=1, keepdims=True)


# In each, every row is about as far from a query of zeros as any other, so none is ruled out.
TIED = {
    "climb": (lambda: unit_rows(20_000, 3), "euclidean", 200),
    "packets": (lambda: unit_rows(400, 3), "euclidean", 4000),
    "scan": (lambda: unit_rows(20_000, 30), "euclidean", 200),
    "bits": (lambda: unit_rows(20_000, 64) > 0, "jaccard", 200),
    "plain": (lambda: unit_rows(20_000, 3), "canberra", 200),
    "sparse": (lambda: sparse.csr_array(unit_rows(20_000, 3)), "euclidean", 1000),
}


@pytest.mark.parametrize("name", TIED)
def test_a_kernel_that_measures_much_can_be_stopped_from_within(name, monkeypatch):
    make, metric, count = TIED[name]
    index = kn.Index(make(), metric, n_jobs=1)
    assert_stops_from_within(index, np.zeros((count, index.n_columns)), monkeypatch)


@pytest.mark.parametrize(("metric", "count"), [("manhattan", 200_000), ("jaccard", 900_000)])
def test_a_kernel_that_only_screens_can_be_stopped_from_within(metric, count, monkeypatch):
    rows = np.random.default_rng(0).integers(0, 2, (count, 200), np.uint8)
    monkeypatch.setattr(planner, "prefers_tree", lambda *_: False)
    assert_stops_from_within(kn.Index(rows, metric, n_jobs=1), rows[:384], monkeypatch)


def assert_stops_from_within(index, queries, monkeypatch):
    run_engines = store.Store.run_engines
    expected = index.search(queries, 5)

    def run_for_a_failed_job(*arguments):
        with stopping.working_for(([KeyboardInterrupt()],)):
            return run_engines(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(store.Store, "run_engines", run_for_a_failed_job)
        with pytest.raises(CancelledError):
            index.search(queries, 5)
    np.testing.assert_array_equal(index.search(queries, 5), expected)


def test_a_failure_on_one_thread_stops_the_work_of_another():
    started = threading.Event()

    def work(task):
        while task:
            started.set()
            stopping.checkpoint()
        started.wait(60)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.run_tasks(work, [0, 1], 2)


def test_a_partial_fit_interrupted_after_its_rows_were_added_changes_nothing(monkeypatch):
    y = X[:, 0] > 0
    model = kn.KNeighborsClassifier().fit(X[:3000], y[:3000]).partial_fit(X[3000:3010], y[3000:3010])
    expected = model.predict_proba(X)
    with monkeypatch.context() as patch:
        patch.setattr(classifiers, "ClassTally", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[3010:3100], ~y[3010:3100])
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    whole = kn.KNeighborsClassifier().fit(X, y)
    np.testing.assert_array_equal(model.partial_fit(X[3010:], y[3010:]).predict_proba(X), whole.predict_proba(X))
