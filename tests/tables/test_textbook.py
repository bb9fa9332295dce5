import numpy as np
import pytest
from sklearn import preprocessing

from knearest.tables.textbook import SCALES, textbook_embedding

RNG = np.random.default_rng(0)
ROWS, QUERIES = RNG.lognormal(size=(41, 3)), RNG.lognormal(size=(20, 3)) * 3


def coordinates(rows, queries, scale, weights=None):
    weights = np.ones(len(rows)) if weights is None else weights
    return textbook_embedding(rows, weights, [0] * rows.shape[1], "euclidean", scale).dense(queries)


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [
        ("standard", preprocessing.StandardScaler()),
        ("minmax", preprocessing.MinMaxScaler()),
        ("robust", preprocessing.RobustScaler()),
        ("quantile", preprocessing.QuantileTransformer(n_quantiles=41)),
    ],
)
def test_scalings_are_scikit_learns(scale, scaler):
    np.testing.assert_allclose(coordinates(ROWS, QUERIES, scale), scaler.fit(ROWS).transform(QUERIES), atol=1e-12)


def test_no_scaling_changes_no_bit():
    assert np.array_equal(coordinates(ROWS, QUERIES + 1.7e9, "none"), QUERIES + 1.7e9)


@pytest.mark.parametrize("scale", SCALES)
def test_a_weight_is_a_count(scale):
    counts = RNG.integers(1, 5, len(ROWS))
    expected = coordinates(ROWS.repeat(counts, axis=0), QUERIES, scale)
    np.testing.assert_allclose(coordinates(ROWS, QUERIES, scale, counts.astype(float)), expected, atol=1e-12)


@pytest.mark.parametrize("scale", SCALES[:-1])
@pytest.mark.parametrize("unit", [1e-170, 1e140])
def test_units_do_not_matter(scale, unit):
    np.testing.assert_allclose(coordinates(ROWS * unit, QUERIES * unit, scale), coordinates(ROWS, QUERIES, scale))


def test_a_gap_stands_at_the_median_and_is_marked():
    rows = np.array([[0.0], [1.0], [4.0], [np.nan]])
    assert coordinates(rows, rows, "minmax").tolist() == [[0, 0], [0.25, 0], [1, 0], [0.25, 0.5]]


def test_categories_are_one_hot_and_an_unseen_one_is_all_zeros():
    rows = np.array([[0.0], [1.0], [np.nan], [-1.0]])
    embedding = textbook_embedding(rows[:3], np.ones(3), [2], "euclidean", "standard")
    assert embedding.dense(rows).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert embedding.sparse(rows).toarray().tolist() == embedding.dense(rows).tolist()


def test_robust_scaling_survives_a_middle_half_of_almost_no_width():
    p_values = np.array([[0], [1e-320], [2e-320], [3e-320], [0.5]])
    assert np.abs(textbook_embedding(p_values, np.ones(5), [0], "euclidean", "robust").dense(p_values)).max() < 3
