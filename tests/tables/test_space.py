import numpy as np
import pytest
from scipy.spatial.distance import cdist

from knearest.tables.embedding import Embedding, curve, gap_mark, lookup
from knearest.tables.space import Space
from knearest.tables.textbook import hamming

RNG = np.random.default_rng(0)
MATRIX = np.c_[RNG.normal(size=300) * 2, RNG.integers(-1, 3, 300)]
MATRIX[RNG.random(MATRIX.shape) < 0.1] = np.nan
CURVE = curve(0, [-1, 0, 2], [0, 3, 4], gap=1)
TERMS = [CURVE, gap_mark(0, 2), hamming(1, np.arange(5), 5, 0.5), lookup(1, RNG.normal(size=5), np.arange(5)), CURVE]


def test_a_curve_joins_its_knots_and_runs_on():
    values = np.array([[-2], [-1], [-0.5], [0], [1], [2], [4], [np.nan]])
    assert Embedding.of([CURVE]).dense(values)[:, 0].tolist() == [-3, 0, 1.5, 3, 3.5, 4, 5, 1]


def test_mixed_coordinates_do_not_depend_on_the_batch():
    mixing = RNG.normal(size=(6, 3))
    embedding, unmixed = Embedding.of(TERMS, mixing), Embedding.of(TERMS).dense(MATRIX)
    together = embedding.dense(MATRIX, threads=2)
    np.testing.assert_allclose(together, np.c_[unmixed[:, :-6], unmixed[:, -6:] @ mixing], atol=1e-12)
    assert np.array_equal(together, np.vstack([embedding.dense(row[None]) for row in MATRIX]))


def test_keeping_some_axes_leaves_the_others_as_they_were():
    embedding = Embedding.of(TERMS, RNG.normal(size=(6, 3)))
    kept = np.array([False, True, False, True, True])
    assert np.array_equal(embedding.keeping(kept).dense(MATRIX), embedding.dense(MATRIX)[:, [1, 3, 4, 5, 6, 7]])


@pytest.mark.parametrize(
    ("metric", "mixed"),
    [("cityblock", 0), ("euclidean", 0), ("chebyshev", 0), ("cosine", 0), ("cityblock", 6), ("euclidean", 6)],
)
def test_parts_add_up_to_the_distance_and_equal_fields_have_none(metric, mixed):
    embedding = Embedding.of(TERMS, RNG.normal(size=(mixed, mixed // 2)))
    parts = Space(embedding, metric.replace("cityblock", "manhattan")).parts(MATRIX[:1], MATRIX)
    expected = cdist(embedding.dense(MATRIX[:1]), embedding.dense(MATRIX), metric)[0]
    np.testing.assert_allclose(parts.sum(axis=1), expected, atol=1e-12)
    assert metric == "cosine" or not parts[MATRIX[0] == MATRIX].any()
