"""Each scikit-learn tool gives the same result around knearest's classes as around its own, on data without ties."""

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from sklearn import calibration, cluster, ensemble, impute, manifold, multiclass, neighbors, semi_supervised
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knearest as kn

X, Y = make_blobs(120, n_features=3, cluster_std=4, random_state=0)


def assert_same(job):
    np.testing.assert_allclose(job(kn), job(neighbors), atol=1e-8)


def test_grid_search_in_two_processes():
    def scores(module, n_jobs):
        grid = {"kneighborsclassifier__n_neighbors": [1, 7], "kneighborsclassifier__weights": ["uniform", "distance"]}
        pipeline = make_pipeline(StandardScaler(), module.KNeighborsClassifier())
        return GridSearchCV(pipeline, grid, cv=3, n_jobs=n_jobs, error_score="raise").fit(X, Y).cv_results_

    np.testing.assert_allclose(scores(kn, 2)["mean_test_score"], scores(neighbors, 1)["mean_test_score"])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: ensemble.BaggingClassifier(model, 4, max_samples=80, bootstrap=False, random_state=0),
        lambda model: ensemble.BaggingClassifier(model, 4, random_state=0),
        lambda model: ensemble.VotingClassifier([("knn", model)], voting="soft"),
        lambda model: ensemble.StackingClassifier([("knn", model)], cv=2),
        lambda model: calibration.CalibratedClassifierCV(model, cv=2),
        multiclass.OneVsRestClassifier,
    ],
)
def test_ensembles(wrap):
    assert_same(lambda module: wrap(module.KNeighborsClassifier()).fit(X, Y).predict_proba(X + 0.1))


def test_self_training():
    labels = np.where(np.arange(120) % 3, -1, Y)
    assert_same(lambda m: semi_supervised.SelfTrainingClassifier(m.KNeighborsClassifier()).fit(X, labels).predict(X))


def test_imputer_in_a_pipeline():
    table = X.copy()
    table[::5, 1] = np.nan
    ours, theirs = (
        make_pipeline(imputer(), module.KNeighborsRegressor()).fit(table, X[:, 1]).predict(table)
        for imputer, module in ((kn.KNNImputer, kn), (impute.KNNImputer, neighbors))
    )
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
@pytest.mark.parametrize(
    "job",
    [
        lambda m: make_pipeline(
            m.RadiusNeighborsTransformer(radius=3), cluster.DBSCAN(3, metric="precomputed")
        ).fit_predict(X),
        lambda m: np.abs(
            make_pipeline(
                m.KNeighborsTransformer(n_neighbors=10), manifold.Isomap(n_neighbors=10, metric="precomputed")
            ).fit_transform(X)
        ),
        lambda m: (
            make_pipeline(m.KNeighborsTransformer(n_neighbors=8), m.KNeighborsClassifier(metric="precomputed"))
            .fit(X, Y)
            .predict_proba(X + 0.1)
        ),
        lambda m: cluster.AgglomerativeClustering(3, connectivity=m.kneighbors_graph(X, 10)).fit_predict(X),
        lambda m: shortest_path(m.kneighbors_graph(X, 10, mode="distance"), directed=False),
    ],
    ids=["DBSCAN", "Isomap", "classifier", "agglomerative", "SciPy"],
)
def test_consumers_of_a_graph(job):
    assert_same(job)


@pytest.mark.parametrize(
    "job",
    [
        lambda model: neighbors.kneighbors_graph(model, 3, mode="distance").toarray(),
        lambda model: neighbors.NearestNeighbors().fit(model).kneighbors(X + 0.1),
        lambda model: manifold.locally_linear_embedding(model, n_neighbors=10, n_components=2)[1],
    ],
    ids=["kneighbors_graph", "NearestNeighbors", "locally linear embedding"],
)
def test_consumers_of_a_neighbours_object(job):
    assert_same(lambda module: job(module.NearestNeighbors().fit(X)))
