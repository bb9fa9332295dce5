import pickle

import numpy as np
import polars as pl
import pytest
from sample_tables import mixed_table
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import knearest as kn


@pytest.mark.filterwarnings("ignore::knearest.tables.fields.TableWarning")
@parametrize_with_checks([kn.AutoKNNClassifier(), kn.AutoKNNRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_decisions_are_attributes_and_what_is_left_out_is_told():
    table, y = mixed_table(80)
    with pytest.warns(kn.TableWarning, match=r"left out: 'id' \(its name"):
        model = kn.AutoKNNClassifier().fit(table.with_row_index("id"), y)
    assert model.feature_names_in_.tolist() == list(model.column_kinds_) == ["id", *table.columns]
    assert model.feature_importances_.tolist() == [0, *model.column_weights_.values()]
    assert (model.n_neighbors_, model.weights_) == (model.scores_by_k_.best_k, model.scores_by_k_.best_weights)
    assert model.metric_ == model.scale_ == "learned"

    odd = table[:2].with_columns(size=pl.Series([4060, 40]), colour=pl.Series(["red", "gren"]))
    with pytest.warns(kn.TableWarning, match=r"Row 0: 4060 in column 'size'.*\nRow 1: 'gren' in column 'colour'"):
        model.predict(odd)
    assert model.is_far(odd).tolist() == [True, False]


def test_pipelines_and_searches_take_raw_tables():
    table, y = mixed_table(90, task="regression")
    grid = {"autoknnregressor__n_neighbors": [1, 5]}
    search = GridSearchCV(make_pipeline(kn.AutoKNNRegressor(metric="gower")), grid, cv=2).fit(table, y)
    assert search.best_estimator_[-1].n_neighbors_ == 5


@pytest.mark.parametrize("estimator", [kn.AutoKNNClassifier(class_weight="balanced"), kn.AutoKNNRegressor(7)])
def test_save_load_and_pickle(estimator, tmp_path):
    table, y = mixed_table(50, task=estimator._task)
    model = clone(estimator).fit(table, y)
    model.save(tmp_path / "a.knn")
    ranges = "predict_set" if hasattr(model, "classes_") else "predict_interval"
    for twin in kn.load(tmp_path / "a.knn"), pickle.loads(pickle.dumps(model)):
        assert (type(twin), twin.get_params()) == (type(model), model.get_params())
        assert np.array_equal(twin.predict(table), model.predict(table))
        assert np.array_equal(getattr(twin, ranges)(table, 0.8), getattr(model, ranges)(table, 0.8))
        assert np.array_equal(twin.suspect_labels(5), model.suspect_labels(5))


@pytest.mark.parametrize("coverage", [None, 90, "0.9"])
def test_a_bad_coverage_is_refused_before_any_calibration(coverage):
    model = kn.AutoKNNClassifier().fit(*mixed_table(30))
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_set(mixed_table(2)[0], coverage)
    assert "calibration" not in vars(model.model_)
