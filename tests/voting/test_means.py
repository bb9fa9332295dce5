import numpy as np
import pytest
import voting_oracle as oracle

from knearest import Index
from knearest.voting.means import MeanTally
from knearest.voting.poll import Poll, Rule
from knearest.voting.voters import list_voters


def average(X, values, Q, rule, sample_weight=None):
    poll = Poll(Index(X), sample_weight)
    tally = MeanTally(poll, values)
    means = np.empty((len(X if Q is None else Q), tally.values.shape[1]))
    poll.run(Q, rule, lambda ballots: tally.means(ballots, means))
    return means


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_means_are_the_oracles(seed, weights):
    X, Q, _, values, sample_weight, k = oracle.tied_problem(seed)
    for queries in (Q, None):
        votes, _ = oracle.row_votes(X, queries, k, weights, sample_weight)
        found = average(X, values, queries, Rule(k, weights), sample_weight)
        np.testing.assert_allclose(found, oracle.means(votes, values), atol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_row_order_changes_no_bit(seed):
    X, Q, _, values, sample_weight, k = oracle.tied_problem(seed)
    order = np.random.default_rng(seed).permutation(len(X))
    shuffled_weight = None if sample_weight is None else sample_weight[order]
    np.testing.assert_array_equal(
        average(X, values, Q, Rule(k), sample_weight), average(X[order], values[order], Q, Rule(k), shuffled_weight)
    )


@pytest.mark.parametrize("X", [np.arange(4.0)[:, None], np.zeros((4, 1))])
def test_huge_targets_do_not_overflow(X):
    assert average(X, np.full(4, 1.5e308), [[0.0]], Rule(4))[0, 0] == pytest.approx(1.5e308)


def test_tiny_distances_do_not_overflow_their_inverse():
    X = np.array([[1e-160], [2e-160]])
    poll = Poll(Index(X, "manhattan"))
    np.testing.assert_allclose(list_voters(poll, [[0.0]], Rule(2, "inverse-square"))[0].shares, [0.8, 0.2])


def test_leaving_out_a_dominant_target_leaves_its_duplicates_whole():
    X, values = np.arange(3000)[:, None] // 10, np.ones(3000)
    values[0] = 1e20
    assert Index(X).n_points == 300
    assert average(X, values, None, Rule(1))[0, 0] == pytest.approx(1)
