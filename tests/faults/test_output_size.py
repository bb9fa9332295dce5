"""A result that cannot fit in memory is refused before it is made, and one that can is not."""

import numpy as np
import pytest

import knearest as kn
from knearest.search import limits, results

X = np.random.default_rng(0).normal(size=(2000, 3))


@pytest.fixture
def one_megabyte(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_FITS", 0)
    monkeypatch.setattr(limits, "memory_size", lambda: 10**6)


def test_too_many_neighbours_for_any_machine():
    with pytest.raises(MemoryError, match=r"1,000 neighbours for each of 10,000,000,000 queries .* 160,000\.0 GB"):
        kn.Index(X).search(np.broadcast_to(X[0], (10**10, 3)), 1000)


def test_the_limit_is_sixteen_bytes_a_neighbour(one_megabyte):
    model = kn.NearestNeighbors().fit(X)
    assert model.kneighbors(X, 31)[1].shape == (2000, 31)
    with pytest.raises(MemoryError, match="lower k"):
        model.kneighbors(X, 32)


@pytest.mark.parametrize("rows", [X, np.repeat(X[:4], 500, axis=0)], ids=["distinct", "duplicates"])
@pytest.mark.parametrize("radius", [np.inf, 100])
def test_a_far_too_large_radius_is_refused_before_the_search(rows, radius, one_megabyte, monkeypatch):
    monkeypatch.setattr(results.RaggedRows, "take", lambda *_: pytest.fail("the search began"))
    with pytest.raises(MemoryError, match="shrink the radius"):
        kn.Index(rows).within(None, radius)


def test_a_few_crowded_queries_are_judged_by_their_real_size(one_megabyte):
    index, radii = kn.Index(X), np.zeros(2000)
    radii[:10] = np.inf
    assert index.within_flat(X, radii)[0][-1] == 10 * 2000 + 1990
    radii[:20] = np.inf
    with pytest.raises(MemoryError, match="shrink the radius"):
        index.within_flat(X, radii)


def test_a_vote_keeps_no_neighbours_and_so_has_no_such_limit(one_megabyte):
    model = kn.RadiusNeighborsRegressor(np.inf).fit(X, X[:, 0])
    np.testing.assert_allclose(model.predict(X[:100]), X[:, 0].mean())


def test_a_bad_query_among_the_probes_is_named_by_its_own_row(one_megabyte):
    with pytest.raises(ValueError, match="row 1999"):
        kn.Index(X).within(np.vstack([X[:-1], [np.nan] * 3]), 0.1)
