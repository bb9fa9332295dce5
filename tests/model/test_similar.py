import numpy as np
import polars as pl
import pytest

from knearest import SimilarRows


def test_gower_on_negative_numbers():
    assert SimilarRows([[-4], [-3], [0]]).search([[-4]], 3)[0].tolist() == [[0, 0.25, 1]]


def test_gower_does_not_change_with_the_batch():
    similar = SimilarRows([[0], [4]])
    assert similar.search([[1]], 2)[0][0].tolist() == similar.search([[1], [100]], 2)[0][0].tolist() == [0.25, 0.75]


@pytest.mark.parametrize("n_levels", [3, 400])
def test_gower_is_the_mean_of_range_distances_and_mismatches(n_levels):
    rng = np.random.default_rng(0)
    x, words = rng.normal(size=900), np.array([f"w{i}" for i in rng.integers(0, n_levels, 900)])
    words[890] = "new"
    table = pl.DataFrame({"x": x, "word": words})
    similar = SimilarRows(table[:880])
    expected = np.stack([np.abs(x[880:, None] - x[:880]) / np.ptp(x[:880]), words[880:, None] != words[:880]], 2) / 2
    distances, rows = similar.search(table[880:], 5)
    np.testing.assert_allclose(distances, np.sort(expected.sum(axis=2))[:, :5], atol=1e-14)
    np.testing.assert_allclose(similar.parts(table[880:], rows[:, 4]), expected[np.arange(20), rows[:, 4]], atol=1e-14)
    assert (10, "word", "unseen") in [warning[:3] for warning in similar.warnings(table[880:])]


@pytest.mark.parametrize("metric", ["gower", "euclidean"])
def test_incomplete_rows_are_not_everyones_neighbours(metric):
    rng = np.random.default_rng(0)
    X, incomplete = rng.normal(size=(600, 8)), rng.random(600) < 0.09
    X[incomplete, :5] = np.nan
    assert incomplete[SimilarRows(X, metric).search(None, 5)[1][~incomplete]].mean() < 0.09
