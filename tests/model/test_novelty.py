import polars as pl
import pytest

from knearest import SimilarRows


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(["007", "Red"])])
def test_unseen_categories_are_reported_by_row_and_column(dtype):
    known = SimilarRows(pl.DataFrame({"size": [1, 2, 4], "code": pl.Series(["007", "Red", "007"], dtype=dtype)}))
    (warning,) = known.warnings(pl.DataFrame({"size": [1, 1, 1], "code": ["Red", None, "Redd"]}))
    assert warning[:4] == (2, "code", "unseen", "Redd")
    assert "did you mean 'Red'" in warning.message


def test_a_new_value_is_no_news_where_most_occur_once():
    known = SimilarRows(pl.DataFrame({"ticket": [f"T{i % 300}" for i in range(400)]}))
    assert known.warnings(pl.DataFrame({"ticket": ["new"]})) == []


def test_a_number_among_booleans_is_far():
    known = SimilarRows(pl.DataFrame({"member": [True, False]}))
    assert [warning[:4] for warning in known.warnings(pl.DataFrame({"member": [1, 7]}))] == [(1, "member", "far", "7")]


def test_kilograms_among_grams_are_far_but_a_small_count_is_not():
    known = SimilarRows(pl.DataFrame({"mass": [2700, 6300], "visits": [1, 40]}))
    queries = pl.DataFrame({"mass": [2000, 5.05], "visits": [0, 0]}, strict=False)
    assert [warning[:4] for warning in known.warnings(queries)] == [(1, "mass", "far", "5.05")]
