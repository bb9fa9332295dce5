from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.neighbors import KNeighborsRegressor


def test_the_readmes_command(knearest):
    result = knearest("evaluate examples/penguins.csv --target species")
    assert all(word in result.out for word in ("classification", "344 unseen rows", "Baseline", "precision", "Gentoo"))
    scores = knearest("evaluate examples/penguins.csv --target species --json").json
    assert scores["accuracy_interval"][0] > 0.94
    assert f"{scores['accuracy']:.1%}" in result.out
    assert scores["baseline_accuracy"] == pytest.approx(152 / 344)
    assert np.sum(scores["confusion"], axis=1).tolist() == [152, 68, 124]
    assert scores["warnings"] == []


def test_tuning_cannot_find_signal_in_noise(knearest):
    random = np.random.default_rng(0)
    pl.DataFrame(random.normal(size=(120, 30))).with_columns(y=random.choice(["a", "b"], 120)).write_csv("noise.csv")
    low, high = knearest("evaluate noise.csv -t y --json").json["accuracy_interval"]
    assert low < 0.5 < high


def test_a_test_file_is_scored_as_scikit_learn_would(knearest, textbook):
    table = pl.read_csv("examples/diabetes.csv", infer_schema_length=None)
    train, test = table[:300], table[300:]
    train.write_csv("train.csv")
    test.select(reversed(test.columns)).write_csv("test.csv", separator=";", decimal_comma=True)
    scores = knearest(f"evaluate train.csv -t progression --test test.csv --k 7 {textbook} --json").json
    peer = KNeighborsRegressor(7).fit(train[:, :-1].to_numpy(), train["progression"])
    assert (scores["task"], scores["rows"]) == ("regression", 142)
    assert scores["r2"] == pytest.approx(peer.score(test[:, :-1].to_numpy(), test["progression"]))
    assert scores["baseline_mse"] == pytest.approx(((test["progression"] - train["progression"].mean()) ** 2).mean())


def test_a_test_files_labels_are_matched_to_the_training_files(knearest, textbook):
    Path("train.csv").write_text("x,y\n1,007\n2,007\n8,010\n9,010\n")
    Path("test.csv").write_text("x,y\n1,7\n9,10\n5,\n9,11\n")
    result = knearest(f"evaluate train.csv -t y --test test.csv --k 1 {textbook} --json")
    assert result.json["classes"] == ["007", "010", "11"]
    assert result.json["confusion"] == [[1, 0, 0], [0, 1, 0], [0, 1, 0]]
    assert "label '11'" in result.err
    assert "1 row with no 'y'" in result.err


def test_a_footers_line_does_not_cut_the_test_file(knearest, textbook):
    Path("train.csv").write_text("x,y\n1,a\n2,a\n8,b\n9,b\n5,another table\n")
    Path("test.csv").write_text("x,y\n" + "1,a\n9,b\n" * 5)
    scores = knearest(f"evaluate train.csv -t y --test test.csv --footer 6 --k 1 {textbook} --json").json
    assert scores["confusion"] == [[5, 0], [0, 5]]


def test_groups_stop_a_patient_from_predicting_themselves(knearest, textbook):
    random, patient = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    x = random.normal(size=(60, 4))[patient] + random.normal(size=(300, 4)) / 100
    pl.DataFrame(x).with_columns(patient=patient, y=random.choice(["a", "b"], 60)[patient]).write_csv("visits.csv")
    command = f"evaluate visits.csv -t y --k 1 {textbook} --json"
    assert knearest(f"{command} --ignore patient").json["accuracy"] > 0.97
    low, high = knearest(f"{command} --group patient").json["accuracy_interval"]
    assert low < 0.5 < high
    assert high - low > 0.2


def test_a_column_that_gives_the_target_away(knearest):
    iris = pl.read_csv("examples/iris.csv")
    iris.with_columns(pot=pl.col("species").str.len_chars()).write_csv("leak.csv")
    result = knearest("evaluate leak.csv -t species --k sqrt --scale standard --json")
    assert "--ignore pot" in result.err
    assert len(result.json["warnings"]) == 1
    assert result.json["k"] == [11] * 5


def test_more_classes_than_a_matrix_can_show(knearest, textbook):
    pl.DataFrame({"x": np.arange(200), "y": [f"c{row // 5}" for row in range(200)]}).write_csv("many.csv")
    assert "most often taken for" in knearest(f"evaluate many.csv -t y --k 1 {textbook}").out


def test_a_class_of_one_row_is_a_mistake_not_a_failure(knearest, textbook):
    pl.DataFrame({"x": np.arange(20) / 2, "y": ["rare"] + ["usual"] * 19}).write_csv("t.csv")
    assert knearest(f"evaluate t.csv -t y --k 3 {textbook} --json").json["confusion"] == [[0, 1], [0, 19]]
