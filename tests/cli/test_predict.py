import io
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import knearest as kn
from knearest.files.sources import delimited
from knearest.model.file import load_model

HEADER = "island,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g,sex,year\n"


def test_the_command_and_the_library_agree_to_the_bit(knearest, diabetes):
    table = pl.read_csv("examples/diabetes.csv", infer_schema_length=None)
    model = kn.AutoKNNRegressor().fit(table.drop("progression"), table["progression"])
    result = knearest(f"predict {diabetes} examples/diabetes.csv --coverage 0.9").csv.cast(pl.Float64)
    assert result.columns == ["prediction", "lower", "upper"]
    assert (result["prediction"].to_numpy() == model.predict(table.drop("progression"))).all()
    assert (result["lower", "upper"].to_numpy() == model.predict_interval(table.drop("progression"))).all()


def test_kept_columns_probabilities_and_sets(knearest, penguins):
    result = knearest(f"predict {penguins} examples/new_penguins.csv --keep TAG --probabilities --coverage 0.99").csv
    chances = [f"probability_{species}" for species in ("Adelie", "Chinstrap", "Gentoo")]
    assert result.columns == ["tag", "prediction", *chances, "set"]
    assert result["prediction"][:3].to_list() == ["Gentoo", "Chinstrap", "Adelie"]
    assert np.allclose(result[chances].cast(pl.Float64).sum_horizontal(), 1)
    assert all(label in labels.split(" | ") for label, labels in result["prediction", "set"].rows())


def test_a_workbook_of_the_rows_with_their_predictions(knearest, penguins):
    knearest(f"predict {penguins} examples/new_penguins.csv --keep-all -o first.xlsx")
    knearest(f"predict {penguins} first.xlsx --keep-all -o second.csv")
    result = knearest(f"predict {penguins} second.csv --keep-all -o -").csv
    given = pl.read_csv("examples/new_penguins.csv")
    assert result.columns == [*given.columns, "input_prediction", "input_input_prediction", "prediction"]
    assert result["input_prediction"].equals(result["prediction"])
    assert result[given.columns].cast(given.schema).equals(given)


@pytest.mark.parametrize("labels", [("yes", "no"), ("007", "010"), ("TRUE", "False"), ("1.0", "2.50"), ("+", "-")])
def test_labels_are_spelt_as_in_the_training_file(knearest, textbook, labels):
    Path("t.csv").write_text("x,y\n" + "".join(f"{row},{labels[row > 4]}\n" for row in range(10)))
    Path("q.csv").write_text("x\n0\n9\n")
    knearest(f"fit t.csv -t y -o m.knn --k 3 {textbook}")
    assert knearest("predict m.knn q.csv").out == "prediction\n{}\n{}\n".format(*labels)


def test_one_row_with_a_blank_category_in_another_order(knearest, penguins):
    Path("q.csv").write_text(
        "Year;Sex;Body Mass g;flipper_length_mm;bill_depth_mm;bill_length_mm;island\n2009;;5050;216;14,6;47,3;BISCOE"
    )
    assert knearest(f"predict {penguins} q.csv") == ("prediction\nGentoo\n", "")


def test_warnings_name_the_row_and_the_column(knearest, penguins):
    rows = ["Dream,40,18,190,3700,male,2008", "Dreem,40,18,190,3700,male,2008", "Dream,4060,18,190,3700,male,2008"]
    Path("q.csv").write_text(HEADER + "\n".join(rows))
    result = knearest(f"predict {penguins} q.csv --warnings")
    unseen, far = result.err.splitlines()
    assert all(part in unseen for part in ("row 2 (line 3)", "island", "Dreem"))
    assert all(part in far for part in ("row 3 (line 4)", "bill_length_mm", "060"))
    assert result.csv["warnings"].is_null().to_list() == [True, False, False]


def test_a_long_file_is_streamed(knearest, penguins, monkeypatch):
    whole = knearest(f"predict {penguins} examples/penguins.csv --probabilities").out
    monkeypatch.setattr(delimited, "BLOCK", 3000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("examples/penguins.csv").read_bytes())))
    knearest(f"predict {penguins} - --probabilities -o out.parquet")
    assert pl.read_parquet("out.parquet").write_csv() == whole
    Path("bad.csv").write_text(Path("examples/penguins.csv").read_text() + "Dream,4o,18,190,3700,male,2008,Adelie\n")
    assert "row 345 (line 346), column 'bill_length_mm'" in knearest(f"predict {penguins} bad.csv", 1).err


def test_a_headerless_file_whose_target_came_first(knearest, textbook):
    Path("t.data").write_text("a,1,-999\na,2,10\na,3,10\nb,8,20\nb,9,20\n")
    Path("q.data").write_text("8.5,-999\n")
    knearest(f"fit t.data -t column_1 --missing -999 -o m.knn --k 1 {textbook}")
    assert knearest("explain m.knn q.data --json").json["query"] == {"column_2": 8.5, "column_3": None}


def test_a_model_fitted_in_python(knearest):
    table = pd.DataFrame(
        {
            "flag": [True, False] * 10,
            "size": pd.Categorical(["S", "L"] * 10, ["S", "L"], ordered=True),
            "code": pd.Categorical([7, 12] * 10),
            "day": pd.to_datetime([date(2024, 1, 1 + row) for row in range(20)]),
        }
    )
    kn.AutoKNNClassifier().fit(table, [3, 4] * 10).save("m.knn")
    Path("q.csv").write_text("flag,size,code,day\nTRUE,s,7,2024-01-05\nno,L,12,\n")
    assert knearest("predict m.knn q.csv --json") == ('[\n{"prediction":3},\n{"prediction":4}\n]\n', "")
    assert knearest("explain m.knn q.csv --json").json["votes"]["3"] > 0.9
    assert "Which columns matter" in knearest("report m.knn -o -").out


def test_one_columns_warnings_do_not_bury_anothers(knearest, penguins):
    Path("q.csv").write_text(HEADER + "Mars,40,18,190,3700,male,2008\n" * 50 + "Dream,40,18,190,3700,mael,2008\n")
    lines = knearest(f"predict {penguins} q.csv").err.splitlines()
    assert len(lines) < 15
    assert any("row 51" in line and "'mael'" in line for line in lines)
    assert any("'island'" in line and "45 more rows" in line for line in lines)


def test_a_damaged_model_is_refused(knearest, penguins):
    content = penguins.read_bytes()
    for damaged in (content[:-1], content[:-1] + bytes([content[-1] ^ 1])):
        Path("m.knn").write_bytes(damaged)
        assert "m.knn is damaged" in knearest("predict m.knn examples/new_penguins.csv", 1).err


@pytest.mark.parametrize(
    "extra",
    [{"style": 3}, {"style": {"colour": 1}}, {"style": {"marks": []}}, {"style": {"names": [1]}}, {"skipped": [9999]}],
)
def test_a_model_with_an_unsound_origin_is_refused(knearest, penguins, extra):
    model = load_model(penguins)
    model.extra |= extra
    model.save("m.knn")
    assert "m.knn is damaged" in knearest("predict m.knn examples/new_penguins.csv", 1).err
