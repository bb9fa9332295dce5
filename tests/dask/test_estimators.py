import gc
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from voting_oracle import tied_problem

import knearest as kn
import knearest.dask as kd
from knearest.dask import estimators

pytestmark = pytest.mark.usefixtures("client")


def sharded(X):
    """Shards that are empty, of one row, smaller than k and larger."""
    return da.from_array(X, chunks=((0, 1, 3, 0, 9, X.shape[0] - 13), -1), asarray=False)


def assert_same(lazy, expected):
    for found, wanted in zip(dask.compute(*lazy), expected, strict=True):
        if wanted.dtype.kind == "f":
            assert_allclose(found, wanted, rtol=1e-13, atol=1e-15, strict=True)
        else:
            assert_array_equal(found, wanted, strict=True)


def test_neighbours_are_those_of_one_machine_to_the_bit():
    rng = np.random.default_rng(0)
    X, Q = rng.integers(0, 3, (60, 3)).astype(float), rng.integers(0, 3, (11, 3)).astype(float)
    model, local = kd.NearestNeighbors(n_neighbors=7).fit(da.from_array(X, (3, 2))), kn.NearestNeighbors().fit(X)
    assert (model.n_samples_fit_, model.n_features_in_, model.n_shards_) == (60, 3, 60)
    queries = da.from_array(Q, ((4, 0, 7), -1))
    distances, rows = model.kneighbors(queries)
    assert (rows.chunks, rows.dtype, distances.dtype) == (((4, 0, 7), (7,)), np.int64, np.float64)
    assert_array_equal(dask.compute(distances, rows), local.kneighbors(Q, 7))
    model.fit(sharded(X))
    assert_array_equal(dask.compute(*model.kneighbors(queries, 60)), local.kneighbors(Q, 60))
    assert_array_equal(model.kneighbors(None, 59, return_distance=False), local.kneighbors(None, 59)[1])


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, {"tie_break": "nearest"}),
        (1, {"weights": lambda distances: 1 / np.arange(1, distances.shape[1] + 1), "class_weight": {"a": 2.0}}),
        (2, {"weights": "distance", "class_weight": "balanced", "tie_break": "nearest"}),
    ],
)
def test_votes_are_those_of_one_machine(seed, options):
    X, Q, codes, values, weights, k = tied_problem(seed)
    y = np.array(["a", "bb", "ccc"])[np.sort(codes)]  # most shards lack most classes
    lazy_weights = None if weights is None else da.from_array(weights, 7)
    model = kd.KNeighborsClassifier(k, **options).fit(sharded(X), da.from_array(y, 5), lazy_weights)
    local = kn.KNeighborsClassifier(k, **options).fit(X, y, weights)
    assert_array_equal(model.classes_, local.classes_)
    assert_same(
        [model.predict(Q), model.predict_proba(Q), model.predict_proba(None)],
        [local.predict(Q), local.predict_proba(Q), local.predict_proba(None)],
    )
    shared = {"weights": options.get("weights")}
    model = kd.KNeighborsRegressor(k, **shared).fit(sharded(X), values, weights)
    assert_same([model.predict(Q)], [kn.KNeighborsRegressor(k, **shared).fit(X, values, weights).predict(Q)])


def test_several_outputs():
    X, Q, codes, _, _, k = tied_problem(3)
    y, options = np.c_[codes, np.sort(codes) % 2 + 10], {"class_weight": [{0: 3.0}, "balanced"]}
    model = kd.KNeighborsClassifier(k, **options).fit(sharded(X), da.from_array(y, (9, 1)))
    local = kn.KNeighborsClassifier(k, **options).fit(X, y)
    assert_same([model.predict(Q), *model.predict_proba(Q)], [local.predict(Q), *local.predict_proba(Q)])


