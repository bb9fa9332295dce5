from pathlib import Path

import numpy as np
import pytest


def test_textbook_votes_and_the_users_own_rows(knearest, textbook):
    rows = ["Ann,160,60,M", "Bo,161,62,", "Cy,163,61,M", "Di,160,64,L", "Ed,158,59,M", "Flo,163,60,M", "Gus,175,75,L"]
    Path("t.csv").write_text("\n".join(["name,height,weight,size", *rows]))
    Path("q.csv").write_text("name,height,weight\nYan,180,80\nZoe,161,61\n")
    knearest(f"fit t.csv -t size -o m.knn --k 5 {textbook}")
    text = knearest("explain m.knn q.csv --row 2").out
    assert "M 4 of 5, L 1 of 5" in text
    assert ["3", "20.0%", "2", "M", "Cy"] in [line.split()[:5] for line in text.splitlines()]
    assert "Zoe" in text
    neighbors = knearest("explain m.knn q.csv --row 2 --json").json["neighbors"]
    assert [it["row"] for it in neighbors] == [1, 3, 6, 4, 5]  # Bo has no size, but still counts as a row
    assert neighbors[3]["values"] == {"name": "Di", "height": 160, "weight": 64}
    assert neighbors[3]["distance"] == pytest.approx(np.hypot(1, 3))


def test_shares_add_up_to_a_regressions_prediction(knearest, diabetes):
    found = knearest(f"explain {diabetes} examples/diabetes.csv --row 7 --json").json
    assert found["prediction"] == float(knearest(f"predict {diabetes} examples/diabetes.csv").csv["prediction"][6])
    mean = sum(it["share"] * it["target"] for it in found["neighbors"])
    assert found["prediction"] == pytest.approx(mean + found["adjustment"])
    assert "more neighbours" in knearest(f"explain {diabetes} examples/diabetes.csv --top 2").out
