import numpy as np
import pandas as pd
import pytest
import voting_oracle as oracle
from sklearn import impute

from knearest import KNNImputer


def with_gaps(X, rates, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < rates, np.nan, X)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("marker", [np.nan, -9.0])
def test_without_ties_the_values_are_scikit_learns(weights, marker):
    rates = [0, 0.1, 0.1, 0.5, 0.9, 0.985, 1]
    table = np.nan_to_num(with_gaps(np.random.default_rng(1).normal(size=(300, 7)), rates), nan=marker)
    options = {"weights": weights, "missing_values": marker, "add_indicator": True}
    ours, theirs = (each(**options).fit(table[:250]) for each in (KNNImputer, impute.KNNImputer))
    np.testing.assert_allclose(ours.transform(table), theirs.transform(table), atol=1e-8)
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("seed", range(8))
def test_ties_are_shared_and_row_order_changes_nothing(seed):
    X, _, _, _, _, k = oracle.tied_problem(seed)
    X = with_gaps(np.hstack([X, X[::-1, :1]]), 0.25, seed)
    expected = X.copy()
    for row, column in np.argwhere(np.isnan(X)):
        squares, present = (X - X[row]) ** 2, ~np.isnan(X[:, column])
        shared = (~np.isnan(squares)).sum(axis=1)
        distances = np.where(shared, np.nansum(squares, axis=1) / np.maximum(shared, 1), np.inf)
        votes = oracle.counted_masses(distances, present * 1.0, k)
        expected[row, column] = np.average(X[present, column], weights=votes[present] if votes.any() else None)
    found = KNNImputer(n_neighbors=k).fit_transform(X)
    np.testing.assert_allclose(found, expected)
    np.testing.assert_array_equal(KNNImputer(n_neighbors=k).fit_transform(X[::-1])[::-1], found)


def test_a_function_as_metric_sees_the_users_marker():
    def largest_difference(a, b, missing_values):
        shared = (a != missing_values) & (b != missing_values)
        return np.abs(a - b)[shared].max() if shared.any() else np.nan

    X = [[0, 0, -1], [3, 3, 10], [0, 4, 20], [-1, -1, 30]]
    imputer = KNNImputer(n_neighbors=1, metric=largest_difference, missing_values=-1)
    assert imputer.fit_transform(X)[0, 2] == 10


def test_frames_keep_their_names_and_the_input_is_untouched():
    frame = pd.DataFrame({"a": [1, 2, 9], "empty": np.nan, "b": pd.array([10, None, 90], "Int64")})
    original = frame.copy()
    imputer = KNNImputer(n_neighbors=1, keep_empty_features=True, add_indicator=True, missing_values=pd.NA)
    filled = imputer.set_output(transform="pandas").fit_transform(frame)
    assert filled.columns.tolist() == ["a", "empty", "b", "missingindicator_empty", "missingindicator_b"]
    assert filled.iloc[1].tolist() == [2, 0, 10, 1, 1]
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize("copy", [True, False])
def test_editing_the_rows_after_fit_changes_no_answer(copy):
    X = np.array([[0.0, 1], [5, 6]])
    imputer = KNNImputer(n_neighbors=1, copy=copy).fit(X)
    X[:] = 9
    assert imputer.transform([[1, np.nan]]).tolist() == [[1, 1]]


def test_an_array_is_filled_in_place_only_without_copy():
    X = np.array([[0.0, 1], [5, 6], [1, np.nan]])
    assert KNNImputer(n_neighbors=1).fit_transform(X)[2, 1] == 1
    assert np.isnan(X[2, 1])
    KNNImputer(n_neighbors=1, copy=False).fit_transform(X)
    assert X[2, 1] == 1


@pytest.mark.parametrize(("marker", "value"), [(np.nan, np.inf), (-1, np.inf), (-1, np.nan)])
def test_a_bad_value_is_refused_even_in_a_row_without_gaps(marker, value):
    imputer = KNNImputer(missing_values=marker).fit(np.eye(2))
    with pytest.raises(ValueError, match="Input X contains"):
        imputer.transform(np.array([[0.0, value]]))


def test_huge_and_tiny_columns_keep_their_means():
    X = np.array([[0, 1.5e308, 1e-300], [1, 1.7e308, 3e-300], [0, np.nan, np.nan]])
    np.testing.assert_allclose(KNNImputer(n_neighbors=2).fit_transform(X)[2], [0, 1.6e308, 2e-300])


@pytest.mark.parametrize("others", [[], [[1, np.nan]]], ids=["alone", "among others"])
def test_a_blank_row_gets_the_column_means(others):
    imputer = KNNImputer(n_neighbors=1).fit([[0, 1], [6, 5]])
    assert imputer.transform([[np.nan, np.nan], *others]).tolist() == [[3, 3], [1, 1]][: 1 + len(others)]
