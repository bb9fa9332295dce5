"""The slow, obvious answer that every fast path is held to."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from knearest import Index
from knearest.metrics.catalog import BOOLEAN

ANGLE_NOISE = 1e-14  # of SciPy's 1 − cos
SCIPY_NAMES = {"manhattan": "cityblock", "matching": "hamming", "sokalmichener": "rogerstanimoto"}


def all_distances(Q, X, metric="euclidean", **parameters):
    Q, X = (np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float64) for rows in (Q, X))
    if metric == "haversine":
        return haversine_distances(Q, X)
    if metric == "nan_euclidean":
        squares = (Q[:, None] - X) ** 2
        shared = (~np.isnan(squares)).sum(axis=2)
        return np.where(shared, np.sqrt(np.nansum(squares, axis=2) / np.maximum(shared, 1) * X.shape[1]), np.inf)
    if metric == "gower":
        gaps = abs(Q[:, None] - X) / np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), np.inf)
        coded = np.isin(np.arange(X.shape[1]), parameters.get("categorical", []))
        return np.where(coded, Q[:, None] != X, gaps).mean(axis=2)
    if metric in BOOLEAN:
        Q, X = Q != 0, X != 0
    distances = cdist(Q, X, SCIPY_NAMES.get(metric, metric), **parameters)
    return np.where(np.isnan(distances), float(metric in ("cosine", "correlation")), distances)


def assert_nearest(found, expected, k, noise=0.0):
    """`found` holds the k nearest by (distance, row). Rows may swap only where the oracle's rounding decides."""
    distances, rows = found
    order = np.argsort(expected, axis=1, kind="stable")[:, :k]
    np.testing.assert_allclose(distances, np.take_along_axis(expected, order, 1), rtol=1e-12, atol=noise)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, rows, 1), rtol=1e-12, atol=noise)
    tied = distances[:, 1:] == distances[:, :-1]
    assert ((distances[:, 1:] > distances[:, :-1]) | (tied & (rows[:, 1:] > rows[:, :-1]))).all()
    same_values = (distances == np.take_along_axis(expected, order, 1)).all(axis=1)
    same_values &= (distances == np.take_along_axis(expected, rows, 1)).all(axis=1)
    if not noise:
        np.testing.assert_array_equal(rows[same_values], order[same_values])


def check_index(X, Q, metric, ks, index_options=None, **parameters):
    """Hold k-nearest and radius search to the oracle. Returns the index."""
    index, expected = (
        Index(X, metric, metric_params=parameters, **index_options or {}),
        all_distances(Q, X, metric, **parameters),
    )
    for k in ks:
        assert_nearest(index.search(Q, k), expected, k, ANGLE_NOISE * (metric in ("cosine", "correlation")))
    # The same routine measures both searches, so a radius must reproduce the full order exactly.
    distances, rows = index.search(Q, len(index))
    radii = distances[np.arange(Q.shape[0]), np.arange(Q.shape[0]) ** 2 % len(index)]
    for line, (near, found) in enumerate(zip(*index.within(Q, radii), strict=True)):
        np.testing.assert_array_equal(found, rows[line, distances[line] <= radii[line]])
        np.testing.assert_array_equal(near, distances[line, : len(found)])
    for k in ks:
        np.testing.assert_array_equal(index.search(Q, k)[1], rows[:, :k])
    return index
