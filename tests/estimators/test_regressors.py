from itertools import permutations

import numpy as np
import pytest
import voting_oracle as oracle
from sklearn import neighbors

import knearest as kn


@pytest.mark.parametrize("name", ["KNeighborsRegressor", "RadiusNeighborsRegressor"])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_without_ties_the_answers_are_scikit_learns(name, weights, shape):
    rng = np.random.default_rng(0)
    X, Q, y = rng.random((100, 4)), rng.random((20, 4)), rng.normal(size=(100, *shape))
    ours, theirs = (getattr(module, name)(weights=weights).fit(X, y) for module in (kn, neighbors))
    for queries in (Q, None):
        np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries), strict=True)


@pytest.mark.parametrize("seed", range(9))
def test_with_ties_and_weights_the_answers_are_the_oracles(seed):
    X, Q, _, values, sample_weight, k = oracle.tied_problem(seed)
    model = kn.KNeighborsRegressor(k, weights="inverse-square").fit(X, values, sample_weight)
    for queries in (Q, None):
        votes, _ = oracle.row_votes(X, queries, k, "inverse-square", sample_weight)
        np.testing.assert_allclose(model.predict(queries), oracle.means(votes, values), atol=1e-12)


def test_identical_rows_share_the_places_in_any_order():
    for y in set(permutations([0, 0, 10, 10, 10])):
        assert kn.KNeighborsRegressor(2).fit(np.ones((5, 2)), y).predict([[1, 1]]) == 6


def test_shared_ties_are_the_mean_of_scikit_learns_answers_over_row_orders():
    X, y = np.array([[0.0], [1], [-1], [1], [3]]), np.array([1.0, 2, 4, 8, 16])
    theirs = [
        neighbors.KNeighborsRegressor(3, algorithm="kd_tree").fit(X[order], y[order]).predict([[0]])
        for order in map(list, permutations(range(5)))
    ]
    assert kn.KNeighborsRegressor(3).fit(X, y).predict([[0]]) == pytest.approx(np.mean(theirs))


def test_timestamps_find_themselves():
    X = np.zeros((40, 16))
    X[:, 0] = 1.7e9 + np.arange(40)
    np.testing.assert_array_equal(kn.KNeighborsRegressor(1).fit(X, np.arange(40)).predict(X), np.arange(40))


def test_exact_matches_take_the_whole_vote():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 20)), rng.normal(size=200)
    np.testing.assert_array_equal(kn.KNeighborsRegressor(weights="distance").fit(X, y).predict(X), y)


def test_an_empty_radius_gives_nan_even_for_integer_targets():
    model = kn.RadiusNeighborsRegressor().fit([[0], [1]], [3, 4])
    with pytest.warns(UserWarning, match="no neighbors within specified radius"):
        np.testing.assert_array_equal(model.predict([[9], [0.5]]), [np.nan, 3.5])


def test_a_row_that_shares_no_column_has_no_vote():
    model = kn.KNeighborsRegressor(2, metric="nan_euclidean").fit([[1, np.nan], [np.nan, 1]], [10, 99])
    assert model.predict([[0, np.nan]]) == 10
    with pytest.raises(ValueError, match="Query 1 shares no column"):
        model.predict([[0, 0], [np.nan, np.nan]])
