import numpy as np
import pytest
from sample_tables import TASKS, mixed_table

from knearest.model.training import Training
from knearest.tuning import descent
from knearest.tuning.features import Features
from knearest.tuning.linear import PENALTIES, leading_directions, ridge
from knearest.tuning.settings import Settings
from knearest.tuning.warps import Warps


def features_of(task, n_rows=120):
    examples = Training.read(*mixed_table(n_rows, task=task), task, Settings(), np.arange(n_rows) % 3 + 1).examples
    return Features(examples, n_rows // 2, examples)


@pytest.mark.parametrize("task", TASKS)
def test_the_gradient_is_the_slope_of_the_loss(task, monkeypatch):
    features, objectives, make = features_of(task), [], descent._objective
    family = Warps(features, "auto", leading_directions(ridge(features, bent=True), 120, 15))
    monkeypatch.setattr(descent, "_objective", lambda *arguments: objectives.append(make(*arguments)) or objectives[-1])
    descent.descend(family, features.examples, 60, features.outputs[features.row_of_site, 0], 1.0, 0, 1)

    rng = np.random.default_rng(0)
    at = rng.normal(size=family.n_parameters) / 2
    gradient = objectives[0](at)[1]
    for direction in rng.normal(size=(4, len(at))) * np.abs(gradient) / np.linalg.norm(gradient):
        rise = objectives[0](at + 0.01 * direction)[0] - objectives[0](at - 0.01 * direction)[0]
        # The gradient is that of exp(-d); the slope of the kernel's polynomial differs from it by d/128.
        assert rise / 0.02 == pytest.approx(gradient @ direction, rel=0.05, abs=0.01 * np.linalg.norm(gradient))


def test_the_embedding_gives_the_coordinates_that_were_tuned():
    features = features_of("classification")
    family = Warps(features, "auto", leading_directions(ridge(features, bent=True), 120, 15))
    parameters = np.random.default_rng(0).normal(size=family.n_parameters)
    tuned = family.on(np.arange(120)).forward(parameters)[:, : family.width]
    kept = family.embedding(parameters).dense(features.examples.matrix)
    np.testing.assert_allclose(kept - kept[0], tuned - tuned[0], atol=1e-5 * np.abs(tuned).max())


def test_an_anchors_ridge_prediction_is_that_of_a_fit_without_it():
    features = features_of("regression", 40)
    basis = np.c_[features.basis(bent=False)[1], np.ones(40)]
    targets = features.outputs[:, 0] - np.average(features.outputs[:, 0], weights=features.weights)

    def left_out(row, penalty):
        weighted = basis.T * features.weights * (np.arange(40) != row)
        penalties = np.diag([40 * penalty] * (basis.shape[1] - 1) + [0])
        return basis[row] @ np.linalg.solve(weighted @ basis + penalties, weighted @ targets)

    literal = np.array([[left_out(row, penalty) for row in range(20)] for penalty in PENALTIES])
    best = literal[np.argmin(np.square(literal - targets[:20]) @ features.weights[:20])]
    np.testing.assert_allclose(ridge(features, bent=False).values[40:, 0], best, atol=1e-8)
