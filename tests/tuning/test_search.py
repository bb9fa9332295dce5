import numpy as np
import polars as pl
import pytest
from sample_tables import TASKS, TEXTBOOK, fit, mixed_table, outputs

import knearest as kn


def test_irrelevant_columns_stop_mattering():
    X = np.random.default_rng(0).normal(size=(900, 12))
    y = X[:, 0] * X[:, 1] > 0  # which no linear model helps with
    learned, plain = fit(X[:600], y[:600]), fit(X[:600], y[:600], metric="euclidean")
    assert learned.column_weights["x0"] + learned.column_weights["x1"] > 0.7
    assert np.mean(learned.predict(X[600:]).values == y[600:]) > 0.92
    assert np.mean(plain.predict(X[600:]).values == y[600:]) < 0.85


def test_the_adjustment_follows_a_linear_trend_that_neighbours_alone_cannot():
    X = np.random.default_rng(0).normal(size=(300, 10))
    y = X.sum(axis=1)
    assert np.std(fit(X[:200], y[:200], "regression").predict(X[200:]).values - y[200:]) < 0.1 * y.std()


def test_a_category_of_many_levels_helps_if_it_matters_and_does_no_harm_if_not():
    rng = np.random.default_rng(0)
    x, shop, effects = rng.normal(size=1500), rng.integers(0, 100, 1500), rng.normal(size=100)
    table = pl.DataFrame(
        {"x": x, "shop": [f"s{i}" for i in shop], "junk": [f"j{i}" for i in rng.integers(0, 700, 1500)]}
    )
    y = x + effects[shop] + 0.2 * rng.normal(size=1500)
    model = fit(table[:1000], y[:1000], "regression")
    assert np.std(model.predict(table[1000:]).values - y[1000:]) < 0.4
    assert model.column_weights["junk"] < 0.15


def test_a_few_wild_values_do_not_spoil_the_other_predictions():
    X = np.random.default_rng(0).normal(size=(900, 4))
    y = X[:, 0] + X[:, 1] ** 2
    X[:600:97, 0], X[:600:91, 1] = 1e12, -9999
    assert np.median(np.abs(fit(X[:600], y[:600], "regression").predict(X[600:]).values - y[600:])) < 0.1


@pytest.mark.parametrize("scale", ["auto", "none", "standard", "robust", "minmax"])
@pytest.mark.parametrize(("unit", "wild"), [(1, 1e100), (1, -3.4e38), (1e100, 0), (1e-100, 0)])
def test_numbers_beyond_single_precision_are_learned_from(scale, unit, wild):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = X[:, 0] > 0
    X *= unit
    X[0, 0] = wild
    assert np.mean(fit(X[:200], y[:200], scale=scale).predict(X[200:]).values == y[200:]) > 0.9


def test_a_few_wild_targets_do_not_bend_the_metric_and_are_the_first_suspects():
    X = np.random.default_rng(0).normal(size=(600, 6))
    model = fit(X, np.r_[[1e4] * 3, (X[:, 0] + X[:, 1] ** 2)[3:]], "regression")
    assert model.column_weights["x0"] + model.column_weights["x1"] > 0.7
    assert set(model.suspect_labels().rows[:3]) == {0, 1, 2}


def test_a_table_with_far_more_columns_than_rows():
    rng = np.random.default_rng(0)
    y = np.arange(260) % 2
    X = rng.normal(size=(260, 2000)) + np.outer(y, np.arange(2000) % 200 == 0) * 1.2
    plain = kn.KNeighborsClassifier().fit(X[:60], y[:60]).score(X[60:], y[60:])
    assert np.mean(fit(X[:60], y[:60]).predict(X[60:]).values == y[60:]) > plain + 0.1


def test_unscaled_timestamps_keep_their_precision_under_a_learned_metric():
    X, y = 1.7e9 + np.arange(120.0)[:, None], np.arange(120) // 20 % 2
    assert np.mean(fit(X[::2], y[::2], scale="none").predict(X[::2] + 0.4).values == y[::2]) > 0.95


def test_identical_rows_share_the_vote():
    assert fit([[1]] * 5, [0, 0, 10, 10, 10], "regression", n_neighbors=2, **TEXTBOOK).predict([[1]]).values == [6]


