from itertools import permutations

import numpy as np
import pytest
import voting_oracle as oracle

from knearest import Index
from knearest.voting.means import MeanTally
from knearest.voting.poll import Poll, Rule
from knearest.voting.voters import list_voters


def share_table(poll, Q, rule):
    voters = list_voters(poll, Q, rule)
    table = np.zeros((len(voters), len(poll.index)))
    for line, found in zip(table, voters, strict=True):
        line[found.rows] = found.shares
    return table


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("weights", ["uniform", "distance", "inverse-square"])
def test_each_rows_share_is_the_oracles(seed, weights):
    X, Q, _, _, sample_weight, k = oracle.tied_problem(seed)
    poll = Poll(Index(X), sample_weight)
    for queries in (Q, None):
        votes, _ = oracle.row_votes(X, queries, k, weights, sample_weight)
        expected = votes / votes.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(share_table(poll, queries, Rule(k, weights)), expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_everyone_within_a_radius_votes(seed):
    X, Q, _, _, sample_weight, _ = oracle.tied_problem(seed)
    radius = 0.4 * X.max()
    for queries in (Q, None):
        votes, _ = oracle.row_votes(X, queries, None, "distance", sample_weight, radius)
        expected = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)
        found = share_table(Poll(Index(X), sample_weight), queries, Rule(weights="distance", radius=radius))
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_voters_come_by_distance_then_row_and_carry_row_scales():
    X = np.array([[2.0], [-1], [0], [1], [-1], [9]])
    (found,) = list_voters(Poll(Index(X)), [[0.0]], Rule(2), row_scales=np.array([1, 3, 1, 3, 3, 1]))
    assert found.rows.tolist() == [2, 1, 3, 4]
    assert found.distances.tolist() == [0, 1, 1, 1]
    np.testing.assert_allclose(found.shares, 0.25)


def test_ten_tenths_fill_one_place():
    X = np.arange(20.0)[:, None]
    (found,) = list_voters(Poll(Index(X), np.full(20, 0.1)), [[0.0]], Rule(1))
    assert found.rows.tolist() == list(range(10))


@pytest.mark.parametrize("seed", range(6))
def test_one_search_serves_every_smaller_k(seed):
    X, _, _, values, sample_weight, _ = oracle.tied_problem(seed)
    poll = Poll(Index(X), sample_weight)
    tally, found = MeanTally(poll, values), np.empty((6, len(X), 2))

    def consume(batch):
        for k in range(1, 7):
            tally.means(poll.cast(batch, Rule(k), leave_out=True), found[k - 1])

    poll.index.visit_nearest(None, 6, consume, poll.mass)
    for k in range(1, 7):
        votes, _ = oracle.row_votes(X, None, k, sample_weight=sample_weight)
        np.testing.assert_allclose(found[k - 1], oracle.means(votes, values), atol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_a_function_of_distance_matches_the_named_weighting(seed):
    def inverse(distances):
        with np.errstate(divide="ignore"):
            return 1 / distances

    X, Q, _, _, sample_weight, k = oracle.tied_problem(seed)
    poll = Poll(Index(X), sample_weight)
    for queries in (Q, None):
        for rule in (Rule(k), Rule(radius=0.4 * X.max())):
            named, called = (share_table(poll, queries, rule._replace(weights=w)) for w in ("distance", inverse))
            np.testing.assert_allclose(called, named, rtol=1e-12)


def test_weights_by_rank_are_the_mean_over_all_row_orders():
    X = np.array([[0.0], [1], [1], [2], [-2], [2]])
    by_rank = np.array([8.0, 4, 2, 1])
    expected = np.zeros(6)
    for order in map(np.array, permutations(range(6))):
        expected[order[np.argsort(np.abs(X[order, 0]), kind="stable")[:4]]] += by_rank
    found = share_table(Poll(Index(X)), [[0.0]], Rule(4, lambda distances: np.tile(by_rank, (len(distances), 1))))
    np.testing.assert_allclose(found[0], expected / expected.sum())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("nearest", "give one of uniform, distance"),
        (lambda d: d[:, :1], "one weight for each distance"),
        (lambda d: d * np.nan, "returned NaN"),
    ],
)
def test_bad_weights_name_the_cause(weights, message):
    with pytest.raises(ValueError, match=message):
        list_voters(Poll(Index(np.arange(5.0)[:, None])), [[0.2], [0.3]], Rule(3, weights))
