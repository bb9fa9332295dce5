"""The planner's choices follow the data, and the paths that only large jobs take are exact too."""

from functools import partial

import numpy as np
import pytest
from oracle import all_distances, assert_nearest, check_index
from shapes import SHAPES, problem

from knearest import Index
from knearest.search import planner
from knearest.search.rotation import Trial
from knearest.search.scan import Scan
from knearest.search.tree import Tree, packets


@pytest.mark.parametrize(("shape", "engine"), [("normal", Scan), ("grid", Scan), ("sorted", Tree)])
def test_the_data_decides_at_one_width(shape, engine):
    assert isinstance(Index(problem(shape, 30_000, 24)[0])._store.plan.engine, engine)


def test_the_gate_is_as_narrow_as_the_data_allows(monkeypatch):
    monkeypatch.setattr(planner, "prefers_tree", lambda *_: False)
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((20_020, 256), np.float32)
    flat = noise[:, :24] @ rng.standard_normal((24, 256), np.float32) + noise / 100
    for values, widths in [(flat, (16, 32)), (noise, (0,)), (noise[:, :40], (40,))]:
        index = Index(values[20:])
        layout = index._store.plan.engine.layout
        assert layout.gated * layout.guide.columns in widths
        assert_nearest(index.search(values[:20], 3), all_distances(values[:20], values[20:]), 3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_rotation_is_exact(shape, metric, monkeypatch):
    monkeypatch.setattr(planner, "FEW_ROWS", 16)
    monkeypatch.setattr(planner, "prefers_tree", lambda *_: False)
    monkeypatch.setattr(planner, "choose_rotation", lambda points, *_: (Trial(points, 32).rotation(32), 1.0))
    for scale in (1, 2.0**-120, 2.0**100):
        X, Q = problem(shape, 2000, 40, np.float32 if metric == "cosine" else np.float64, queries=30)
        if metric == "euclidean":
            X, Q = X * scale, Q * np.where(np.arange(30) == 5, 1e60, scale)[:, None]
        index = check_index(X, Q, metric, [5])
        assert index._store.plan.engine.rotation or shape == "twins"


@pytest.mark.parametrize("columns", [9, 32, 130])
def test_the_gate_passes_queries_at_any_distance(columns, monkeypatch):
    """From well inside a block to where its sums would wrap, and for rows whose codes are all extreme."""
    monkeypatch.setattr(planner, "prefers_tree", lambda *_: False)
    rng = np.random.default_rng(1)
    X = rng.normal(size=(3000, columns))
    X[::50] = rng.choice([-9, 9], (60, columns))
    Q = np.vstack([rng.normal(size=(150, columns)) * np.geomspace(0.1, 30, 150)[:, None], X[::50] * 0.99])
    assert check_index(X, Q, "euclidean", [1, 10])._store.plan.engine.layout.gated


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_packets_find_what_single_queries_do(shape, metric, monkeypatch):
    served, searcher = [], packets.packet_searcher

    def counted(space, leaves, collector, *rest):
        place = searcher(space)(leaves, collector, *rest)
        served.append(np.count_nonzero(collector.states["found"]))
        return place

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
