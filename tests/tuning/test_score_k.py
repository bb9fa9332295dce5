import numpy as np
import pytest
from sklearn import metrics
from voting_oracle import tied_problem

import knearest as kn
from knearest.voting.weightings import WEIGHTINGS

KS = [1, 2, 3, 6]


def by_rank(distances):
    return np.broadcast_to(1 / np.arange(1, distances.shape[1] + 1), distances.shape)


def literal_loop(model, X, y, weights, ask):
    """For each weighting and k, `ask(model, row)` with the model fitted on all other rows."""
    found = []
    for row in range(len(X)):
        model.fit(np.delete(X, row, 0), np.delete(y, row), None if weights is None else np.delete(weights, row))
        for model.weights in [*WEIGHTINGS, by_rank]:
            for model.n_neighbors in KS:
                found.append(ask(model, X[row : row + 1])[0])
    return np.array(found).reshape(len(X), -1, *np.shape(found[0])).swapaxes(0, 1)


def scores(X, y, weights, **options):
    return kn.score_k(X, y, KS, [*WEIGHTINGS, by_rank], sample_weight=weights, **options).scores.ravel()


@pytest.mark.parametrize("seed", range(6))
def test_class_scores_equal_a_literal_loop_on_tied_rows(seed):
    X, _, y, _, weights, _ = tied_problem(seed)
    options = {"tie_break": "first", "class_weight": {0: 2.0} if seed == 4 else None}
    shares = literal_loop(kn.KNeighborsClassifier(**options), X, y, weights, kn.KNeighborsClassifier.predict_proba)
    truth, own = np.eye(3)[y], shares[:, np.arange(len(y)), y]
    expected = {
        "accuracy": np.average(shares.argmax(axis=2) == y, 1, weights),
        "balanced_accuracy": [
            metrics.balanced_accuracy_score(y, p.argmax(axis=1), sample_weight=weights) for p in shares
        ],
        "log_loss": np.average(-np.log(np.maximum(own, np.finfo(float).eps)), 1, weights),
        "brier": np.average(np.square(shares - truth).sum(axis=2), 1, weights),
    }
    for scoring, values in expected.items():
        np.testing.assert_allclose(scores(X, y, weights, scoring=scoring, **options), values, rtol=1e-9)


def test_a_tied_vote_goes_to_the_nearer_class_as_in_prediction():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 3
    labels = literal_loop(kn.KNeighborsClassifier(tie_break="nearest"), X, y, None, kn.KNeighborsClassifier.predict)
    np.testing.assert_allclose(scores(X, y, None, tie_break="nearest"), (labels == y).mean(axis=1))


@pytest.mark.parametrize("seed", range(6))
def test_regression_scores_equal_a_literal_loop_on_tied_rows(seed):
    X, _, _, values, weights, _ = tied_problem(seed)
    y = values[:, 0]
    errors = literal_loop(kn.KNeighborsRegressor(), X, y, weights, kn.KNeighborsRegressor.predict) - y
    np.testing.assert_allclose(scores(X, y, weights), np.sqrt(np.average(errors**2, 1, weights)), rtol=1e-9)
    np.testing.assert_allclose(scores(X, y, weights, scoring="mae"), np.average(abs(errors), 1, weights), rtol=1e-9)


def test_the_best_is_the_least_k_of_equals_in_any_order():
    result = kn.score_k([[0], [1], [2], [8], [9], [10]], list("aaabbb"), k=[5, 3, 1])
    assert result.scores.tolist() == [[0, 1, 1], [1, 1, 1]]
    assert (result.best_k, result.best_weights, result.best_score) == (1, "uniform", 1)
    assert result.to_polars().row(0, named=True) == {"k": 5, "uniform": 0, "distance": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": [3]}, "only 2 others"),
        ({"k": []}, "empty"),
        ({"weights": "distanse"}, "'distance'"),
        ({"scoring": "f1"}, "rmse"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        kn.score_k([[0], [1], [2]], [0, 1, 0], **options)
