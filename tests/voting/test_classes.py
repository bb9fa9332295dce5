import numpy as np
import pytest
import voting_oracle as oracle

from knearest import Index
from knearest.voting.classes import NOBODY, ClassTally
from knearest.voting.poll import Poll, Rule


def count(X, codes, Q, rule, sample_weight=None, class_weight=None, tie_break="first"):
    poll = Poll(Index(np.reshape(X, (len(X), -1))), sample_weight)
    tally = ClassTally(poll, np.array(codes), max(codes) + 1, class_weight)
    n = len(X if Q is None else Q)
    shares, winners = np.zeros((n, tally.n_classes)), np.empty(n, np.int32)
    poll.run(
        Q,
        rule,
        lambda ballots: (
            tally.shares(ballots, shares),
            winners.put(ballots.queries, tally.winners(ballots, tie_break)),
        ),
    )
    return shares, winners


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_shares_and_winners_are_the_oracles(seed, weights):
    X, Q, codes, _, sample_weight, k = oracle.tied_problem(seed)
    class_weight = np.array([1, 0.3, 2]) if seed % 4 == 0 else np.ones(3)
    for queries in (Q, None):
        votes, distances = oracle.row_votes(X, queries, k, weights, sample_weight)
        expected = oracle.class_shares(votes, codes, 3, class_weight)
        tied = oracle.tied_for_most(expected)
        shares, winners = count(X, codes, queries, Rule(k, weights), sample_weight, class_weight)
        np.testing.assert_allclose(shares, expected, atol=1e-14)
        np.testing.assert_array_equal(winners, tied.argmax(axis=1))
        np.testing.assert_array_equal(winners, shares.argmax(axis=1))

        _, winners = count(X, codes, queries, Rule(k, weights), sample_weight, class_weight, "nearest")
        for i, winner in enumerate(winners):
            assert tied[i, winner]
            nearest = distances[i, (votes[i] > 0) & tied[i, codes]].min()
            assert distances[i, (votes[i] > 0) & (codes == winner)].min() == nearest


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("tie_break", ["first", "nearest"])
def test_row_order_changes_no_bit(seed, tie_break):
    X, Q, codes, _, sample_weight, k = oracle.tied_problem(seed)
    order = np.random.default_rng(seed).permutation(len(X))
    shuffled_weight = None if sample_weight is None else sample_weight[order]
    before = count(X, codes, Q, Rule(k, "distance"), sample_weight, [1, 0.3, 2], tie_break)
    after = count(X[order], codes[order], Q, Rule(k, "distance"), shuffled_weight, [1, 0.3, 2], tie_break)
    np.testing.assert_array_equal(before[0], after[0])
    np.testing.assert_array_equal(before[1], after[1])


@pytest.mark.parametrize("codes", [[0, 1, 1], [1, 0, 0]])
def test_votes_that_differ_only_by_rounding_are_tied(codes):
    shares, winners = count([1.0, 2, 3], codes, [[0.0]], Rule(1), np.array([0.3, 0.1, 0.2]))
    assert shares[0, 0] == shares[0, 1]
    assert winners[0] == 0


@pytest.mark.parametrize("near", [0, 1])
@pytest.mark.parametrize(
    ("X", "is_near", "k"),
    [
        pytest.param([0.1, 5], [1, 0], 2, id="nearest voter"),
        pytest.param([1, -1, 2, 3], [1, 0, 1, 0], 4, id="nearer on average"),
        pytest.param([1, -1, 9], [1, 0, 1], 2, id="larger class"),
    ],
)
def test_nearest_breaks_a_tie_whatever_the_names(X, is_near, k, near):
    codes = np.where(is_near, near, 1 - near)
    assert count(np.array(X, float), codes, [[0.0]], Rule(k), tie_break="nearest")[1][0] == near


def test_nobody_in_range_gives_no_shares_and_no_winner():
    shares, winners = count([0.0, 1], [0, 1], [[9.0], [0.0]], Rule(radius=0.5))
    assert shares.tolist() == [[0, 0], [1, 0]]
    assert winners.tolist() == [NOBODY, 0]
