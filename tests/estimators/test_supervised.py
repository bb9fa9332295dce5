import copy
import multiprocessing

import numpy as np
import pytest
import voting_oracle as oracle
from sklearn.base import clone

import knearest as kn

MODELS = [
    kn.KNeighborsClassifier(4, class_weight="balanced"),
    kn.KNeighborsRegressor(4, weights="distance"),
    kn.RadiusNeighborsRegressor(2000.0),
]


def answers(model, Q):
    return getattr(model, "predict_proba", model.predict)(Q)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("seed", [1, 4, 7])
def test_a_weight_is_a_count(model, seed):
    X, Q, y, _, counts, _ = oracle.tied_problem(seed)
    copies = np.repeat(np.arange(len(X)), counts.astype(int))
    weighted, repeated = clone(model).fit(X, y, counts), clone(model).fit(X[copies], y[copies])
    np.testing.assert_allclose(answers(weighted, Q), answers(repeated, Q), atol=1e-14)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("seed", [1, 2, 4])
def test_fitting_in_steps_equals_one_fit(model, seed):
    X, Q, y, _, weights, _ = oracle.tied_problem(seed)
    y, weights[:10], weights[20:] = np.sort(y)[::-1], 1, 1
    steps = clone(model).partial_fit(X[:10], y[:10])
    steps.partial_fit(X[10:20], y[10:20], sample_weight=weights[10:20]).partial_fit(X[20:], y[20:])
    for queries in (Q, None):
        np.testing.assert_allclose(answers(steps, queries), answers(clone(model).fit(X, y, weights), queries), 1e-13)


def test_a_step_leaves_a_shallow_copy_as_it_was():
    model = kn.KNeighborsRegressor(1).fit([[0]], [1])
    assert copy.copy(model).partial_fit([[5]], [2]).predict([[5]]) == 2
    assert model.predict([[5]]) == 1


def test_announced_classes_keep_their_columns():
    model = kn.KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["c", "a", "b"])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    model.partial_fit([[5]], ["a longer name"])
    assert model.predict([[0], [5]]).tolist() == ["b", "a longer name"]


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[np.nan]], ["c"], {}, "NaN"),
        ([[1, 2]], ["c"], {}, "X has 2 features"),
        ([[1]], [7], {}, "all text or all numbers"),
        ([[1]], [["c", "d"]], {}, "2 outputs"),
        ([[1]], ["c"], {"sample_weight": [-1]}, "negative"),
        ([[1]], ["c"], {"classes": ["a", "b"]}, "which `classes` lacks"),
    ],
)
def test_a_failed_step_changes_nothing(X, y, options, message):
    model = kn.KNeighborsClassifier(2).fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y, **options)
    assert model.n_samples_fit_ == 2
    assert model.predict_proba([[1]]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_editing_the_inputs_after_fit_changes_no_answer(model):
    X, Q, y, _, weights, _ = oracle.tied_problem(2)
    y = y.astype(float)
    model = clone(model).fit(X, y, weights)
    before = answers(model, Q)
    X[:], y[:], weights[:] = 0, 0, 1
    np.testing.assert_array_equal(answers(model, Q), before)


def test_k_is_bounded_by_the_total_weight_and_not_the_rows():
    model = kn.KNeighborsRegressor(4).fit([[0], [1]], [0, 4], [3, 1])
    assert model.predict([[0]]) == 1
    with pytest.raises(ValueError, match=r"add up to 1\b.*scale the weights"):
        model.predict(None)
    with pytest.raises(ValueError, match=r"add up to 1\b.*scale the weights"):
        model.fit([[0], [1]], [0, 4], [0.75, 0.25]).predict([[0]])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_predicts():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    model = kn.KNeighborsClassifier(n_jobs=2).fit(X, X[:, 0] > 0)
    expected = model.predict(X).sum()
    context = multiprocessing.get_context("fork")
    answer = context.Queue()
    child = context.Process(target=lambda: answer.put(model.predict(X).sum()), daemon=True)
    child.start()
    assert answer.get(timeout=120) == expected
    child.join()
