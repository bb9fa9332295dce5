import numpy as np
import pytest
from scipy import sparse

from knearest.search import twins


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_twins_are_linked_across_spans(form, monkeypatch):
    monkeypatch.setattr(twins, "SPAN_BYTES", 1000)
    X = np.random.default_rng(0).integers(3, size=(2000, 3)).astype(float)
    found = twins.find_twins(form(X), threads=2)
    _, first_rows, sizes = np.unique(X, axis=0, return_index=True, return_counts=True)
    np.testing.assert_array_equal(found.first_rows(), np.sort(first_rows))
    np.testing.assert_array_equal(found.sizes, sizes[np.argsort(first_rows)])
    np.testing.assert_array_equal(X[found.first_rows()][found.point_of_row], X)
