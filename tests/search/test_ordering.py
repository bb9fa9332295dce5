import numpy as np
import pytest
from numba import njit

from knearest.compiled.memory import pointer
from knearest.search.ordering import kth_at_most, sort_pairs, spare_for


@njit
def kth_then_sort(keys, rows, k, spare):
    kth = kth_at_most(pointer(keys, 0), len(keys), k, pointer(spare, 0))
    sort_pairs(pointer(keys, 0), pointer(rows, 0), len(keys), pointer(spare, 0))
    return kth


KEYS = {
    "distinct": lambda rng, count: rng.random(count),
    "tied": lambda rng, count: rng.choice([0, 5e-324, 1, np.inf], count),
    "a bit apart": lambda rng, count: 1 + rng.integers(0, 9, count) * 2.0**-52,
    "descending": lambda rng, count: np.arange(count, 0.0, -1),
}


@pytest.mark.parametrize("kind", KEYS)
def test_pairs_sort_as_numpy_sorts_them(kind):
    rng = np.random.default_rng(0)
    for count in [*range(1, 70), 1000, 100_000]:
        keys, rows = KEYS[kind](rng, count), (2**31 - 1 - rng.permutation(count)).astype(np.int32)
        order, k = np.lexsort((rows, keys)), rng.integers(1, count + 1)
        expected = keys[order], rows[order]
        kth = kth_then_sort(keys, rows, k, spare_for(count))
        np.testing.assert_array_equal((keys, rows), expected)
        assert keys[k - 1] <= kth <= keys[k - 1] * (1 + 2e-6) + 1e-300
