import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sample_tables import TEXTBOOK, mixed_table
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knearest as kn
from knearest.dask import Replicated

pytestmark = pytest.mark.usefixtures("client")

X = np.random.default_rng(0).normal(size=(50, 3))
QUERIES = da.from_array(X, ((0, 20, 0, 30), -1))


def test_a_table_model_answers_for_each_partition():
    table, labels = mixed_table(80)
    table = table.to_pandas()
    model = kn.AutoKNNClassifier(3, **TEXTBOOK).fit(table, labels)
    copies, lazy = Replicated(model), dd.from_pandas(table, npartitions=3)
    answered = lazy.assign(label=copies.predict(lazy), low=copies.predict_proba(lazy)[:, 1]).compute()
    assert answered["label"].tolist() == model.predict(table).tolist()
    assert_array_equal(answered["low"], model.predict_proba(table)[:, 1])


def test_an_index_and_a_pipeline_take_their_own_arguments():
    index, pipeline = kn.Index(X), make_pipeline(StandardScaler(), kn.KNeighborsRegressor()).fit(X, X[:, :2])
    distances, rows = Replicated(index).search(QUERIES, k=4)
    assert (rows.chunks, rows.dtype) == (((0, 20, 0, 30), (4,)), np.int64)
    assert_array_equal(dask.compute(distances, rows), index.search(X, 4))
    assert_array_equal(Replicated(pipeline).predict(QUERIES), pipeline.predict(X))
    graph = kn.KNeighborsTransformer(n_neighbors=2).fit(X)
    assert_array_equal(Replicated(graph).transform(QUERIES).compute().toarray(), graph.transform(X).toarray())


def test_a_model_is_not_sent_with_each_partition():
    class Traveller:
        """Answers with the identity of its copy."""

        def __setstate__(self, state):
            self.copy = np.random.default_rng().integers(2**62)

        def __getstate__(self):
            return True

        def predict(self, rows):
            return np.full(len(rows), self.copy)

    assert len(np.unique(Replicated(Traveller()).predict(da.ones((30, 1), chunks=1)).compute())) <= 2


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="A str cannot answer"):
        Replicated("model.knn")
    copies = Replicated(kn.Index(X))
    assert not hasattr(copies, "predict")
    with pytest.raises(TypeError, match="give a Dask array"):
        copies.search(X)
    with pytest.raises(ValueError, match="has 2 columns"):
        copies.search(QUERIES[:, :2])
    with pytest.raises(ValueError, match=r"partition 3 of the queries: Q contains NaN, at row 29"):
        copies.search(da.where(X[-1, 0] == QUERIES, np.nan, QUERIES))[0].compute()
