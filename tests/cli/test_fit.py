import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import knearest as kn


def test_fit_says_what_it_decided(knearest):
    pl.read_csv("examples/iris.csv").with_columns(name=pl.format("plant {}", pl.int_range(150))).write_csv("named.csv")
    result = knearest("fit named.csv --target Species --k half-sqrt --ignore sepal_width,sepal_length -o m.knn")
    assert re.search("name +left out", result.out)
    assert all(word in result.out for word in ("classification", "3 labels", "petal_width", "accuracy", "baseline"))
    assert "sepal" not in result.out
    assert kn.load("m.knn").n_neighbors_ == 7


@pytest.mark.parametrize(
    ("values", "option", "task"),
    [
        (["yes", "no"], "", "classification"),
        ([1, 2, 3], "", "classification"),
        ([1, 2, 3], "--task regression", "regression"),
        ([0.5, 1.5, 2.5], "", "regression"),
        (range(20), "", "regression"),
        (range(20), "--task classification", "classification"),
    ],
)
def test_the_task_is_inferred_unless_given(knearest, textbook, values, option, task):
    pl.DataFrame({"x": np.arange(40) / 2, "y": np.resize(list(values), 40)}).write_csv("t.csv")
    assert knearest(f"fit t.csv -t y -o m.knn --k 3 {textbook} {option} --json").json["task"] == task


def test_a_target_of_names_is_refused(knearest):
    Path("t.csv").write_text("x,y\n" + "".join(f"{row},name {row}\n" for row in range(40)))
    assert "40 different labels" in knearest("fit t.csv -t y -o m.knn", 1).err


def test_a_wide_table_with_dates(knearest, textbook):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(40, 24)))
    table.with_columns(day=pl.int_range(40).cast(pl.Date)).write_csv("t.csv")
    result = knearest(f"fit t.csv -t column_0 -o m.knn --k 3 {textbook}")
    assert "and 4 more columns" in result.out
    assert "early and late values of 'day'" in result.err


def test_five_rows_are_enough(knearest):
    Path("t.csv").write_text("x,y\n1,a\n2,a\n3,a\n8,b\n9,b\n")
    assert knearest("fit t.csv -t y -o m.knn --json").json["rows"] == 5
    assert knearest("evaluate t.csv -t y --json").json["rows"] == 5
    assert knearest("predict m.knn t.csv").csv["prediction"][0] == "a"
    assert "5 rows" in knearest("report m.knn -o -").out
