from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from shapes import problem

import knearest
from knearest import Index, ModelFileError
from knearest.storage.container import write


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (np.asfortranarray, {}),
        (np.float32, {"metric": "minkowski", "p": np.inf, "metric_params": {"w": [1, 0, 2, 3]}}),
        (np.uint8, {"metric": "gower", "metric_params": {"categorical": [1]}}),
        (np.array, {"metric": "mahalanobis", "metric_params": {"V": np.eye(4) + 1}}),
        (np.array, {"metric": "jaccard"}),
        (sparse.csc_array, {"metric": "cosine"}),
    ],
)
def test_a_loaded_index_answers_bit_for_bit(tmp_path, form, options):
    X, Q = problem("grid", 200, 4)
    index = Index(form(X), **options)
    index.add(form(X[:9] * 3))
    index.save(tmp_path / "rows.knn")
    loaded = knearest.load(tmp_path / "rows.knn")
    assert (loaded.metric, loaded.data.dtype) == (index.metric, index.data.dtype)
    np.testing.assert_array_equal(loaded.search(Q, 5), index.search(Q, 5))


@pytest.mark.parametrize(("name", "distances"), [("dense", [1, 4]), ("sparse", [1, 5])])
def test_version_1_always_opens(name, distances):
    found = knearest.load(Path(__file__).with_name(f"{name}-index-v1.knn")).search([[0, 0]], 2)
    assert (found[0].tolist(), found[1].tolist()) == ([distances], [[1, 0]])


def test_a_function_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="holds no code"):
        Index([[0]], lambda a, b: 0).save(tmp_path / "rows.knn")


@pytest.mark.parametrize(
    ("metadata", "arrays"),
    [
        ({}, {"rows": np.array([[np.nan]])}),
        ({}, {"rows": np.zeros(3)}),
        ({"metric": "other"}, {"rows": np.eye(2)}),
        ({"parameters": ["w"]}, {"rows": np.eye(2), "parameter.w": np.ones(1)}),
        ({"shape": [1, 2]}, {"values": np.ones(1), "columns": np.array([9]), "offsets": np.array([0, 1])}),
        ({"shape": [2, 2]}, {"values": np.ones(1), "columns": np.array([0]), "offsets": np.array([0, 5, 1])}),
    ],
)
def test_unsound_contents_are_refused(tmp_path, metadata, arrays):
    write(tmp_path / "rows.knn", "index", {"metric": "euclidean", "parameters": [], **metadata}, arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        knearest.load(tmp_path / "rows.knn")