def test_data_frames_of_unknown_lengths():
    X, _, codes, values, _, k = tied_problem(4)
    table = pd.DataFrame({"x": X[:, 0], "n": pd.array(codes, "Int64"), "v": values[:, 0]})
    table["label"] = np.where(table["v"] > 0, "up", "down")
    lazy = dd.from_pandas(table, npartitions=4)
    lazy, table, columns = (
        lazy[lazy.index.to_series() >= len(X) // 3],
        table[len(X) // 3 :],
        ["x", "n"],
    )  # empties a partition
    model = kd.KNeighborsClassifier(k).fit(lazy[columns], lazy["label"])
    local = kn.KNeighborsClassifier(k).fit(table[columns], table["label"])
    assert model.feature_names_in_.tolist() == columns
    assert lazy.assign(guess=model.predict(lazy[columns])).compute()["guess"].tolist() == list(
        local.predict(table[columns])
    )
    assert model.score(lazy[columns], lazy["label"]) == local.score(table[columns], table["label"])
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(lazy[columns[::-1]])


@pytest.mark.parametrize("metric", ["gower", "cosine", lambda a, b: abs(a - b).max()], ids=["gower", "sparse", "own"])
def test_metrics_mean_the_same_on_every_shard(metric):
    X = np.random.default_rng(1).lognormal(size=(30, 3))
    X = sparse.csr_matrix(X) if metric == "cosine" else X
    model, local = kd.NearestNeighbors(metric=metric).fit(sharded(X)), kn.NearestNeighbors(metric=metric).fit(X)
    assert_array_equal(dask.compute(*model.kneighbors(X[:4])), local.kneighbors(X[:4]))


def test_a_lazy_result_is_for_the_queries_as_they_were():
    queries = np.array([[0.0], [9.0]])
    rows = kd.NearestNeighbors(n_neighbors=1).fit(queries).kneighbors(queries)[1]
    queries[:] = 0
    assert rows.compute().tolist() == [[0], [1]]


def test_a_result_is_cut_into_blocks_and_outlives_its_model(monkeypatch):
    monkeypatch.setattr(estimators, "BLOCK_NEIGHBORS", 12)
    X, Q, _, values, _, _ = tied_problem(6)
    model = kd.KNeighborsRegressor(3).fit(X, values[:, 0], sample_weight=2)
    assert model.n_shards_ == 2
    means = model.predict(da.from_array(Q))
    assert means.chunks == ((4, 4, 4),)
    del model
    gc.collect()
    assert_same([means], [kn.KNeighborsRegressor(3).fit(X, values[:, 0], 2).predict(Q)])


X = np.arange(40.0).reshape(20, 2)
Y = np.arange(20) % 2


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((sharded(np.where(X == 11, np.nan, X)), Y), {}, r"partition 4 of X: .*NaN, at row 1, column 1"),
        ((sharded(X), Y[1:]), {}, "X has 20 rows, but y has 19"),
        ((sharded(X), Y, Y - 1), {}, "sample_weight holds a negative"),
        ((sharded(X), Y, 0 * Y), {}, "at least one non-zero"),
        ((sharded(X), Y + 0.5), {}, "Unknown label type"),
        ((sharded(X), None), {}, "requires y"),
        ((sharded(X)[:0], Y[:0]), {}, "X has no rows"),
        ((sharded(X)[:, 0], Y), {}, "2-D Dask array"),
        ((sharded(X), Y), {"metric": "precomputed"}, "cannot be split"),
        ((sharded(X), Y), {"tie_break": "last"}, "tie_break"),
    ],
)
def test_a_bad_fit_names_its_cause_and_leaves_no_model(arguments, options, message):
    model = kd.KNeighborsClassifier(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_bad_queries_name_their_cause():
    model = kd.KNeighborsClassifier(1, class_weight={0: 0.0}).fit(sharded(X), Y)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(da.ones((4, 3)))
    with pytest.raises(ValueError, match="n_samples_fit = 20"):
        model.kneighbors(X, 21)
    with pytest.raises(ValueError, match=r"partition 1 of the queries: Q contains infinity, at row 0"):
        model.kneighbors(da.from_array(np.where(X == 20, np.inf, X), (10, 2)))[1].compute()
    with pytest.raises(ValueError, match="query 1 have a weight of 0"):
        model.predict(X[1:3]).compute()


def test_it_is_an_estimator_without_the_one_machine_methods():
    model = kd.NearestNeighbors(n_neighbors=2).fit(da.from_array(X))
    assert model.kneighbors(X[:1])[1].compute().tolist() == [[0, 1]]
    with pytest.raises(TypeError, match="its rows are on the workers"):
        pickle.dumps(model)
    model = pickle.loads(pickle.dumps(clone(model)))
    assert model.get_params() == kn.NearestNeighbors(n_neighbors=2).get_params()
    assert not any(hasattr(model, name) for name in ("partial_fit", "radius_neighbors", "n_samples_fit_"))
