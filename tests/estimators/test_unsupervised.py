import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import config_context, neighbors
from sklearn.metrics import DistanceMetric

import knearest as kn

X, Q = np.split(np.random.default_rng(0).random((70, 3)), [60])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1},
        {"p": np.inf},
        {"p": 3, "metric_params": {"w": np.array([1, 2, 0.5])}},
        {"p": None, "metric_params": {"p": 1.5}},
        {"metric": "cosine"},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1, 2, 0.5])}},
        {"metric": lambda a, b, scale: scale * np.abs(a - b).sum(), "metric_params": {"scale": 2}},
        {"metric": DistanceMetric.get_metric("minkowski", p=3)},
        {"metric": DistanceMetric.get_metric("mahalanobis", VI=np.diag([1.0, 2, 3]))},
    ],
)
def test_neighbours_are_scikit_learns(options):
    ours, theirs = (module.NearestNeighbors(**options).fit(X) for module in (kn, neighbors))
    for queries in (Q, None):
        np.testing.assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
    if isinstance(theirs.effective_metric_, str):
        assert ours.effective_metric_ == theirs.effective_metric_
        np.testing.assert_equal(ours.effective_metric_params_, theirs.effective_metric_params_)


@pytest.mark.parametrize(("function", "size"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.3)])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False, "auto"])
def test_graphs_are_scikit_learns(function, size, mode, include_self):
    ours, theirs = (getattr(m, function)(X, size, mode=mode, include_self=include_self) for m in (kn, neighbors))
    assert (type(ours), ours.nnz) == (type(theirs), theirs.nnz)
    np.testing.assert_allclose(ours.toarray(), theirs.toarray())


def test_graphs_follow_scikit_learns_sparse_setting():
    with config_context(sparse_interface="sparray"):
        assert isinstance(kn.radius_neighbors_graph(X, 0.3), sparse.csr_array)
        assert isinstance(kn.kneighbors_graph(X, 3), sparse.csr_array)


def test_identical_rows_leave_themselves_out_by_row_number():
    rows = kn.NearestNeighbors(n_neighbors=3).fit(np.ones((4, 2))).kneighbors(return_distance=False)
    assert rows.tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]


def test_the_reported_third_distance_is_a_radius_that_holds_three_rows():
    model = kn.NearestNeighbors(n_neighbors=3).fit(X)
    distances, rows = model.kneighbors(Q)
    found_distances, found_rows = model.radius_neighbors(Q, distances[:, 2])
    np.testing.assert_array_equal(np.stack(found_distances), distances)
    np.testing.assert_array_equal(np.stack(found_rows), rows)


def test_rows_added_in_steps_are_numbered_on():
    model = kn.NearestNeighbors().partial_fit(X[:25]).partial_fit(X[25:])
    np.testing.assert_array_equal(model.kneighbors(Q), kn.NearestNeighbors().fit(X).kneighbors(Q))


@pytest.mark.parametrize("source", [neighbors.BallTree(X, metric="manhattan"), neighbors.NearestNeighbors(p=1).fit(X)])
def test_a_tree_or_estimator_brings_its_rows_and_metric(source):
    distances, _ = kn.NearestNeighbors(n_neighbors=1).fit(source).kneighbors(Q)
    np.testing.assert_allclose(distances[:, 0], cdist(Q, X, "cityblock").min(axis=1))


def test_a_sparse_graph_need_not_list_its_diagonal_but_must_list_k_others():
    model = kn.NearestNeighbors(metric="precomputed").fit(kn.kneighbors_graph(X, 3, mode="distance"))
    np.testing.assert_array_equal(model.kneighbors(None, 3), kn.NearestNeighbors().fit(X).kneighbors(None, 3))
    with pytest.raises(ValueError, match="4 neighbors per samples are required, but some samples have only 3"):
        model.kneighbors(None, 4)


@pytest.mark.parametrize(
    ("options", "rows", "query", "nearest", "distances"),
    [
        pytest.param(
            {}, np.float32([[5003, 5000], [5002, 5000], [5001, 5000]]), [5000, 5000], [2, 1], [1, 2], id="far"
        ),
        pytest.param({}, [[3e160], [2e160], [1e160]], [0], [2, 1], [1e160, 2e160], id="huge"),
        pytest.param({}, [[3e-170], [2e-170], [1e-170]], [0], [2, 1], [1e-170, 2e-170], id="tiny"),
        pytest.param({"p": 200}, [[300, 1], [200, 1], [100, 1]], [0, 0], [2, 1], [100, 200], id="large p"),
        pytest.param(
            {"metric": "cosine"}, np.float32([[1, 2e-4], [1, 1e-4]]), [1, 0], [1, 0], [5e-9, 2e-8], id="angle"
        ),
        pytest.param({"metric": "cosine"}, [[1, 2], [0, 0]], [0, 0], [0, 1], [1, 1], id="zero vector"),
        pytest.param({"metric": "braycurtis"}, [[-2, 1], [3, -1], [1, 2]], [1, -1], [1, 2], [1 / 3, 1], id="signed"),
    ],
)
def test_distances_that_lose_digits_elsewhere(options, rows, query, nearest, distances):
    found_distances, found_rows = kn.NearestNeighbors(n_neighbors=2, **options).fit(rows).kneighbors([query])
    assert found_rows.tolist() == [nearest]
    np.testing.assert_allclose(found_distances[0], distances, rtol=1e-6)
