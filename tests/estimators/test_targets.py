import numpy as np
import pandas as pd
import polars as pl
import pytest

from knearest import KNeighborsClassifier, KNeighborsRegressor
from knearest.estimators import targets

X = np.arange(4.0)[:, None]


@pytest.mark.parametrize(
    "y",
    [
        ["007", "7", "007", "é"],
        np.array(["yes", "no", "no", "yes"], object),
        np.array(["yes", "no", "no", "yes"], "T"),
        pd.Series(["b", "a", "c", "a"]),
        pd.Series(["b", "a", "c", "a"], dtype="category"),
        pl.Series(["b", "a", "c", "a"]),
        np.array([True, False, False, True]),
        np.array([3, 0, 3, 1], np.uint8),
        np.array([3, 0, 3, 1], np.uint64),
        np.array([-128, 127, 0, 0], np.int8),
        np.array([2**62 + 1, 2**62, 0, 0]),
        np.array([2.0, -1, 2, 0]),
        np.array(["2020", "2021", "2020", "1999"], "datetime64[Y]"),
    ],
    ids=lambda y: f"{type(y).__name__} of {np.asarray(y).dtype}",
)
def test_labels_come_back_as_given(y):
    model = KNeighborsClassifier(1).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), np.asarray(y), strict=True)
    np.testing.assert_array_equal(model.classes_, np.unique(np.asarray(y)), strict=True)


def test_outputs_may_differ_in_type():
    y = pd.DataFrame({"name": list("abab"), "grade": [3, 1, 2, 3]})
    assert KNeighborsClassifier(1).fit(X, y).predict(X).tolist() == y.to_numpy().tolist()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b", "a"], "None at row 1"),
        (pd.Series(["a", "b", None, "a"]), "nan at row 2"),
        ([0, 1, 1, np.nan], "NaN, first at row 3"),
        ([0, 1, None, 1], "None at row 2"),
        (["a", {}, "b", "a"], "Unknown label type"),
        ([0.5, 1, 1, 0], "Unknown label type: continuous"),
        ([0, 1], "inconsistent numbers of samples"),
        (None, "requires y"),
    ],
)
def test_bad_labels_name_the_cause(y, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier().fit(X, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [(list("abcd"), "use a classifier"), ([0, np.inf, 0, 0], "infinity, first at row 1"), ([0, 0, None, 0], "NaN")],
)
def test_bad_values_name_the_cause(y, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor().fit(X, y)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1], "one weight for each"),
        ([1, 1, -1, 1], "negative"),
        ([1, np.nan, 1, 1], "NaN"),
        (1e300, "huge"),
        (0, "non-zero"),
    ],
)
def test_bad_sample_weights_name_the_cause(weights, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor().fit(X, X, weights)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"A": 2}, "spell its keys"),
        ({"a": -1}, "negative"),
        ([{}, {}], "lists 2 outputs"),
        ({"a": 1e308}, "huge"),
        ([2], "give 'balanced'"),
    ],
)
def test_bad_class_weights_name_the_cause(class_weight, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(class_weight=class_weight).fit(X, list("abab"))


def test_a_class_weight_may_name_a_class_that_a_fold_lacks():
    model = KNeighborsClassifier(4, class_weight={"a": 1, "b": 3, "c": 9}).fit(X, list("abab"))
    assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize("names", [["pear", "fig", "apple", "kiwi"], [7, -2, 10**6, 0]])
def test_labels_that_first_appear_in_later_chunks_are_sorted_in(names, monkeypatch):
    monkeypatch.setattr(targets, "CHUNK_LABELS", 3)
    y = np.array(names, object).repeat(2)
    model = KNeighborsClassifier(1).fit(np.arange(8)[:, None], y)
    assert model.classes_.tolist() == sorted(names)
    assert model.predict(np.arange(8)[:, None]).tolist() == y.tolist()
