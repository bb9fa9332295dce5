import numpy as np
import pandas as pd
import polars as pl
import pytest

from knearest.tables.targets import infer_task, read_target


@pytest.mark.parametrize("labels", [["007", "7", "007"], ["yes", "no", "yes"], [True, False, True], [30, 10, 30]])
@pytest.mark.parametrize("make", [list, np.array, pl.Series, pd.Series, lambda cells: pd.Series(pd.Categorical(cells))])
def test_labels_come_back_as_spelt(labels, make):
    target = read_target(make(labels), "classification", 3)
    assert list(map(repr, target.spell(target.values).tolist())) == list(map(repr, labels))


@pytest.mark.parametrize(
    ("cells", "task", "message"),
    [
        (["a", None, "b"], "classification", r"missing .* in 1 of 3 rows, first in row 1"),
        (["a", np.nan, "b"], "classification", "missing"),
        (pl.Series("price", [1.0, 2.0, None]), "regression", r"'price' is missing .* row 2"),
        ([1.0, np.inf, 2.0], "regression", "infinity"),
        ([1.0, 2.5, 2.0], "classification", r"continuous \(2.5"),
        (["1", "two", "3"], "regression", "must hold numbers"),
        (np.ma.masked_equal([1, 2, -1], -1), "regression", "missing"),
        ([2**70, 2**70 + 1, 0], "classification", "give them as text"),
        ([1, 2], "regression", "each of the 3 rows"),
    ],
)
def test_a_bad_target_names_the_cause(cells, task, message):
    with pytest.raises(ValueError, match=message):
        read_target(cells, task, 3)


def test_labels_of_64_bits_stay_apart():
    labels = np.array([2**63 + 1, 2**63, 5], np.uint64)
    target = read_target(labels, "classification", 3)
    np.testing.assert_array_equal(target.spell(target.values), labels, strict=True)


def test_task():
    assert {infer_task(y) for y in (["a"], [0.0, 1.0], np.arange(2600) % 26)} == {"classification"}
    assert {infer_task(y) for y in ([0.5, 1.0], np.arange(100), np.array([0.5, 1], object))} == {"regression"}
