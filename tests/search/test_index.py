"""`Index` as its users meet it: known hard inputs, errors, adding rows, and independence from how work is divided."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from oracle import all_distances, assert_nearest
from scipy import sparse
from shapes import problem

from knearest import Index
from knearest.search import batching, engine, store

F32 = np.float32


def test_timestamps_find_themselves():
    X = np.zeros((40, 16))
    X[:, 0] = 1.7e9 + np.arange(40)
    distances, rows = Index(X).search(X, 1)
    assert rows.ravel().tolist() == list(range(40))
    assert not distances.any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan"])
@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_an_identical_row_is_at_zero(metric, dtype):
    X = np.random.default_rng(0).normal(size=(200, 20)).astype(dtype)
    assert not Index(X, metric).search(X, 1)[0].any()


@pytest.mark.parametrize(
    ("X", "query", "options", "rows", "distances"),
    [
        (F32([[5003, 5000], [5002, 5000], [5001, 5000]]), F32([5000, 5000]), {}, [2, 1], [1, 2]),
        ([[3e160], [2e160], [1e160]], [0], {}, [2, 1], [1e160, 2e160]),
        ([[3e-170], [2e-170], [1e-170]], [0], {}, [2, 1], [1e-170, 2e-170]),
        ([[300, 1], [200, 1], [100, 1]], [0, 0], {"metric": "minkowski", "p": 200}, [2], [100]),
        (F32([[1, 2e-4], [1, 1e-4]]), F32([1, 0]), {"metric": "cosine"}, [1, 0], [5e-9, 2e-8]),
        ([[1, 2], [0, 0], [-3, 1]], [0, 0], {"metric": "cosine"}, [0, 1, 2], [1, 1, 1]),
        ([[1, 0], [0, 0], [-1, 0]], [1, 0], {"metric": "cosine"}, [0, 1, 2], [0, 1, 2]),
        ([[-4], [-3], [0]], [-4], {"metric": "gower"}, [0, 1, 2], [0, 0.25, 1]),
        ([[np.nan, 1], [1, np.nan]], [0, np.nan], {"metric": "nan_euclidean"}, [1, 0], [2**0.5, np.inf]),
        ([[1e308, 0], [1, 0]], [1.5e308, 0], {"metric": "canberra"}, [0, 1], [0.2, 1]),
    ],
)
def test_known_answers(X, query, options, rows, distances):
    found = Index(X, **options).search([query], len(rows))
    assert found[1].tolist() == [rows]
    np.testing.assert_allclose(found[0], [distances], rtol=1e-6)


def test_gower_learns_nothing_from_queries():
    index = Index([[0], [4]], "gower")
    assert index.search([[1]], 2)[0][0].tolist() == index.search([[1], [100]], 2)[0][0].tolist() == [0.25, 0.75]


@pytest.mark.parametrize("copies", [4, 3000])
def test_a_row_is_left_out_by_number(copies):
    distances, rows = Index(np.ones((copies, 2))).search(None, 3)
    assert rows[:4].tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]
    assert (rows[4:] == [0, 1, 2]).all()
    assert not distances.any()


@pytest.mark.parametrize("shape", ["normal", "twins", "grid"])
def test_own_neighbours(shape):
    X, _ = problem(shape, 1500, 3)
    expected, index = all_distances(X, X), Index(X)
    np.fill_diagonal(expected, np.inf)
    assert_nearest(index.search(None, 60), expected, 60)
    for line, rows in zip(expected, index.within(None, 1.0)[1], strict=True):
        np.testing.assert_array_equal(rows, np.argsort(line, kind="stable")[: np.count_nonzero(line <= 1)])


@pytest.mark.parametrize("layout", ["shuffled", "sorted", "one crowd"])
def test_twins_are_merged(layout):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(2000, 3)), [6000] + [1] * 1999 if layout == "one crowd" else 30, axis=0)
    index = Index(X if layout == "sorted" else rng.permutation(X))
    assert index.n_points == 2000


def test_a_million_identical_rows_are_one_point():
    index = Index(np.zeros((1_000_000, 2), F32))
    assert index.n_points == 1
    assert index.search([[3, 4]], 2)[1].tolist() == [[0, 1]]


@pytest.mark.parametrize("columns", [3, 16])
def test_answers_ignore_threads_and_batches(columns, monkeypatch):
    X, Q = problem("grid", 1500, columns, queries=700)
    expected = Index(X, n_jobs=1).search(Q, 7)
    monkeypatch.setattr(batching, "CHUNK_QUERIES", 250)
    monkeypatch.setattr(engine.Engine, "all_batches_bytes", 2**15)
    monkeypatch.setattr(store, "LEAST_WORK", 1)
    np.testing.assert_array_equal(Index(X, n_jobs=3).search(Q, 7), expected)


def test_every_form_of_input_gives_one_answer():
    X, Q = problem("grid", 300, 4)
    expected = Index(X).search(Q, 5)
    unaligned = lambda a: np.frombuffer(b"." + a.tobytes(), offset=1).reshape(a.shape)  # noqa: E731
    strided = lambda a: np.repeat(a, 2, axis=1)[:, ::2]  # noqa: E731
    forms = [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, np.ma.array, sparse.coo_array, unaligned, strided]
    for form in [*forms, lambda a: a.astype(">f8"), lambda a: a.astype(object)]:
        np.testing.assert_array_equal(Index(form(X)).search(form(Q), 5), expected)
    np.testing.assert_array_equal(Index(X).search(sparse.csr_array(Q), 5), expected)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_editing_the_input_changes_nothing(form):
    X, Q = problem("normal", 100, 3)
    rows, weights = form(X), np.ones(3)
    index = Index(rows, metric_params={"w": weights} if form is np.array else None)
    expected = index.search(Q, 5)
    rows *= 0
    weights *= 9
    np.testing.assert_array_equal(index.search(Q, 5), expected)
    with pytest.raises(ValueError, match="read-only"):
        (index.data if form is np.array else index.data.data)[0] = 1


@pytest.mark.parametrize(
    ("shape", "metric"), [("normal", "euclidean"), ("twins", "manhattan"), ("mostly zero", "cosine")]
)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_adding_equals_building(shape, metric, form):
    X, Q = problem(shape, 4000, 9, queries=8)
    X[:2000] = X[:2000].astype(F32)
    index = Index(form(X[:2000].astype(F32)), metric)
    for start, stop in [(2000, 2001), (2001, 2003), (2003, 2003), (2003, 2040), (2040, 2200), (2200, 4000)]:
        index.add(form(X[start:stop]))
        fresh = Index(form(X[:stop]), metric)
        for queries in (Q, X[stop - 2 : stop], Q):
            np.testing.assert_array_equal(index.search(queries, 6), fresh.search(queries, 6))
        for ours, theirs in zip(index.within_flat(Q, 0.9), fresh.within_flat(Q, 0.9), strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_adding_what_the_geometry_did_not_expect():
    bits = np.random.default_rng(0).integers(0, 2, (500, 12))
    index, more = Index(bits, "hamming"), bits * 7
    index.add(more)
    assert_nearest(index.search(more[:20], 4), all_distances(more[:20], np.vstack([bits, more]), "hamming"), 4)


def test_copies_grow_apart_and_a_failed_add_changes_nothing():
    index = Index(np.arange(100.0)[:, None])
    index.add([[200]])
    twin = copy.copy(index)
    with pytest.raises(ValueError, match="NaN, at row 1"):
        index.add([[1], [np.nan]])
    index.add([[300]])
    twin.add([[400]])
    assert (index.data[-2:].tolist(), twin.data[-2:].tolist()) == ([[200], [300]], [[200], [400]])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_pickling(metric, form):
    X, Q = problem("twins", 1500, 12)
    index = Index(form(X), metric)
    loaded = pickle.loads(pickle.dumps(index))
    np.testing.assert_array_equal(loaded.search(Q, 5), index.search(Q, 5))
    np.testing.assert_array_equal(loaded.point_of_row, index.point_of_row)


def test_an_index_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        index = Index(np.eye(5))
        index.visit_nearest(None, 2, lambda batch: None, index.weigh(None))
        index.within(None, 2)
        reference = weakref.ref(index._store)
        del index
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index([[0, np.nan]]), "X contains NaN, at row 0, column 1. Fill"),
        (lambda: Index([[0], [np.inf]]), "X contains infinity, at row 1, column 0. Replace"),
        (lambda: Index(np.ma.masked_equal([[1], [2]], 2)), "X contains NaN, at row 1"),
        (lambda: Index(sparse.csr_array([[0, 1], [np.nan, 0]])), "X contains NaN, at row 1, column 0"),
        (lambda: Index([[0], [np.nan]], "jaccard"), "X contains NaN"),
        (lambda: Index([[0]]).search([[0], [np.nan]], 1), "Q contains NaN, at row 1"),
        (lambda: Index(np.empty((0, 3))), "X is empty.*at least one row"),
        (lambda: Index(np.empty((3, 0))), "X is empty.*one column"),
        (lambda: Index([[0]]).search(np.empty((0, 1)), 1), "Q is empty"),
        (lambda: Index([1, 2, 3]), "2-D array.*reshape"),
        (lambda: Index([[1, 2], [3]]), "table of numbers"),
        (lambda: Index([["a"]]), "give real numbers"),
        (lambda: Index([[1j]]), "give real numbers"),
        (lambda: Index([[0, 0]]).search([[0]], 1), "Q has 1 columns, but the index has 2"),
        (lambda: Index([[0, 0]]).add([[0]]), "X has 1 columns, but the index has 2"),
        (lambda: Index([[0]]).search([[0]], 0), "k is 0; give a whole number"),
        (lambda: Index([[0]]).search([[0]], 1.0), "k is 1.0; give a whole number"),
        (lambda: Index([[0], [1]]).search([[0]], 3), "k is 3, but the index has only 2 rows; lower k"),
        (lambda: Index([[0], [1]]).search(None, 2), "only 1 other rows"),
        (lambda: Index([[0]]).within([[0]], -1), "radius is -1"),
        (lambda: Index([[0]]).within([[0]], np.nan), "radius is nan"),
        (lambda: Index([[0]], "euclidian"), "Unknown metric 'euclidian'. Did you mean 'euclidean'"),
        (lambda: Index([[0]], "minkowski", p=0), "p is 0"),
        (lambda: Index([[0]], "cosine", p=3), "no parameter 'p'"),
        (lambda: Index([[0]], "seuclidean"), "'V' parameter is required"),
        (lambda: Index([[0, 1]], metric_params={"w": [1, -1]}), "not negative"),
        (lambda: Index([[0, 1]], "mahalanobis", metric_params={"V": np.ones((2, 2))}), "singular"),
        (lambda: Index([[0, 1]], "gower", metric_params={"categorical": [2]}), "from 0 to 1"),
        (lambda: Index([[0, 1, 2]], "haversine"), "2 dimensions"),
        (lambda: Index(sparse.eye_array(3), "correlation"), "not valid for sparse input"),
        (lambda: Index([[0, 1]], "precomputed"), "must be square"),
        (lambda: Index([[-1]], "precomputed"), "Negative"),
        (lambda: Index([[0]], lambda a, b: np.nan).search([[0]], 1), "NaN"),
        (lambda: Index([[0]], n_jobs=0), "n_jobs is 0"),
        (lambda: Index([[1e308]]).search([[-1e308]], 1), "too large for float64; scale"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_coded_columns_do_not_swell_a_chunk(monkeypatch):
    X = np.arange(64.0)[:, None].repeat(10, axis=1) % 32
    index, sizes = Index(X, "gower", metric_params={"categorical": range(10)}), []
    monkeypatch.setattr(batching, "CHUNK_BYTES", 2**16)
    monkeypatch.setattr(batching, "run_batches", lambda engines, count, *_: sizes.append(count))
    index.search(X.repeat(10, axis=0), 1)
    assert 0 < max(sizes) * 160 * 8 <= 2**16


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_query_tied_with_every_row_gets_them_all(form):
    X = np.abs(problem("mostly zero", 3000, 200)[0])
    index, batches = Index(form(X), "cosine"), []
    index.visit_nearest(np.zeros((1, 200)), 5, batches.append, index.weigh(None))
    ((_, counts, points, distances),) = batches
    assert points[0, : counts[0]].tolist() == list(range(index.n_points))
    assert (distances[0, : counts[0]] == 1).all()
