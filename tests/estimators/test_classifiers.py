import pickle
import tracemalloc

import numpy as np
import pytest
import voting_oracle as oracle
from sklearn import neighbors

from knearest import KNeighborsClassifier, RadiusNeighborsClassifier

NAMES = np.array(["ant", "bee", "cat"])


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d) / np.arange(1, d.shape[1] + 1)])
@pytest.mark.parametrize("outputs", [1, 2])
def test_without_ties_the_answers_are_scikit_learns(weights, outputs):
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(200, 4)), rng.normal(size=(50, 4))
    y = rng.choice(NAMES, (200, outputs)).squeeze()
    ours, theirs = (c(6, weights=weights).fit(X, y) for c in (KNeighborsClassifier, neighbors.KNeighborsClassifier))
    for queries in (Q, None):
        np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
        np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)


@pytest.mark.parametrize("seed", range(9))
def test_with_ties_and_weights_the_answers_are_the_oracles(seed):
    X, Q, codes, _, sample_weight, k = oracle.tied_problem(seed)
    model = KNeighborsClassifier(k, metric="manhattan", class_weight={"bee": 2.5})
    model.fit(X, NAMES[codes], sample_weight)
    for queries in (Q, None):
        votes, _ = oracle.row_votes(X, queries, k, sample_weight=sample_weight, metric="cityblock")
        expected = oracle.class_shares(votes, codes, 3, [1, 2.5, 1])
        np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-14)
        np.testing.assert_array_equal(model.predict(queries), NAMES[oracle.tied_for_most(expected).argmax(axis=1)])


@pytest.mark.parametrize("tie_break", ["first", "nearest"])
def test_binary_rows_give_one_answer_for_any_threads_batch_algorithm_or_row_order(tie_break):
    rng = np.random.default_rng(0)
    X, Q, y = rng.integers(0, 2, (1500, 16)), rng.integers(0, 2, (200, 16)), rng.integers(0, 3, 1500)
    model = KNeighborsClassifier(tie_break=tie_break, n_jobs=1).fit(X, y)
    expected = model.predict(Q)
    np.testing.assert_array_equal(np.concatenate([model.predict(Q[i : i + 7]) for i in range(0, 200, 7)]), expected)
    np.testing.assert_array_equal(model.set_params(n_jobs=3).predict(Q), expected)
    order = rng.permutation(1500)
    for algorithm, dtype in (("brute", np.float32), ("kd_tree", np.float64), ("ball_tree", bool)):
        model.set_params(algorithm=algorithm).fit(X[order].astype(dtype), y[order])
        np.testing.assert_array_equal(model.predict(Q.astype(dtype)), expected)


@pytest.mark.parametrize(("near", "far"), [("a", "z"), ("z", "a")])
def test_a_tied_vote_goes_to_the_first_label_or_the_nearer_class(near, far):
    model = KNeighborsClassifier(2).fit([[0.1], [5]], [near, far])
    assert model.predict([[0]]) == "a"
    assert model.set_params(tie_break="nearest").predict([[0]]) == near


def test_balanced_weights_count_sample_weights():
    X, y = [[0], [1], [2], [3]], [0, 0, 0, 1]
    model = KNeighborsClassifier(6, class_weight="balanced").fit(X, y, [1, 2, 2, 1])
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.5, 0.5]])


def test_each_output_has_its_own_class_weight():
    model = KNeighborsClassifier(2, class_weight=[{0: 3}, {1: 3}]).fit([[0], [1]], [[0, 0], [1, 1]])
    assert model.predict([[0]]).tolist() == [[0, 1]]


def test_many_classes_need_no_table_of_queries_by_classes():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 2)), np.arange(20_000) % 1000
    model = KNeighborsClassifier(1).fit(X, y)
    model.predict(X)
    tracemalloc.start()
    predicted = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(predicted, y)
    assert peak < 20_000 * 1000


def test_identical_rows_vote_as_one_point():
    y = np.arange(100_000) % 4 == 0
    model = KNeighborsClassifier().fit(np.ones((100_000, 2)), y)
    np.testing.assert_allclose(model.predict_proba([[0, 0]]), [[0.75, 0.25]])
    np.testing.assert_allclose(model.predict_proba(None)[:2, 1], np.array([24_999, 25_000]) / 99_999)


def test_a_pickled_model_predicts_alike():
    X, Q, codes, _, sample_weight, k = oracle.tied_problem(2)
    model = KNeighborsClassifier(k).fit(X, NAMES[codes], sample_weight)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(Q), model.predict_proba(Q))


def test_neighbours_without_weight_are_an_error():
    model = KNeighborsClassifier(1, class_weight={"a": 0}).fit([[0], [1]], ["a", "b"])
    for method in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match="neighbours of query 1 have a weight of 0"):
            method([[1], [0]])


@pytest.mark.parametrize("seed", range(6))
def test_radius_votes_are_the_oracles(seed):
    X, Q, codes, *_ = oracle.tied_problem(seed)
    radius = 0.3 * X.max()
    model = RadiusNeighborsClassifier(radius, weights="distance", outlier_label="cat").fit(X, NAMES[codes])
    for queries in (Q, None):
        votes, _ = oracle.row_votes(X, queries, None, "distance", radius=radius)
        votes[~votes.any(axis=1), np.argmax(codes == 2)] = 1
        np.testing.assert_allclose(model.predict_proba(queries), oracle.class_shares(votes, codes, 3), atol=1e-14)


@pytest.mark.parametrize("dtype", [str, object])
def test_an_outlier_label_is_kept_whole(dtype):
    model = RadiusNeighborsClassifier(outlier_label="unknown").fit([[0], [3]], np.array(["a", "b"], dtype))
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict([[9], [0]]).tolist() == ["unknown", "a"]
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict_proba([[9]]).tolist() == [[0, 0]]


def test_the_most_frequent_label_follows_added_rows():
    model = RadiusNeighborsClassifier(outlier_label="most_frequent").fit([[0], [1], [2]], [0, 0, 1])
    assert model.predict([[9]]) == 0
    assert model.partial_fit([[3], [4]], [1, 1]).predict([[9]]) == 1


def test_an_outlier_without_a_label_is_an_error():
    with pytest.raises(ValueError, match=r"No neighbors found for test samples array\(\[1\]\); widen the radius"):
        RadiusNeighborsClassifier().fit([[0], [1]], [0, 1]).predict([[0], [9]])
