import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sample_tables import TASKS, fit, mixed_table, outputs

from knearest.model.file import ModelFileError, load_model
from knearest.storage.container import read, write

HERE = Path(__file__).parent
QUERIES = mixed_table(12, seed=1)[0]


@pytest.mark.parametrize("settings", [{}, {"metric": "gower", "n_neighbors": "sqrt"}])
@pytest.mark.parametrize("task", TASKS)
def test_a_loaded_model_is_the_same_bit_for_bit(task, settings, tmp_path):
    table, y = mixed_table(60, task=task)
    table = table.with_columns(name=pl.format("Zoë {}", pl.int_range(60)), blank=pl.lit(None, pl.Categorical))
    if task == "classification":
        settings = {**settings, "class_weight": {"hi": 2.0, "lo": 1.0, "mid": 1.0}}
    model = fit(table, pl.Series("outcome", y), task, np.arange(60) % 4 / 3, **settings)
    model.extra = {"decimal": ","}
    model.save(tmp_path / "a.knn")
    loaded = load_model(tmp_path / "a.knn")

    np.testing.assert_equal(loaded.predict(QUERIES, True, 0.8), model.predict(QUERIES, True, 0.8))
    np.testing.assert_equal(loaded.held_out(), model.held_out())
    assert loaded.training_rows().equals(table)
    assert loaded.decisions() == model.decisions()
    for name in "settings", "columns", "target_name", "extra":
        assert getattr(loaded, name) == getattr(model, name)


@pytest.mark.parametrize(
    "labels", [np.array(["007", "7"]), np.array(["", "b"], object) + "a", [True, False], np.int8([3, 1])]
)
def test_labels_keep_their_type(labels, tmp_path):
    X = np.asfortranarray(np.arange(16.0).reshape(4, 4))[:, ::2]
    model = fit(X, np.repeat(labels, 2))
    model.save(tmp_path / "a.knn")
    np.testing.assert_array_equal(load_model(tmp_path / "a.knn").predict(X).values, np.repeat(labels, 2), strict=True)


@pytest.mark.parametrize("name", ["version-1-classifier", "version-1-regressor"])
def test_version_1_files_still_open_and_predict_the_same(name):
    """These files and their answers must never be regenerated."""
    expected = json.loads((HERE / "version-1-answers.json").read_text())
    queries = pl.DataFrame(expected["queries"])
    model = load_model(HERE / f"{name}.knn")
    np.testing.assert_allclose(outputs(model, queries), expected[name]["outputs"], rtol=1e-9)
    predictions = model.predict(queries, coverage=0.8)
    ranges = predictions.intervals if model.classes is None else predictions.sets
    np.testing.assert_allclose(ranges, expected[name]["ranges"], rtol=1e-9)


def test_unsound_contents_are_refused_even_under_a_right_checksum(tmp_path):
    contents = read(HERE / "version-1-classifier.knn")
    metadata, arrays = contents.metadata, contents.arrays

    def refused(changed_metadata, changed_arrays):
        write(tmp_path / "a.knn", "model", changed_metadata, changed_arrays)
        with pytest.raises(ModelFileError, match="damaged"):
            load_model(tmp_path / "a.knn")

    indices = (".fields", ".starts", ".axes", ".rows", "order.classes", "target.values", "column.1.values", ".ends")
    for name, array in arrays.items():
        if name.endswith(indices):
            refused(metadata, {**arrays, name: array + 10**6})
            refused(metadata, {**arrays, name: array - 10**6})
        if name.endswith(".axes") and array[0] != array[-1]:
            refused(metadata, {**arrays, name: array[::-1]})
        if name.endswith((".heights", ".knots", ".is_lookup", ".values")):
            refused(metadata, {**arrays, name: array[:-1]})
    for key in metadata:
        refused({**metadata, key: [None]} if key != "named" else {}, arrays)


def test_an_index_is_not_taken_for_a_model(tmp_path):
    write(tmp_path / "a.knn", "index", {}, {})
    with pytest.raises(ModelFileError, match="holds an index"):
        load_model(tmp_path / "a.knn")


def test_a_level_or_a_name_that_stands_twice_is_refused(tmp_path):
    metadata, arrays = read(HERE / "version-1-classifier.knn")[2:4]
    levels = {"column.4.levels.text": np.frombuffer(b"aaa", np.uint8), "column.4.levels.ends": np.arange(1, 4)}
    same_names = {**metadata, "columns": [{**column, "name": "a"} for column in metadata["columns"]]}
    for cause, *changed in ("column.4.levels", metadata, arrays | levels), ("list of column names", same_names, arrays):
        write(tmp_path / "a.knn", "model", *changed)
        with pytest.raises(ModelFileError, match=f"its {cause} is unsound"):
            load_model(tmp_path / "a.knn")


@pytest.mark.parametrize("settings", [{}, {"metric": "manhattan"}, {"n_neighbors": "sqrt"}])
@pytest.mark.parametrize(
    ("unit", "weights"), [(1e-310, None), (1e149, None), (1, np.full(40, 1e30)), (1, np.logspace(-80, 0, 40))]
)
def test_whatever_fits_can_be_saved_and_loaded(unit, weights, settings, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = fit(X * unit, X[:, 0], "regression", weights, **settings)
    model.save(tmp_path / "a.knn")
    loaded = load_model(tmp_path / "a.knn")
    np.testing.assert_array_equal(outputs(loaded, X * unit), outputs(model, X * unit))
    assert np.isfinite(loaded.suspect_labels(40).scores).all()
