import numpy as np
import pytest
from sample_tables import TASKS, fit, mixed_table


@pytest.mark.parametrize("task", TASKS)
def test_ninety_percent_covers_about_ninety_percent_of_new_rows(task):
    covered = []
    for seed in range(8):
        table, y = mixed_table(1300, seed, task, noise=0.8)
        model = fit(table[:300], y[:300], task)
        predictions, truths = model.predict(table[300:], coverage=0.9), y[300:]
        if task == "regression":
            covered.append((predictions.intervals[:, 0] <= truths) & (truths <= predictions.intervals[:, 1]))
        else:
            covered.append(predictions.sets[np.arange(1000), np.searchsorted(model.classes, truths)])
            assert predictions.sets[np.arange(1000), np.searchsorted(model.classes, predictions.values)].all()
    assert 0.88 <= np.mean(covered) <= 0.93


def test_intervals_are_wider_where_the_target_is_noisier():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=400)
    model = fit(x[:, None], x + rng.normal(size=400) * np.where(x > 0.5, 1, 0.05), "regression")
    quiet, noisy = np.diff(model.predict([[0.2], [0.8]], coverage=0.9).intervals)[:, 0]
    assert noisy > 2 * quiet


def test_an_amount_is_never_predicted_below_zero():
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = fit(X[:150], np.maximum(X[:150].sum(axis=1), 0), "regression")
    predictions = model.predict(X[150:], coverage=0.9)
    assert predictions.values.min() == predictions.intervals.min() == 0
    for each in model.explain(X[150:][predictions.values == 0]):
        assert each.shares @ each.targets + each.adjustment == pytest.approx(0)


def test_the_held_out_score_is_not_fooled_by_tuning():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 30)), rng.integers(0, 2, 120)
    held_out = fit(X, y).held_out()
    assert np.array_equal(held_out.targets, y[held_out.rows])
    assert held_out.score == np.mean(held_out.values == held_out.targets) < 0.62


def test_too_few_rows_give_every_class_or_an_error_that_says_so():
    X = np.arange(5.0)[:, None]
    assert fit(X, list("aabbb")).predict(X, coverage=0.9).sets.all()
    model = fit(X, X[:, 0], "regression")
    with pytest.raises(ValueError, match=r"5 held-out rows are too few .* ask for 0.8333 at most"):
        model.predict(X, coverage=0.9)
    assert np.isfinite(model.predict(X, coverage=0.8333).intervals).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict(X, coverage=90)
