import multiprocessing
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sample_tables import TASKS, TEXTBOOK, fit, mixed_table, outputs

import knearest

QUERIES = mixed_table(60, seed=1)[0]
EVERY_WAY = pytest.mark.parametrize("settings", [{}, {"metric": "gower"}], ids=["learned", "gower"])


@EVERY_WAY
@pytest.mark.parametrize("task", TASKS)
def test_row_order_threads_batches_and_library_change_no_bit(task, settings):
    table, y = mixed_table(120, task=task)
    rows = np.random.default_rng(0).integers(0, 120, 150)  # with repeats
    expected = outputs(fit(table[np.sort(rows)], y[np.sort(rows)], task, n_jobs=1, **settings), QUERIES)
    frame = pd.DataFrame(table[rows].to_dict(as_series=False))
    frame["grade"] = pd.Categorical(frame["grade"], ["low", "mid", "high"], ordered=True)
    model = fit(frame, y[rows], task, n_jobs=3, **settings)
    assert np.array_equal(outputs(model, QUERIES), expected)
    assert np.array_equal(outputs(model, QUERIES[7:8].select(QUERIES.columns[::-1])), expected[7:8])


@pytest.mark.parametrize("settings", [{}, {**TEXTBOOK, "n_neighbors": 2}])
def test_renaming_the_classes_changes_no_prediction(settings):
    X, y = np.random.default_rng(0).integers(0, 4, (160, 3)), np.arange(120) % 3  # equal classes, and many ties
    names = np.array(["c", "a", "b"])
    first, second = fit(X[:120], y, **settings), fit(X[:120], names[y], **settings)
    assert np.array_equal(names[first.predict(X).values], second.predict(X).values)
    assert np.array_equal(outputs(first, X), outputs(second, X)[:, [2, 0, 1]])


@EVERY_WAY
@pytest.mark.parametrize("task", TASKS)
def test_a_weight_is_a_count(task, settings):
    table, y = mixed_table(80, task=task)
    counts = np.random.default_rng(0).integers(0, 4, 80)
    rows = np.arange(80).repeat(counts)
    expected = outputs(fit(table[rows], y[rows], task, **settings), QUERIES)
    np.testing.assert_allclose(outputs(fit(table, y, task, counts, **settings), QUERIES), expected, atol=1e-9)


