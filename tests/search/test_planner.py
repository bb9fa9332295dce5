"""The planner's choices follow the data, and the paths that only long searches take are exact too."""

import numpy as np
import pytest
from oracle import ANGLE_NOISE, all_distances, assert_nearest
from shapes import SHAPES, problem

from knearest import Index
from knearest.search import coordinates, planner
from knearest.search.scan import Scan
from knearest.search.tree import Tree, crowds


@pytest.mark.parametrize(("shape", "engine"), [("normal", Scan), ("grid", Scan), ("sorted", Tree)])
def test_the_data_decides_at_one_width(shape, engine):
    assert isinstance(Index(problem(shape, 30_000, 24)[0])._store.plan.engine, engine)


def test_only_a_long_search_of_data_with_few_directions_earns_a_rotation(monkeypatch):
    monkeypatch.setattr(planner, "prefers_tree", lambda *_: False)
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((50_000, 256), np.float32)
    flat = noise[:, :24] @ rng.standard_normal((24, 256), np.float32) + noise / 100
    for values, queries, rotates in [(flat, 100, False), (flat, 30_000, True), (noise, 6000, False)]:
        index = Index(values[:20_000])
        distances, rows = index.search(values[-queries:], 3)
        assert (index._store.plan.rotated is not None) == rotates
        assert_nearest((distances[:20], rows[:20]), all_distances(values[-queries:][:20], values[:20_000]), 3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "twins"])
def test_any_rotation_is_exact(shape, metric, monkeypatch):
    def rotated(plan, probes, limits, queries, threads):
        base = coordinates.Points(plan.data, plan.rows, plan.engine.geometry, threads)
        geometry = planner.Rotation(base).geometry(32)
        return Scan(coordinates.Points(plan.data, plan.rows, geometry, threads, keep=False), 512)

    monkeypatch.setattr(planner.Plan, "may_rotate", lambda *_: True)
    monkeypatch.setattr(planner.Plan, "engine_for", rotated)
    X, Q = problem(shape, 2000, 40, np.float32 if metric == "cosine" else np.float64, queries=30)
    Q[5] *= 1 if metric == "cosine" else 1e60
    assert_nearest(Index(X, metric).search(Q, 5), all_distances(Q, X, metric), 5, ANGLE_NOISE * (metric == "cosine"))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_crowds_find_what_single_queries_do(shape, metric, monkeypatch):
    served, search = [], crowds.search_crowds

    def counted(leaves, collector, *rest):
        search(leaves, collector, *rest)
        served.append(np.count_nonzero(collector.states["found"]))

    monkeypatch.setattr(crowds, "search_crowds", counted)
    for columns, k in [(1, 3), (2, 1), (2, 10), (3, 26), (4, 4)]:
        X, Q = problem(shape, 3000, columns + (metric == "cosine" and columns == 1), queries=2100)
        index = Index(X, metric, n_jobs=1)
        together = index.search(Q, k)
        singly = zip(*(index.search(part, k) for part in np.split(Q, 3)), strict=True)
        np.testing.assert_array_equal(together, [np.vstack(parts) for parts in singly])
    assert sum(served) > 3000 or shape != "normal"
