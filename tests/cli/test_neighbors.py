from pathlib import Path

import pytest

TABLE = "name,distance,colour\nAnn,0,red\nBo,1,red\nCy,10,red\nDi,2,blue\nEd,9,blue\n"


def test_each_rows_neighbours_by_gower_distance(knearest):
    Path("t.csv").write_text(TABLE)
    found = knearest("neighbors t.csv --k 2 --json").json
    own = {"neighbor_name": "Bo", "neighbor_distance": "1", "neighbor_colour": "red"}
    assert found[0] == {"row": 1, "rank": 1, "neighbor": 2, "distance": pytest.approx(0.05), **own}
    assert [it["neighbor"] for it in found] == [2, 3, 1, 3, 2, 1, 5, 2, 4, 3]


def test_a_column_that_only_the_queries_have(knearest):
    found = knearest("neighbors examples/penguins.csv examples/new_penguins.csv --ignore species --keep tag --k 1").csv
    assert found["row_tag", "neighbor_species"].rows()[:2] == [("A-01", "Gentoo"), ("A-02", "Chinstrap")]


def test_queries_from_another_file(knearest):
    Path("t.csv").write_text(TABLE)
    Path("q.csv").write_text("colour,distance,name\nBLUE,8,Yan\ngreen,0,Zoe\n")
    result = knearest("neighbors t.csv q.csv --k 1 --keep name")
    assert result.csv["row_name", "neighbor_name"].rows() == [("Yan", "Ed"), ("Zoe", "Ann")]
    assert "row 2 (line 3)" in result.err
