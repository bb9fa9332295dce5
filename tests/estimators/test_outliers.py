import numpy as np
import pytest
import voting_oracle as oracle
from sklearn import neighbors

from knearest import LocalOutlierFactor


@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_without_ties_the_scores_are_scikit_learns(contamination):
    X, Q = np.split(np.random.default_rng(0).standard_t(3, (350, 3)), [300])
    ours, theirs = (
        each(contamination=contamination, novelty=True).fit(X)
        for each in (LocalOutlierFactor, neighbors.LocalOutlierFactor)
    )
    np.testing.assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    np.testing.assert_allclose(ours.decision_function(Q), theirs.decision_function(Q))
    np.testing.assert_array_equal(ours.predict(Q), theirs.predict(Q))


def slow_scores(X, Q, k):
    (votes, distances), (new_votes, new_distances) = (oracle.row_votes(X, queries, k) for queries in (None, Q))
    kth = (distances * (votes > 0)).max(axis=1)
    density, new_density = (
        1 / ((v * np.maximum(d, kth)).sum(axis=1) / k + 1e-10)
        for v, d in ((votes, distances), (new_votes, new_distances))
    )
    return -(votes @ density) / k / density, -(new_votes @ density) / k / new_density


@pytest.mark.parametrize("seed", range(8))
def test_ties_are_shared_and_row_order_changes_nothing(seed):
    X, Q, _, _, _, k = oracle.tied_problem(seed)
    expected, expected_new = slow_scores(X, Q, k)
    model = LocalOutlierFactor(k, novelty=True).fit(X)
    np.testing.assert_allclose(model.negative_outlier_factor_, expected)
    np.testing.assert_allclose(model.score_samples(Q), expected_new)
    reversed_scores = LocalOutlierFactor(k, novelty=True).fit(X[::-1]).negative_outlier_factor_
    np.testing.assert_array_equal(reversed_scores[::-1], model.negative_outlier_factor_)


def test_rows_that_are_all_equally_far_apart():
    X = np.vstack([np.eye(80), np.full(80, 3.0)])
    np.testing.assert_allclose(LocalOutlierFactor(2).fit(X).negative_outlier_factor_, slow_scores(X, X[:1], 2)[0])


def test_a_row_with_no_neighbour_is_an_error():
    with pytest.raises(ValueError, match="Row 2 is at a finite distance from no other row"):
        LocalOutlierFactor(1, metric="nan_euclidean").fit([[0, np.nan], [1, np.nan], [np.nan, 1]])
