"""Ctrl-C drops the work that has not begun, and leaves the model usable."""

import signal
import threading

import numpy as np
import pytest

import knearest as kn
from knearest.compiled import threads
from knearest.estimators import classifiers
from knearest.search import scan, store, tree

X = np.random.default_rng(0).normal(size=(4000, 3))


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_an_interrupted_prediction_stops_early_and_can_be_repeated(n_jobs, monkeypatch):
    monkeypatch.setattr(store, "BATCH_BYTES", 2**14)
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


@pytest.mark.parametrize(("columns", "queries"), [(3, 200), (3, 2000), (30, 200)], ids=["climb", "packets", "scan"])
def test_a_search_that_measures_much_pauses_and_goes_on(columns, queries, monkeypatch):
    """Every row ties, so all are measured. A kernel must return long before it has finished such a batch."""
    rows = np.random.default_rng(0).normal(size=(1000 if queries > 1000 else 20_000, columns))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    index, centres, places = kn.Index(rows, n_jobs=1), np.zeros((queries, columns)), []

    def noting(kernel, *arguments):
        threads.run_in_stages(lambda *given: places.append(kernel(*given)) or places[-1], *arguments)

    for module in (scan, tree):
        monkeypatch.setattr(module, "run_in_stages", noting)
    found = index.search(centres, 5)
    assert any(places)
    np.testing.assert_array_equal(found, np.repeat(index.search(centres[:1], 5), queries, axis=1))


def test_a_failure_on_one_thread_stops_a_long_kernel_on_another():
    started = threading.Event()

    def work(task):
        if task:
            threads.run_in_stages(lambda place: started.set() or 1)  # it would never end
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
