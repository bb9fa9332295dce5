"""Every engine and metric against the oracle. `test_targets` runs this file again for each instruction set."""

import numpy as np
import pytest
from oracle import ANGLE_NOISE, all_distances, assert_nearest, check_index
from scipy import sparse
from shapes import SHAPES, problem

from knearest import Index
from knearest.metrics.catalog import BOOLEAN, CATALOG, IGNORE_ZEROS
from knearest.search import planner
from knearest.search.plain import Plain
from knearest.search.scan import Scan
from knearest.search.tree import Tree

NORMS = ["euclidean", "manhattan", "chebyshev"]


@pytest.fixture(params=[Tree, Scan], ids=["tree", "scan"])
def engine(request, monkeypatch):
    monkeypatch.setattr(planner, "prefers_tree", lambda *_: request.param is Tree)
    return request.param


@pytest.mark.parametrize("metric", [*NORMS, "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_data(engine, shape, metric):
    for columns, dtype in [(2, np.float64), (7, np.float32), (21, np.float64), (150, np.float32)]:
        index = check_index(*problem(shape, 3500, columns, dtype, queries=14), metric, [1, 10, 40])
        assert isinstance(index._store.plan.engine, engine)


@pytest.mark.parametrize("metric", NORMS)
def test_every_small_size(engine, metric):
    rng = np.random.default_rng(1)
    for seed in range(40):
        rows, columns = rng.integers(1, 140, 2)
        X, Q = problem(rng.choice(list(SHAPES)), rows, columns, queries=rng.integers(5, 20), seed=seed)
        check_index(X, Q, metric, {1, rng.integers(1, rows + 1), rows})


@pytest.mark.parametrize("k", [31, 32, 33, 500])
def test_large_k(engine, k):
    check_index(*problem("normal", 5000, 6), "euclidean", [k])


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e-30, 1e25, 1e140, 1e160, 1e300])
@pytest.mark.parametrize("metric", [*NORMS, "cosine"])
def test_any_range(engine, scale, metric):
    X, Q = problem("normal", 1500, 5, queries=10)
    scale = 2.0 ** round(np.log2(scale))
    distances, rows = Index(X * scale, metric).search(Q * scale, 5)
    assert_nearest(
        (distances / (1 if metric == "cosine" else scale), rows), all_distances(Q, X, metric), 5, ANGLE_NOISE
    )


@pytest.mark.parametrize("metric", NORMS)
def test_queries_beyond_float32(engine, metric):
    X, Q = problem("normal", 1500, 5, queries=10)
    check_index(X, Q * np.logspace(0, 100, 10)[:, None], metric, [3])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float16, bool])
def test_other_dtypes(engine, dtype):
    rng = np.random.default_rng(2)
    X = rng.integers(0, 2 if dtype is bool else 256, (2000, 20)).astype(dtype)
    check_index(X, X[:20] + rng.normal(size=(20, 20)), "euclidean", [5])
    check_index(X, X[:20], "euclidean", [5])


@pytest.mark.parametrize("metric", [*NORMS, "hamming", "jaccard"])
def test_long_lines(metric):
    """Past every chunk of narrow sums, with all codes extreme and alike."""
    X = np.random.default_rng(3).random((70, 34_000)) < np.linspace(0, 1, 70)[:, None]
    check_index(X * 3.0, X[::10] * 3.0, metric, [3])


@pytest.mark.parametrize("columns", [1, 2, 15, 16, 127, 128, 255, 256, 257, 511, 512, 700])
def test_counts_of_bits_carry_through_every_digit(columns):
    rng = np.random.default_rng(columns)
    X = rng.random((900, columns)) < rng.choice([0.02, 0.5, 0.98, 1], (900, 1))
    for metric in ("hamming", "jaccard"):
        check_index(X[:880], X[880:], metric, [1, 300])


def parameters_for(metric, columns):
    rng = np.random.default_rng(4)
    weights, mixing = rng.random(columns) + 0.1, rng.normal(size=(2 * columns, columns))
    return {
        "minkowski": [
            {"p": p, **w} for p in (0.5, 1, 1.3, 1.5, 2, 3, 7.5, np.inf) for w in ({}, {"w": np.r_[0, weights[1:]]})
        ],
        "seuclidean": [{"V": weights}],
        "mahalanobis": [{"VI": mixing.T @ mixing}],
        "gower": [{}, {"categorical": [0, 2]}],
        "hamming": [{}, {"w": weights}],
    }.get(metric, [{}])


