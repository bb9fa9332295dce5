"""An engine, and the account of its searches that says when a new one would pay."""

import math
from contextlib import suppress

import numpy as np

from knearest.metrics.geometry import Geometry
from knearest.search.coordinates import Points
from knearest.search.engine import Engine, OutOfRangeError
from knearest.search.plain import Plain
from knearest.search.planner import choose_engine, gpu_package, waits_for_queries

LEAST_QUERIES = 4  # a call with fewer takes about as long, since it waits for memory
BUILD_PASSES = 12  # a build takes as long as measuring every row for so many queries


class Plan:
    """The engine for the given `rows` of `data` (or all) and so many `queries`. It may follow an `earlier` plan."""

    def __init__(
        self,
        data: np.ndarray,
        rows: np.ndarray | None,
        geometry: Geometry | None,
        device: str,
        queries: float,
        threads: int,
        earlier: "Plan | None",
    ) -> None:
        self.data, self.queries, self.most_queries, self.added_rows_measured = data, queries, math.inf, 0
        self.engine: Engine
        if geometry is not None:
            if device != "cpu":
                self.engine = gpu_package().make_engine(Points(data, rows, geometry, threads, keep=False), device)
                return
            with suppress(OutOfRangeError):
                present = earlier.engine if earlier and earlier.data is data else None
                queries = queries if waits_for_queries(data, geometry, device) else math.inf
                self.engine, self.most_queries = choose_engine(Points(data, rows, geometry, threads), queries, present)
                return
        self.engine = Plain(np.arange(len(data)) if rows is None else rows, data.shape[1])

    def count_search(self, queries: int, added_rows: int) -> None:
        """`added_rows` came after the plan, so each query measures them all."""
        self.queries += max(queries, LEAST_QUERIES)
        self.added_rows_measured += queries * added_rows

    def is_outgrown(self, more_queries: int = 0) -> bool:
        """Whether the searches so far, and some more, would have paid for a new plan."""
        return self.queries + more_queries > self.most_queries or self.added_rows_measured > BUILD_PASSES * len(
            self.data
        )
