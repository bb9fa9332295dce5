"""The benchmark's check must catch each way of being wrong, or its "exact" means nothing."""

import numpy as np
import pytest

from benchmarks.oracle import Oracle
from benchmarks.workloads import Workload

ROWS = np.array([[0.0], [2], [2], [5], [9]])


@pytest.fixture
def oracle():
    return Oracle(Workload("line", "main", k=3, load=tuple), ROWS, np.array([[0.0]]))


@pytest.mark.parametrize(
    ("distances", "rows", "fault"),
    [
        ([0, 2, 2], [0, 1, 2], None),
        ([0, 2, 2], [0, 2, 1], "ties out of row order"),
        ([0, 2, 2], [0, 1, 1], "not k distinct rows"),
        ([0, 2, 2], [0, 1, 3], "wrong neighbours"),
        ([0, 2, 2.0000002], [0, 1, 2], "wrong distances"),
    ],
)
def test_faults(oracle, distances, rows, fault):
    assert oracle.fault(np.array([distances]), [np.array(rows)]) == fault


@pytest.mark.parametrize(("rows", "found"), [([2, 1, 0], 3), ([0, 1, 4], 2), ([0, 0, -1], 1), ([0, 1, 5], 2)])
def test_recall_ignores_order_repeats_and_sentinels(oracle, rows, found):
    assert oracle.recall([np.array(rows)]) == found / 3
