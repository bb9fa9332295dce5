import numpy as np
import polars as pl
import pytest
from sample_tables import TASKS, TEXTBOOK, fit, mixed_table


@pytest.mark.parametrize("settings", [{}, {"metric": "gower"}, {"metric": "euclidean", "weights": "distance"}])
@pytest.mark.parametrize("task", TASKS)
def test_the_neighbours_account_for_the_prediction(task, settings):
    table, y = mixed_table(150, task=task)
    rows = np.r_[0:150, 0:30]
    table, y = table[rows].with_columns(name=pl.format("Person {}", pl.int_range(180))), y[rows]
    weights, balanced = np.arange(180) % 3 * 0.7, {"class_weight": "balanced"} if task == "classification" else {}
    model, queries = (
        fit(table, y, task, weights, **settings, **balanced),
        pl.concat([table[:3].drop("name"), mixed_table(5, 1)[0]]),
    )

    for explanation, prediction in zip(model.explain(queries), model.predict(queries).values, strict=True):
        assert explanation.prediction == prediction
        assert explanation.neighbors.equals(table[explanation.rows])
        assert np.array_equal(explanation.targets, y[explanation.rows])
        assert weights[explanation.rows].all()
        assert (np.diff(explanation.shares) <= 0).all()
        assert explanation.shares.sum() == pytest.approx(1)
        assert explanation.columns == table.columns[:-1]
        np.testing.assert_allclose(explanation.parts.sum(axis=1), explanation.distances, atol=1e-12)
        if task == "regression":
            assert explanation.shares @ explanation.targets + explanation.adjustment == pytest.approx(prediction)
        else:
            votes = {label: explanation.shares[explanation.targets == label].sum() for label in model.classes}
            assert explanation.votes == pytest.approx(votes)
            assert max(votes, key=votes.get) == prediction


def test_a_textbook_vote_in_full():
    table = pl.DataFrame({"x": [0, 3, 0, 9], "share": [1, 4, -5, 9]})
    (explanation,) = fit(table, list("abba"), n_neighbors=3, **TEXTBOOK).explain(pl.DataFrame({"x": [0], "share": [0]}))
    assert (explanation.rows.tolist(), explanation.distances.tolist()) == ([0, 1, 2], [1, 5, 5])
    assert explanation.votes == pytest.approx({"a": 1 / 3, "b": 2 / 3})
    np.testing.assert_allclose(explanation.parts, [[0, 1], [9 / 5, 16 / 5], [0, 5]])
    assert explanation.to_polars().columns == ["row", "share (neighbor)", "distance", "target", "x", "share"]
    assert repr(explanation).startswith("Prediction 'b'")


def test_a_training_row_is_at_distance_zero_from_itself():
    table, y = mixed_table(100)
    for row, explanation in enumerate(fit(table, y).explain(table[:10])):
        assert (explanation.rows[0], explanation.distances[0]) == (row, 0)


def test_a_rare_large_value_does_not_make_its_column_the_heaviest():
    X = np.c_[np.random.default_rng(0).normal(size=200), (np.arange(200) < 4) * 1e4]
    assert fit(X, X[:, 0] > 0, **TEXTBOOK).column_weights["x1"] < 0.1


def test_column_weights_add_up_to_one_and_favour_what_matters():
    weights = fit(*mixed_table(400)).column_weights
    assert sum(weights.values()) == pytest.approx(1)
    assert set(sorted(weights, key=weights.get)[-2:]) == {"size", "colour"}


def test_an_explanation_does_not_depend_on_its_batch():
    table, y = mixed_table(100, task="regression")
    model = fit(table, y, "regression")
    alone, among = model.explain(table[7:8])[0], model.explain(table[:20])[7]
    assert alone.neighbors.equals(among.neighbors)
    np.testing.assert_equal(alone._replace(neighbors=None), among._replace(neighbors=None))
