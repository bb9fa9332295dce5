import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import knearest as kn

X = np.array([[0, 5], [1, 4], [2, 3], [7, 1]])
Y = [0, 0, 1, 1]
COLUMNS = {"a": X[:, 0], "b": X[:, 1]}


@pytest.mark.parametrize(
    "rows",
    [
        X.tolist(),
        tuple(map(tuple, X)),
        np.asfortranarray(X, np.float32),
        X.astype(">f8"),
        X.astype(np.float16),
        X.astype(object),
        np.repeat(X, 2, axis=1)[:, ::2],
        pd.DataFrame(COLUMNS),
        pd.DataFrame(X),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype(pd.SparseDtype(float, 0)),
        pl.DataFrame(COLUMNS),
        sparse.coo_array(X),
    ],
    ids=lambda rows: type(rows).__name__,
)
@pytest.mark.filterwarnings("error")
def test_every_container_gives_the_same_distances(rows):
    distances, _ = kn.NearestNeighbors(n_neighbors=2, p=1).fit(rows).kneighbors(rows)
    assert distances.tolist() == [[0, 2], [0, 2], [0, 2], [0, 7]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_column_names_are_kept_and_compared(frame):
    model = kn.KNeighborsClassifier(1).fit(frame(COLUMNS), Y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(COLUMNS)[["b", "a"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize("method", ["predict", "predict_proba", "kneighbors"])
@pytest.mark.parametrize(
    ("queries", "k", "message"),
    [
        ([[0, np.nan]], 1, "Input X contains NaN.*nan_euclidean"),
        ([[0, np.inf]], 1, "Input X contains infinity"),
        (np.empty((0, 2)), 1, r"0 sample\(s\)"),
        ([[1, 2, 3]], 1, "X has 3 features, but KNeighborsClassifier is expecting 2"),
        ([1, 2], 1, "Reshape your data"),
        ([["a", "b"]], 1, "numeric"),
        ([[1, 2]], 0, "ask for at least one"),
        ([[1, 2]], 5, "n_neighbors = 5, n_samples_fit = 4.*Lower n_neighbors"),
        (None, 4, "n_neighbors < n_samples_fit"),
    ],
)
def test_bad_queries_name_the_cause(method, queries, k, message):
    model = kn.KNeighborsClassifier().fit(X, Y).set_params(n_neighbors=k)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(queries)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({}, X * [1, np.nan], "Input X contains NaN"),
        ({}, np.empty((0, 2)), r"0 sample\(s\)"),
        ({"n_neighbors": 0}, X, "'n_neighbors' parameter"),
        ({"metric": "euclidian"}, X, "euclidian.*euclidean"),
        ({"weights": "near"}, X, "'weights' parameter"),
        ({"tie_break": "random"}, X, "'tie_break' parameter"),
    ],
)
def test_a_bad_fit_names_the_cause(options, rows, message):
    with pytest.raises(ValueError, match=message):
        kn.KNeighborsClassifier(**options).fit(rows, Y)


def test_a_failed_refit_leaves_no_half_fitted_model():
    model = kn.KNeighborsClassifier(1).fit(X, Y)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(np.ones((3, 5)), Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_setting_that_passed_does_not_vouch_for_its_equal_of_another_type():
    kn.KNeighborsClassifier(1).fit(X, Y)
    for _ in range(2):
        with pytest.raises(ValueError, match="'n_neighbors' parameter"):
            kn.KNeighborsClassifier(1.0).fit(X, Y)


@pytest.mark.parametrize(
    ("names", "message"), [(["a", 0], "all input features have string names"), (["a", "a"], "unique column names")]
)
def test_mixed_or_repeated_column_names_are_refused(names, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kn.NearestNeighbors().fit(pd.DataFrame(X, columns=names))


def test_a_small_sparse_frame_of_distances_is_a_graph():
    graph = pd.DataFrame([[0, 2.0, 0], [2.0, 0, 3.0], [0, 3.0, 0]]).astype(pd.SparseDtype(float, 0))
    assert kn.NearestNeighbors(metric="precomputed").fit(graph).kneighbors(None, 1)[0].tolist() == [[2], [2], [3]]
