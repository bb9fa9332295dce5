"""The index merges duplicates only in large tables, so these tests reach the per-point tallies that small ones miss."""

import numpy as np
import pytest
import voting_oracle as oracle

import knearest as kn
from knearest.voting.poll import Poll, Rule
from knearest.voting.voters import list_voters

N = 1200
LEFT_OUT = np.arange(0, N, 40)


def problem(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 9, (N, 2)).astype(float)
    X[::80] += rng.random((N // 80, 2))  # some points hold a single row
    assert kn.Index(X).n_points < N / 4
    sample_weight = [None, rng.integers(0, 3, N) * 1.0, rng.integers(0, 9, N) / 10][seed % 3]
    return X, rng.integers(0, 18, (12, 2)) / 2, rng.integers(0, 3, N), rng.normal(size=N), sample_weight


def slow_votes(X, Q, k, weights, sample_weight):
    """The votes on the queries, and then on some rows by a literal leave-one-out."""
    lines = [oracle.row_votes(X, Q, k, weights, sample_weight)[0]]
    for row in LEFT_OUT:
        others = (np.arange(N) != row) * (1 if sample_weight is None else sample_weight)
        lines.append(oracle.row_votes(X, X[[row]], k, weights, others)[0])
    return np.vstack(lines)


def inverse(distances):
    with np.errstate(divide="ignore"):
        return 1 / distances


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("weights", "named"), [("uniform",) * 2, ("distance",) * 2, (inverse, "distance")])
def test_votes_are_the_oracles(seed, weights, named):
    X, Q, codes, values, sample_weight = problem(seed)
    k = [3, 40][seed % 2]
    votes = slow_votes(X, Q, k, named, sample_weight)
    classifier = kn.KNeighborsClassifier(k, weights=weights).fit(X, codes, sample_weight)
    regressor = kn.KNeighborsRegressor(k, weights=weights).fit(X, values, sample_weight)
    shares = oracle.class_shares(votes, codes, 3)
    for method, expected in [
        (classifier.predict_proba, shares),
        (classifier.predict, oracle.tied_for_most(shares).argmax(axis=1)),
        (regressor.predict, oracle.means(votes, values[:, None])[:, 0]),
    ]:
        np.testing.assert_allclose(np.concatenate([method(Q), method(None)[LEFT_OUT]]), expected, atol=1e-12)

    poll, rule = Poll(kn.Index(X), sample_weight), Rule(k, weights)
    for found, line in zip(list_voters(poll, Q, rule) + list_voters(poll, None, rule)[::40], votes, strict=True):
        np.testing.assert_allclose(np.bincount(found.rows, found.shares, N), line / line.sum(), atol=1e-14)


@pytest.mark.parametrize("seed", range(3))
def test_row_order_changes_no_bit(seed):
    X, Q, codes, values, sample_weight = problem(seed)
    order = np.random.default_rng(seed).permutation(N)
    shuffled_weight = None if sample_weight is None else sample_weight[order]
    for model, y, method in [
        (kn.KNeighborsClassifier(30, weights="distance"), codes, "predict_proba"),
        (kn.KNeighborsRegressor(30, weights="distance"), values, "predict"),
    ]:
        before = getattr(model.fit(X, y, sample_weight), method)(Q)
        np.testing.assert_array_equal(getattr(model.fit(X[order], y[order], shuffled_weight), method)(Q), before)


def test_outlier_factors_and_gaps_ignore_merging(monkeypatch):
    X = problem(0)[0]
    table = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)

    def results():
        return kn.LocalOutlierFactor(30).fit(X).negative_outlier_factor_, kn.KNNImputer().fit_transform(table)

    merged = results()
    monkeypatch.setattr("knearest.search.twins.FEWEST_ROWS", N + 1)
    assert kn.Index(X).n_points == N
    for found, expected in zip(merged, results(), strict=True):
        np.testing.assert_allclose(found, expected)
