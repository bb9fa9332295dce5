import numpy as np
import polars as pl
import pytest

from knearest.report.leaks import leaking_columns

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=400)
INNOCENT = {"good": X + RANDOM.normal(size=400) / 3, "noise": RANDOM.random(400), "id": list(map(str, range(400)))}


def test_a_class_in_other_words_numbers_or_gaps():
    leaks = {
        "word": np.where(X > 0, "up", "down"),
        "number": X,
        "gap": pl.Series(INNOCENT["noise"]).set(pl.Series(X > 0), None),
    }
    assert leaking_columns(pl.DataFrame(INNOCENT | leaks), pl.Series(X > 0), "classification") == list(leaks)


@pytest.mark.parametrize("rows", [40, 400])
def test_a_number_in_other_units(rows):
    table = pl.DataFrame(INNOCENT | {"log": -X}).head(rows)
    assert leaking_columns(table, pl.Series(np.exp(3 * X[:rows])), "regression") == ["log"]


def test_a_rare_class_does_not_make_every_column_suspect():
    assert leaking_columns(pl.DataFrame(INNOCENT), pl.Series(np.arange(400) % 100 == 0), "classification") == []
