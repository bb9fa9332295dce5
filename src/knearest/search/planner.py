"""The one place that chooses an engine."""

from typing import Any

import numpy as np

from knearest.metrics.geometry import NORMS, Geometry, Space
from knearest.search.coordinates import coordinates_of
from knearest.search.engine import Engine, OutOfRangeError
from knearest.search.inverted import Inverted
from knearest.search.plain import Plain
from knearest.search.scan import Scan
from knearest.search.tree import Tree


def prefers_tree(points: np.ndarray) -> bool:
    return points.shape[1] < 12


def choose_engine(data: np.ndarray, rows: np.ndarray | None, geometry: Geometry | None, threads: int) -> Engine:
    """The engine for the given `rows` of `data`, or all."""
    if geometry is not None:
        points = coordinates_of(data, geometry, threads)
        kind = Tree if geometry.space in NORMS and prefers_tree(points) else Scan
        try:
            return kind(points, rows, geometry, threads)
        except OutOfRangeError:
            pass
    return Plain(np.arange(len(data), dtype=np.int32) if rows is None else rows, data.shape[1])


def choose_sparse_engine(data: Any, rows: np.ndarray, geometry: Geometry | None) -> Engine:
    """The engine for the given `rows` of a CSR matrix."""
    if geometry is not None and geometry.faithful and geometry.space in (Space.L1, Space.L2):
        return Inverted(data, rows, geometry, unit=geometry.embed is not None)
    return Plain(rows, 16 * data.nnz // data.shape[0])


def should_rebuild(data: np.ndarray, tail: Engine, queries: int) -> bool:
    """Whether measuring the added rows for this many queries costs more than building anew."""
    return queries * tail.work_a_query > len(data) * (data.shape[1] + 32) * 128
