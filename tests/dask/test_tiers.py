"""Shards and their merge without a cluster, so that many problems can be tried."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from voting_oracle import tied_problem

import knearest as kn
from knearest.dask import tiers as tiers_module
from knearest.dask.shards import Shard
from knearest.dask.targets import Classes, Values
from knearest.dask.tiers import merge_tiers
from knearest.search import twins
from knearest.voting.poll import Rule


def split(kind, X, y, weights, cuts, class_weight=None):
    parts = np.split(np.arange(len(X)), cuts)
    counts = np.ones(len(X)) if weights is None else weights
    read = [(kind.read(y[rows], len(rows)), counts[rows]) for rows in parts]
    targets = kind([kind.outline(*own) for own in read], SimpleNamespace(class_weight=class_weight))
    return targets, [
        Shard(kn.Index(X[rows]), rows[0], None if weights is None else weights[rows], targets.ledger(*own))
        for rows, own in zip(parts, read, strict=True)
    ]


def merged(shards, queries, k):
    """In two rounds, as a tree does. `queries=None` stands for the last shard's rows."""
    rows = shards[-1].rows() if queries is None else queries
    parts = [shard.tiers(queries if shard is shards[-1] else rows, k, 1) for shard in shards]
    return merge_tiers(k, merge_tiers(k, *parts[:2]), *parts[2:])


def by_rank(distances):
    return 1 / np.arange(1, distances.shape[1] + 1)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("seed", range(60))
def test_any_split_gives_the_votes_of_one_index(seed, monkeypatch):
    X, Q, codes, values, weights, k = tied_problem(seed)
    rng, whole = np.random.default_rng(seed), seed % 3 < 2
    cuts = np.sort(rng.choice(np.arange(1, len(X)), rng.integers(1, 7), replace=False))
    weighting = ["uniform", "distance", "tapered", lambda d: 1 / (1 + d), by_rank if whole else None][seed % 5]
    class_weight, rule = [None, "balanced"][seed % 7 == 0], Rule(k, weighting)
    classifier = kn.KNeighborsClassifier(k, weights=weighting, class_weight=class_weight, tie_break="nearest")
    classifier.fit(X, codes, weights)
    regressor = kn.KNeighborsRegressor(k, weights=weighting).fit(X, values, weights)
    if seed % 2:
        monkeypatch.setattr(tiers_module, "BATCH_PLACES", 40)
        monkeypatch.setattr(twins, "FEWEST_ROWS", 1)
        monkeypatch.setattr(twins, "_are_common", lambda rows: True)
    classes, class_shards = split(Classes, X, codes, weights, cuts, class_weight)
    numbers, number_shards = split(Values, X, values, weights, cuts)
    for queries, lines in (Q, slice(None)), (None, slice(cuts[-1], None)):
        tiers = merged(class_shards, queries, k)
        (tally,), batches = classes.tallies(tiers), list(tiers.ballots(rule, whole))
        assert_allclose(np.vstack([tally.shares(b) for b in batches]), classifier.predict_proba(queries)[lines], 1e-13)
        assert_array_equal(
            np.hstack([tally.winners(b, "nearest") for b in batches]), classifier.predict(queries)[lines]
        )
        tiers = merged(number_shards, queries, k)
        assert_allclose(numbers.means(tiers, tiers.ballots(rule, whole)), regressor.predict(queries)[lines], atol=1e-14)


@pytest.mark.parametrize(
    ("values", "mean"), [([1e16, 1, -1e16, 2], 0.75), ([1.6e308, 1.6e308, 4.0, 1.6e308], 1.2e308)], ids=["tiny", "huge"]
)
def test_sums_across_shards_neither_cancel_nor_overflow(values, mean):
    targets, shards = split(Values, np.zeros((4, 1)), np.array(values), None, [2, 3])
    tiers = merged(shards, np.ones((1, 1)), 4)
    assert targets.means(tiers, tiers.ballots(Rule(4))) == pytest.approx(mean, rel=1e-15)


@pytest.mark.parametrize("distinct", [False, True], ids=["duplicates", "tied"])
def test_tied_rows_cost_no_memory_per_query(distinct):
    corners = (np.arange(2**16)[:, None] >> np.arange(16) & 1) * 2.0 - 1  # all equally far from the origin
    X, y = corners if distinct else np.ones_like(corners), np.arange(2**16) % 4 // 3
    targets, shards = split(Classes, X, y, np.full(len(X), 0.1), [30_000])
    peaks = []
    for count in 20, 60:
        tracemalloc.start()
        tiers = merged(shards, np.zeros((count, 16)), 5)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 40 * len(X)  # less than a byte for each further query and row
    assert len(tiers.distances) == 60
    assert_allclose(next(targets.tallies(tiers)).shares(next(tiers.ballots(Rule(5)))), [[0.75, 0.25]] * 60, 1e-15)
