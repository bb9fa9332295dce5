"""The engine that rules nothing out. It serves the metrics with no geometry, and rows added since the last build."""

import numpy as np

from knearest.compiled.jit import kernel, routine
from knearest.search.collector import Collector, measure, trim
from knearest.search.engine import Engine

BLOCK_BYTES = 2**16  # of rows that stay in cache while every query passes over them


@routine
def _trim(collector: Collector, query: int, final: bool) -> None:
    trim(collector, query, collector.states[query], final)


@kernel
def _measure_all(collector: Collector, rows: np.ndarray) -> None:
    block = max(16, BLOCK_BYTES // collector.ruler.row_bytes)
    for first in range(0, len(rows), block):
        for query in range(len(collector.states)):
            state = collector.states[query]
            for row in rows[first : first + block]:
                measure(collector, query, state, row)
                if state.found == collector.distances.shape[1]:
                    _trim(collector, query, False)
            if first + block >= len(rows):
                _trim(collector, query, True)


class Plain(Engine):
    best_batch = 256

    def __init__(self, rows: np.ndarray, columns: int) -> None:
        self.rows = rows
        self.work_a_query = len(rows) * (columns + 32) * 64

    def slots(self, queries: int) -> int:
        return 0

    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        _measure_all(collector, self.rows)
