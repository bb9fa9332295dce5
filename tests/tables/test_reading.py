import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

from knearest.tables.reading import read_table

CELLS = {
    "float": [1.5, None, -2.0],
    "integer": [2**60 + 1, None, 3],
    "boolean": [True, None, False],
    "date": [dt.date(2020, 2, 29), None, dt.date(1900, 1, 1)],
    "datetime": [dt.datetime(2020, 1, 1, 12, 30), None, dt.datetime(1969, 12, 31, 23, 59, 59)],
    "duration": [dt.timedelta(hours=1), None, dt.timedelta(days=-2)],
    "time": [dt.time(1, 2, 3), None, dt.time(23, 0)],
    "string": ["007", None, "é"],
}


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, lambda cells: pd.DataFrame(cells, dtype=object)])
def test_every_dtype_comes_back_as_given(make):
    table = read_table(make(CELLS))
    assert [column.dtype for column in table.columns] == list(CELLS)
    assert table.to_polars().to_dict(as_series=False) == CELLS


def test_pandas_extension_dtypes():
    frame = pd.DataFrame({name: CELLS[name] for name in ("float", "datetime", "duration", "string")}).convert_dtypes()
    frame["integer"], frame["boolean"] = pd.array(CELLS["integer"], "Int64"), pd.array(CELLS["boolean"], "boolean")
    frame["datetime"] = frame["datetime"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    assert read_table(frame).to_polars().to_dict(as_series=False) == {name: CELLS[name] for name in frame}


def test_ordered_categories_keep_their_order_and_others_lose_unused_levels():
    levels, cells = ["low", "mid", "high"], ["high", None, "low"]
    from_pandas = pd.DataFrame({"a": pd.Categorical(cells, levels, ordered=True), "b": pd.Categorical(cells, levels)})
    from_polars = pl.DataFrame({"a": cells, "b": cells}, {"a": pl.Enum(levels), "b": pl.Categorical})
    for frame in from_pandas, from_polars:
        ordered, plain = read_table(frame).columns
        assert (ordered.dtype, ordered.levels) == ("ordered", ("low", "mid", "high"))
        assert (plain.dtype, plain.levels) == ("category", ("high", "low"))
        assert read_table(frame).to_polars().rows() == [(cell, cell) for cell in cells]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["low", "mid", "high"])])
def test_a_long_column_of_words_reads_as_a_short_one(dtype):
    frame = pl.DataFrame({"a": ["high", None, "low"] * 4000}, {"a": dtype})
    assert read_table(frame).columns[0].levels == read_table(frame[:3]).columns[0].levels
    assert read_table(frame).to_polars().equals(frame)


def test_lists_keep_each_column_its_own_type():
    number, word = read_table([[1, "a"], [Decimal("2.5"), " "], [np.nan, 3]]).columns
    assert (number.name, number.dtype, number.missing.tolist()) == ("x0", "float", [False, False, True])
    assert (word.levels, word.missing.tolist()) == (("3", "a"), [False, True, False])


def test_the_table_is_copied():
    array = np.array([[1.0], [np.nan]])
    column = read_table(array).columns[0]
    assert np.isnan(array[1, 0])
    array[0] = 9
    assert column.values[0] == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([1, 2], "Reshape"),
        (np.empty((3, 0)), "0 feature"),
        (np.ones((2, 2), complex), "Complex"),
        (csr_array(np.eye(2)), "sparse"),
        (pl.DataFrame({"tags": [[1], [2, 3]]}), "'tags' holds lists"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column named 'a'"),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_table(table)


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_a_long_pandas_column_of_words_reads_as_a_short_one(dtype):
    frame = pd.DataFrame({"a": ["low", None, "high", " "] * 1000}, dtype=dtype)
    for rows in frame, frame[:4]:
        assert read_table(rows).columns[0].levels == ("high", "low")
        assert read_table(rows).to_polars()["a"][:4].to_list() == ["low", None, "high", None]


def test_a_masked_cell_is_a_gap():
    assert read_table(np.ma.masked_equal([[1], [-999]], -999)).to_polars().rows() == [(1,), (None,)]


def test_text_that_is_not_unicode_can_be_shown():
    assert read_table([["caf\udce9"]]).to_polars().item() == "caf\\udce9"