def test_editing_what_was_given_changes_neither_the_model_nor_its_file(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    queries, y, weights, class_weight = X.copy(), np.arange(40) % 2, np.ones(40), {0: 1.0, 1: 2.0}
    model = fit(X, y, sample_weight=weights, class_weight=class_weight)
    expected = outputs(model, queries)
    X[:], y[:], weights[::2], class_weight[0] = 0, 0, 9, 50.0
    model.save(tmp_path / "a.knn")
    for each in model, knearest.load(tmp_path / "a.knn").model_:
        assert np.array_equal(outputs(each, queries), expected)


def test_predicting_makes_no_table_of_all_queries_by_classes(monkeypatch):
    monkeypatch.setattr("knearest.model.ensemble.CHUNK_VALUES", 2**15)
    X = np.arange(1000.0)[:, None]
    model, queries = fit(X, np.arange(1000), n_neighbors=1, **TEXTBOOK), np.tile(X, (4, 1))
    model.predict(X)  # compiles
    tracemalloc.start()
    values = model.predict(queries).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(values, queries[:, 0])
    assert peak < len(queries) * 1000


def test_balanced_classes_find_the_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(2500) < 0.06
    X = rng.normal(size=(2500, 2)) + y[:, None]
    recalls = [
        fit(X[:900], y[:900], class_weight=w).predict(X[900:][y[900:]]).values.mean() for w in (None, "balanced")
    ]
    assert recalls[0] < 0.35
    assert recalls[1] > 0.55


def test_a_tied_vote_goes_to_the_nearer_class_and_the_probabilities_agree():
    for labels in ["a", "b"], ["b", "a"]:
        model = fit([[0.1], [5.0]], labels, n_neighbors=2, **TEXTBOOK)
        predictions = model.predict([[0.0]], probabilities=True)
        assert predictions.values[0] == labels[0] == model.classes[predictions.probabilities.argmax()]


def test_neighbours_that_all_agree_give_no_certainty():
    X, y = np.r_[0:50, 100:150][:, None], np.arange(100) // 50
    for settings in {}, {**TEXTBOOK, "n_neighbors": 5}:
        probabilities = outputs(fit(X, y, **settings), X)
        assert 0.9 < probabilities.max() < 0.999
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_new_files_get_a_prediction_and_a_warning_that_names_the_cell():
    model = fit(*mixed_table(200))
    queries = QUERIES[:4].with_columns(
        size=pl.Series([40, 4060, 40, None]), colour=pl.Series(["red", "red", "gren", None])
    )
    predictions = model.predict(queries)
    assert set(predictions.values) <= set(model.classes)
    assert [warning[:4] for warning in predictions.warnings] == [
        (1, "size", "far", "4060"),
        (2, "colour", "unseen", "gren"),
    ]
    assert predictions.far.tolist() == [False, True, False, False]
    assert model.predict(queries[3:].with_columns(colour=None)).values == predictions.values[3]
    assert model.predict(queries[:0], probabilities=True).probabilities.shape == (0, 3)


def test_a_row_is_far_even_if_each_of_its_values_is_usual():
    x = np.random.default_rng(0).uniform(size=300)
    model = fit(np.c_[x, x], x, "regression", metric="euclidean")
    assert model.predict([[0.5, 0.5], [0.05, 0.95]]).far.tolist() == [False, True]


def test_few_ordinary_rows_are_called_far():
    assert fit(*mixed_table(300)).predict(mixed_table(1000, seed=1)[0]).far.mean() < 0.02


@pytest.mark.parametrize("task", TASKS)
def test_a_wild_value_gives_a_finite_prediction(task):
    model = fit(*mixed_table(100, task=task), task)
    assert np.abs(outputs(model, QUERIES.with_columns(size=1e140))).max() < 10


def test_names_and_ids_are_left_out_and_change_nothing():
    table, y = mixed_table(100)
    model = fit(table.with_columns(id=pl.int_range(100), name=pl.format("Person {}", pl.int_range(100)), blank=None), y)
    assert [d.subject for d in model.decisions() if d.choice == "left out"] == [
        "column id",
        "column name",
        "column blank",
    ]
    assert np.array_equal(outputs(model, QUERIES), outputs(fit(table, y), QUERIES))


@EVERY_WAY
@pytest.mark.parametrize("n_rows", [2, 3, 5, 9])
def test_tiny_tables_give_sound_results(n_rows, settings, tmp_path):
    table, values = mixed_table(n_rows, task="regression")
    regressor, classifier = fit(table, values, "regression", **settings), fit(table, np.arange(n_rows) == 0, **settings)
    assert np.abs(outputs(regressor, QUERIES)).max() < 10
    np.testing.assert_allclose(outputs(classifier, QUERIES).sum(axis=1), 1)
    for model in regressor, classifier:
        assert len(model.held_out().rows) == n_rows
        assert model.explain(QUERIES[:1])[0].shares.sum() == pytest.approx(1)
        model.save(tmp_path / "tiny.knn")


def test_one_class_is_an_error_but_a_constant_target_is_predicted():
    table = mixed_table(30)[0]
    with pytest.raises(ValueError, match="only one class, 'a'"):
        fit(table, ["a"] * 30)
    predictions = fit(table, [7.0] * 30, "regression").predict(QUERIES, coverage=0.9)
    np.testing.assert_allclose(np.c_[predictions.values, predictions.intervals], 7)


def test_a_class_of_one_row_can_be_predicted():
    table, y = mixed_table(100)
    y[0] = "one"
    model = fit(table, y)
    assert outputs(model, table[:1])[0, list(model.classes).index("one")] > 0.05
    assert model.predict(QUERIES, coverage=0.9).sets.shape == (60, 4)


@pytest.mark.parametrize("task", TASKS)
def test_corrupted_targets_are_the_suspects(task):
    table, y = mixed_table(400, task=task, noise=0.05)
    corrupted = np.flatnonzero(y != "mid" if task == "classification" else y < 9)[:80:8]
    truths = y[corrupted]
    y[corrupted] = truths + 5 if task == "regression" else np.where(truths == "lo", "hi", "lo")
    model = fit(table, y, task)
    suspects = model.suspect_labels()
    assert set(corrupted) <= set(suspects.rows[:14])
    assert len(suspects.rows) < 50
    assert np.array_equal(suspects.given, y[suspects.rows])
    assert (np.diff(suspects.scores) <= 0).all()
    assert len(model.suspect_labels(100).rows) == 100


@EVERY_WAY
def test_memory_does_not_grow_with_levels_times_rows(settings):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=6000), "shop": [f"s{i % 3000}" for i in range(6000)]})
    fit(table[::20], table["x"][::20] > 0, **settings)  # compiles
    tracemalloc.start()
    model = fit(table, table["x"] > 0, **settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.columns[1].kind == "category"
    assert peak < 6000 * 3000 * 4


def test_hundreds_of_classes():
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(200, 6)), np.arange(600) % 200
    assert (
        np.mean(fit(centres[y] + 0.05 * rng.normal(size=(600, 6)), y).predict(centres).values == np.arange(200)) > 0.98
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_a_forked_child_can_predict():
    X, y = mixed_table(1200)
    X = X.with_columns(pl.col("noise").cast(pl.Int64))  # Polars hangs in a child if it is asked to fill the nulls
    model = fit(X[:100], y[:100], n_jobs=2)
    expected = outputs(model, X)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(int((outputs(model, X) != expected).any() or len(model.explain(X[:2])) != 2))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_loading_and_predicting_import_neither_scikit_learn_nor_the_optimizer():
    path = Path(__file__).with_name("version-1-classifier.knn")
    code = (
        f"import sys; sys.path.insert(0, {str(Path(knearest.__file__).parents[1])!r})\n"
        "from knearest.model.file import load_model\n"
        f"model = load_model({str(path)!r}); model.predict(model.training_rows(), coverage=0.8)\n"
        "print({'sklearn', 'pandas', 'scipy.optimize'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
