import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

from knearest.tables.fields import UNSEEN
from knearest.tables.reading import read_table
from knearest.tables.schema import Schema

TRAINING = pl.DataFrame({"Size": [1.0, 2.0, 4.0], "code": ["007", "Red", "007"], "same": [1, 1, 1]})
SCHEMA = Schema.learn(read_table(TRAINING))


def encode(cells, schema=SCHEMA):
    return schema.encode(pl.DataFrame(cells)).matrix.tolist()


def test_columns_are_matched_by_name_and_only_the_used_are_needed():
    assert encode({"other": ["x"], "code": ["Red"], " size ": [3]}) == [[3, 1]]


def test_an_array_is_matched_by_position():
    assert SCHEMA.encode([[3, "Red", 1]]).matrix.tolist() == [[3, 1]]
    with pytest.raises(ValueError, match="X has 2 features"):
        SCHEMA.encode([[3, "Red"]])


def test_a_missing_column_is_named_with_a_suggestion():
    with pytest.raises(ValueError, match=r"'Size' \(did you mean 'Sise'\?\)"):
        encode({"Sise": [1], "code": ["Red"]})


@pytest.mark.parametrize(("cell", "code"), [(" RED ", 1), (7, 0), (7.0, 0), ("Rad", UNSEEN), (8, UNSEEN)])
def test_a_category_is_found_however_the_reader_typed_it(cell, code):
    assert encode({"Size": ["1.5"], "code": [cell]}) == [[1.5, code]]


def test_levels_that_differ_only_in_case_stay_apart():
    schema = Schema.learn(read_table(pl.DataFrame({"allele": ["A", "a", "A"]})))
    assert encode({"allele": ["a", "A", "b"]}, schema) == [[1], [0], [UNSEEN]]


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Float64, pl.Date])
def test_a_blank_column_of_any_dtype_is_gaps(dtype):
    assert np.isnan(encode({name: pl.Series([None], dtype=dtype) for name in ("Size", "code")})).all()


@pytest.mark.parametrize("cells", [["1", "big"], [1.0, np.inf], [None, dt.date(2020, 1, 1)]])
def test_a_cell_that_is_no_number_is_named(cells):
    with pytest.raises(ValueError, match=r"Column 'Size' has '(big|inf|2020-01-01)' in row 1"):
        encode({"Size": cells, "code": ["Red", "Red"]})


def test_a_date_gives_the_cycles_that_it_spans():
    moments = [dt.datetime(2024, 1, 1, 6), dt.datetime(2024, 1, 14, 18)]  # a Monday and a Sunday
    schema = Schema.learn(read_table(pl.DataFrame({"when": moments})))
    assert [field.part for field in schema.fields] == ["number", "hour", "weekday"]
    assert encode({"when": moments}, schema) == [[19723.25, 6, 0], [19736.75, 18, 6]]
    assert encode({"when": ["2024-01-01T06:00"]}, schema) == [[19723.25, 6, 0]]


def test_a_table_with_no_usable_column_says_why():
    with pytest.raises(ValueError, match="'same': every row has the same value"):
        Schema.learn(read_table(TRAINING.select("same")))


def test_other_columns_are_not_even_read():
    queries = pd.DataFrame([[3, "Red", [1, 2], 1j]], columns=["Size", "code", "more", "more"])
    assert SCHEMA.encode(queries).matrix.tolist() == [[3, 1]]
    with pytest.raises(ValueError, match="more than one column named 'Size'"):
        SCHEMA.encode(queries.set_axis(["Size", "code", "Size", "more"], axis=1))


def test_a_word_for_a_gap_among_numbers_or_dates_is_a_gap():
    saved = pl.DataFrame({"size": ["1.5", "NA", "2"], "day": ["2024-01-01", "2024-02-02", "NaT"]})
    clean = pl.DataFrame({"size": [1.5, None, 2], "day": [dt.date(2024, 1, 1), dt.date(2024, 2, 2), None]})
    first, second = Schema.learn(read_table(saved)), Schema.learn(read_table(clean))
    assert (first.infos, first.fields) == (second.infos, second.fields)
    for schema in first, second:
        np.testing.assert_array_equal(schema.encode(saved).matrix, second.encode(clean).matrix)


def test_text_with_a_time_zone_is_a_date_in_utc():
    schema = Schema.learn(read_table(pl.DataFrame({"when": ["1970-01-02T00:00:00Z", "1970-01-02T14:00+02:00"]})))
    assert schema.encode(schema.table).matrix.tolist() == [[1], [1.5]]
    assert encode({"when": ["19700103"]}, schema) == [[2]]
    with pytest.raises(ValueError, match="'today' in row 0"):
        encode({"when": ["today"]}, schema)