def test_exact_matches_decide_where_rows_repeat():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(60, 3)), rng.integers(0, 2, 60)  # no smoothness to learn
    rows = rng.integers(0, 60, 240)
    assert np.array_equal(fit(points[rows], labels[rows]).predict(points[rows]).values, labels[rows])


@pytest.mark.parametrize("settings", [{}, {"metric": "manhattan"}, TEXTBOOK])
def test_a_table_of_a_few_cells_is_learned_cell_by_cell(settings):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (800, 4))
    parity = X.sum(axis=1) % 2
    assert np.array_equal(fit(X, parity ^ (rng.random(800) < 0.15), **settings).predict(X).values, parity)


@pytest.mark.parametrize("unit", [1e-4, 1000])
def test_weights_may_come_in_any_unit(unit):
    table, y = mixed_table(700)
    weights = np.random.default_rng(0).integers(1, 4, 400) * unit
    assert np.mean(fit(table[:400], y[:400], sample_weight=weights).predict(table[400:]).values == y[400:]) > 0.75


@pytest.mark.parametrize("task", TASKS)
def test_pinning_all_four_gives_the_textbook_algorithm(task):
    X, y = np.random.default_rng(0).normal(size=(150, 3)) * [1, 10, 100], mixed_table(100, task=task)[1]
    scaled = (X - X[:100].mean(axis=0)) / X[:100].std(axis=0)
    plain = kn.KNeighborsRegressor(4) if task == "regression" else kn.KNeighborsClassifier(4, tie_break="nearest")
    expected = plain.fit(scaled[:100], y).predict(scaled[100:])
    model = fit(X[:100], y, task, n_neighbors=4, **{**TEXTBOOK, "scale": "standard"})
    assert model.predict(X[100:]).values.tolist() == pytest.approx(expected.tolist(), abs=1e-12)


@pytest.mark.parametrize(
    "pinned", [{"n_neighbors": 7}, {"metric": "gower"}, {"weights": "inverse-square"}, {"scale": "robust"}]
)
def test_what_is_pinned_stays_pinned_in_every_view(pinned):
    model = fit(*mixed_table(80), **pinned)
    for view in model.recipe.views:
        chosen = {"n_neighbors": view.k, "metric": view.space.metric, "weights": view.weights, "scale": view.scale}
        assert pinned.items() <= chosen.items()


@pytest.mark.parametrize(
    ("rule", "n_rows", "k"), [("sqrt", 100, 11), ("sqrt", 90, 9), ("half-sqrt", 100, 5), ("half-sqrt", 5, 1)]
)
def test_square_root_rules_are_made_odd(rule, n_rows, k):
    assert fit(np.arange(n_rows)[:, None], np.arange(n_rows) % 2, n_neighbors=rule, **TEXTBOOK).n_neighbors == k


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "brier", "rmse", "mae"])
def test_the_scores_by_k_of_a_textbook_model_are_those_of_score_k(scoring):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 12, (90, 2)), rng.choice(2, 90, p=[0.7, 0.3])
    model = fit(X, y, TASKS[scoring in ("rmse", "mae")], scoring=scoring, **TEXTBOOK)
    expected = kn.score_k(X, y, model.scores_by_k.k, "uniform", scoring=scoring, tie_break="nearest")
    np.testing.assert_allclose(model.scores_by_k.scores, expected.scores)
    assert model.n_neighbors == expected.best_k


def test_a_table_larger_than_the_tuning_sample_is_searched_whole(monkeypatch):
    limits = {"trial.MOST_ROWS": 150, "trial.MOST_ANCHORS": 100, "search.MOST_COORDINATES": 1, "search.SPARE_AXES": -4}
    for name, value in limits.items():
        monkeypatch.setattr(f"knearest.tuning.{name}", value)
    table, y = mixed_table(600, task="regression")
    model = fit(table, y, "regression")
    (view,) = model.recipe.views
    assert view.space.embedding.n_unmixed == 4
    assert all(row in each.rows for row, each in enumerate(model.explain(table[:20])))
    assert np.std(outputs(model, table) - y) < 0.45


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_neighbors": 0}, "1 or more"),
        ({"n_neighbors": 21}, "only 20 rows"),
        ({"metric": "manhatan"}, "did you mean 'manhattan'"),
        ({"scoring": "rmse"}, "accuracy"),
        ({"class_weight": {"lo": 0, "mid": 0, "hi": 0}}, "0 for every class"),
    ],
)
def test_a_bad_setting_names_the_choices(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(*mixed_table(20), **settings)
