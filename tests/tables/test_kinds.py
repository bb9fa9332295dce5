import numpy as np
import polars as pl
import pytest
from sample_tables import mixed_table

from knearest.tables.kinds import describe

RNG = np.random.default_rng(0)


def test_the_kinds_that_are_used():
    infos = describe(mixed_table(50)[0])
    assert [info.kind for info in infos] == ["number", "category", "number", "boolean", "ordered", "date"]
    assert all(info.used for info in infos)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("a", [3] * 40, "constant"),
        ("a", [None] * 40, "empty"),
        ("a", ["x", None] * 20, "category"),  # whether it is present may matter
        ("name", [f"Person {i}" for i in range(40)], "id"),
        ("note", [f"it was quite good {i % 30}" for i in range(40)], "text"),
        ("answer", ["I do not agree at all", "I agree with all of it"] * 20, "category"),
        ("PassengerId", RNG.permutation(900)[:40], "id"),
        ("customer_id", RNG.permutation(900)[:40], "id"),
        ("store_id", np.arange(40) % 4, "number"),
        ("paid", RNG.permutation(900)[:40], "number"),
        ("n", RNG.permutation(40) + 1, "id"),
        ("year", np.arange(1980, 2020), "number"),
        ("a", [f"{i / 4}" for i in range(40)], "number"),
        ("a", ["NA", "EU"] * 20, "category"),
        ("a", ["NA", "?"] * 20, "category"),
        ("a", ["007", "010"] * 20, "category"),
        ("a", [f"2020-01-{i % 28 + 1:02}" for i in range(40)], "date"),
        ("a", ["2020-13-01", "2020-14-01"] * 20, "category"),
    ],
)
def test_kind(name, cells, kind):
    info = describe(mixed_table(40)[0].with_columns(pl.Series(name, cells)))[-1]
    assert info.kind == kind
    assert bool(info.reason) != info.used


def test_a_count_is_kept_where_it_may_be_the_only_measurement():
    assert describe(pl.DataFrame({"day": range(50)}))[0].kind == "number"
    assert describe(np.tile(np.arange(50)[:, None], 5))[0].kind == "number"