@pytest.mark.parametrize("metric", CATALOG)
def test_every_metric(metric):
    for shape, columns in [("normal", 3), ("grid", 9), ("mostly zero", 70), ("twins", 12)]:
        X, Q = problem(shape, 1500, 2 if metric == "haversine" else columns, queries=12)
        if metric == "haversine":  # angles of a thousand radians would lose three digits, in the oracle too
            Q = np.fmod(Q, np.pi)
        if metric == "nan_euclidean":
            X, Q = (np.where(np.random.default_rng(5).random(rows.shape) < 0.3, np.nan, rows) for rows in (X, Q))
        if metric == "correlation":  # SciPy leaves a constant row to rounding
            X[:, 0], Q[:, 0] = X[:, 0] + 0.5, Q[:, 0] + 0.5
        for parameters in parameters_for(metric, X.shape[1]):
            check_index(X, Q, metric, [1, 7], **parameters)


@pytest.mark.parametrize("spread", [1e-9, 1e-5, 0.02])
@pytest.mark.parametrize("place", [(0.9, 0.2), (-1.4, 3.1)])
def test_haversine_at_small_angles(place, spread):
    X, Q = problem("normal", 1500, 2)
    check_index(X * spread + place, Q[5:] * spread + place, "haversine", [1, 7])


def test_hamming_on_bits_with_other_queries():
    X, Q = problem("grid", 9000, 40)
    check_index(X > 0, Q > 0, "hamming", [5])
    check_index(X > 0, Q, "hamming", [5])


@pytest.mark.parametrize("metric", sorted(IGNORE_ZEROS))
@pytest.mark.parametrize("signed", [False, True])
def test_sparse_rows(metric, signed):
    rng = np.random.default_rng(6)
    density = np.r_[0.5, 0.2, np.full(298, 0.005)]
    values = rng.integers(-3 if signed else 1, 4, (2040, 300)) * (rng.random((2040, 300)) < density)
    X, Q = sparse.csr_array(values[:2000]), sparse.csc_matrix(values[2000:])
    index = check_index(X, Q, metric, [1, 30], **({"p": 3} if metric == "minkowski" else {}))
    assert sparse.issparse(index.data)
    np.testing.assert_array_equal(index.search(Q.toarray(), 5), index.search(Q, 5))
    if metric not in BOOLEAN:
        np.testing.assert_array_equal(
            Index(X * 2.0**-70, metric).search(Q * 2.0**-70, 5)[1], Index(X, metric).search(Q, 5)[1]
        )


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("values", ["signs", "unit length", "any scale"])
def test_sparse_queries_that_share_few_columns_or_none(metric, values, monkeypatch):
    rng = np.random.default_rng(8)
    rows = rng.choice([-1.0, 1.0], (640, 900)) * (rng.random((640, 900)) < 0.002)
    rows[:3, :2], rows[600:604, :2] = [1, -1], [1, 1]  # they share two columns, and their products cancel
    if values == "unit length":
        rows *= rng.random(rows.shape)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
    if values == "any scale":
        rows *= rng.choice([1e-170, 1e-25, 1, 1e20, 1e151], (640, 1))
    X, Q = sparse.csr_array(rows[:600]), sparse.csr_array(rows[600:])
    index = Index(X, metric) if values == "any scale" else check_index(X, Q, metric, [1, 8])
    monkeypatch.setattr(planner, "choose_sparse_engine", lambda data, rows, *_: Plain(rows, 1))
    measured = Index(X, metric)
    for k in (1, 8, 200):
        np.testing.assert_array_equal(index.search(Q, k), measured.search(Q, k))
        radii = measured.search(Q, k)[0][:, -1]
        np.testing.assert_equal(index.within_flat(Q, radii), measured.within_flat(Q, radii))


def test_given_distances():
    X, Q = problem("grid", 120, 3, queries=8)
    expected = all_distances(Q, X, "manhattan")
    own = all_distances(X, X, "manhattan")
    assert_nearest(Index(own, "precomputed").search(expected, 9), expected, 9)
    assert_nearest(
        Index(X, lambda a, b, by: by * abs(a - b).sum(), metric_params={"by": 2}).search(Q, 9), 2 * expected, 9
    )
    graph = sparse.csr_array(own + 1)
    graph.data -= 1  # stored zeros are neighbours
    np.fill_diagonal(own, np.inf)
    assert_nearest(Index(graph, "precomputed").search(None, 9), own, 9)
