"""The planner's choices follow the data, and the paths that only large jobs take are exact too."""

from functools import partial

import numpy as np
import pytest
from oracle import all_distances, assert_nearest, check_index
from shapes import SHAPES, problem

from knearest import Index
from knearest.metrics.geometry import Geometry, Space
from knearest.search import plan, planner
from knearest.search.coordinates import Points
from knearest.search.rotation import Trial
from knearest.search.scan import Scan
from knearest.search.tree import Tree, packets


@pytest.mark.parametrize(("shape", "engine"), [("normal", Scan), ("grid", Scan), ("sorted", Tree)])
def test_the_data_decides_at_one_width(shape, engine):
    X, Q = problem(shape, 30_000, 24)
    assert isinstance(check_index(X, Q, "euclidean", [3])._store.plan.engine, engine)


@pytest.fixture
def gates(monkeypatch):
    monkeypatch.setattr(planner, "prefers_tree", lambda *_: False)
    monkeypatch.setattr(planner, "WAITING_VALUES", 0)


@pytest.mark.parametrize("calls", [1, 300])
def test_a_gate_is_built_once_queries_have_earned_it(calls):
    X, Q = problem("normal", 5000, 32, queries=1200)
    index, expected = Index(X), all_distances(Q, X)
    assert_nearest(index.search(Q[:20], 3), expected[:20], 3)
    assert not index._store.plan.engine.layout.gated
    found = zip(*(index.search(part, 3) for part in np.split(Q, calls)), strict=True)
    assert_nearest([np.vstack(parts) for parts in found], expected, 3)
    assert index._store.plan.engine.layout.gated


def test_an_engine_that_no_gate_would_help_is_kept():
    X, Q = problem("normal", 4100, 250, np.float32, queries=900)
    index = Index(X)
    index.search(Q[:1])
    first = index._store.plan
    index.search(Q)
    assert index._store.plan is not first
    assert index._store.plan.engine is first.engine


def test_the_old_engine_serves_on_if_a_better_cannot_be_built(monkeypatch):
    X, Q = problem("normal", 5000, 32, queries=900)
    index = Index(X)
    expected = index.search(Q[:9])
    monkeypatch.setattr(plan, "choose_engine", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(MemoryError):
        index.search(Q)
    np.testing.assert_array_equal(index.search(Q[:9]), expected)


@pytest.mark.filterwarnings("error")
def test_values_near_the_largest_float32_raise_no_warning(gates):
    X = np.random.default_rng(0).uniform(-3e38, 3e38, (20_000, 32)).astype(np.float32)
    check_index(X, X[:5], "euclidean", [3])


@pytest.mark.parametrize(("outlier", "served"), [(1e6, True), (1e15, False), (9.97e36, False)])
def test_packets_stand_back_where_an_outlier_would_blur_them(outlier, served):
    X = np.random.default_rng(0).random((4000, 2))
    X[7, 0] = outlier
    assert bool(check_index(X, X[:20], "euclidean", [3])._store.plan.engine.extent) == served


def test_noise_is_not_rotated_however_many_its_rows():
    noise = np.random.default_rng(0).standard_normal((2**15, 64), np.float32)
    points = Points(noise, None, Geometry(Space.L2), 1)
    sample = points.sample(4096)
    points.count, points.sample = 2 * 10**6, lambda size: sample[:size]
    assert planner.choose_rotation(points, 1.0, 1.4, np.inf) is None


def test_the_gate_is_as_narrow_as_the_data_allows(gates):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((20_020, 256), np.float32)
    flat = noise[:, :24] @ rng.standard_normal((24, 256), np.float32) + noise / 100
    for values, widths in [(flat, (16, 32)), (noise, (0,)), (noise[:, :40], (40,))]:
        index = Index(values[20:])
        assert_nearest(index.search(values[:20], 3), all_distances(values[:20], values[20:]), 3)
        layout = index._store.plan.engine.layout
        assert layout.gated * layout.guide.columns in widths


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_rotation_is_exact(shape, metric, gates, monkeypatch):
    monkeypatch.setattr(planner, "FEW_ROWS", 16)
    monkeypatch.setattr(planner, "choose_rotation", lambda points, *_: (Trial(points, 32).rotation(32), 1.0))
    for scale in (1, 2.0**-120, 2.0**100):
        X, Q = problem(shape, 2000, 40, np.float32 if metric == "cosine" else np.float64, queries=30)
        if metric == "euclidean":
            X, Q = X * scale, Q * np.where(np.arange(30) == 5, 1e60, scale)[:, None]
        index = check_index(X, Q, metric, [5])
        assert index._store.plan.engine.rotation or shape == "twins"


@pytest.mark.parametrize("columns", [9, 32, 130])
def test_the_gate_passes_queries_at_any_distance(columns, gates):
    """From well inside a block to where its sums would wrap, and for rows whose codes are all extreme."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(3000, columns))
    X[::50] = rng.choice([-9, 9], (60, columns))
    Q = np.vstack([rng.normal(size=(150, columns)) * np.geomspace(0.1, 30, 150)[:, None], X[::50] * 0.99])
    assert check_index(X, Q, "euclidean", [1, 10])._store.plan.engine.layout.gated


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_packets_find_what_single_queries_do(shape, metric, monkeypatch):
    served, searcher = [], packets.packet_searcher

    def counted(space, leaves, extent, collector, *rest):
        searcher(space)(leaves, extent, collector, *rest)
        served.append(np.count_nonzero(collector.states["found"]))

    monkeypatch.setattr(packets, "packet_searcher", lambda space: partial(counted, space))
    monkeypatch.setattr(planner, "prefers_tree", lambda *_: True)
    for columns, k, scale in [(1, 3, 1), (2, 1, 1e-140), (2, 10, 1e120), (3, 64, 1), (4, 4, 1), (9, 7, 1)]:
        X, Q = problem(shape, 3000, columns + (metric == "cosine" and columns == 1), queries=2100)
        Q[5:25] *= np.geomspace(1, 1e18, 20)[:, None]
        index = Index(X * scale, metric, n_jobs=1)
        together = index.search(Q * scale, k)
        singly = zip(*(index.search(part, k) for part in np.split(Q * scale, 3)), strict=True)
        np.testing.assert_array_equal(together, [np.vstack(parts) for parts in singly])
    assert sum(served) > 8000 or shape != "normal"
