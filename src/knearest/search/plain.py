"""The engine that rules nothing out. It serves the metrics with no geometry, and rows added since the last build."""

import numpy as np

from knearest.compiled.jit import fixed_kernel
from knearest.compiled.memory import pointer
from knearest.search.collector import Collector, confirm, state_of, trim
from knearest.search.engine import Engine

BLOCK_BYTES = 2**16  # of rows that stay in cache while every query passes over them


@fixed_kernel
def _measure_all(collector: Collector, rows: np.ndarray) -> None:
    block, room = max(16, BLOCK_BYTES // collector.ruler.row_bytes), collector.distances.shape[1]
    for first in range(0, len(rows), block):
        for query in range(len(collector.states)):
            state, at, stop = state_of(collector, query), first, min(first + block, len(rows))
            while at < stop:
                count = min(stop - at, room - state.found)
                confirm(collector, query, state, pointer(rows, at), count)
                at += count
                if at == len(rows) or 2 * state.found > room + collector.quota:
                    trim(collector, query, state, at == len(rows))


class Plain(Engine):
    """It offers no candidates, so it can also follow another engine on the same collector."""

    best_batch, most_slots = 256, 0

    def __init__(self, rows: np.ndarray, columns: int) -> None:
        self.rows = rows.astype(np.int64, copy=False)
        self.work_a_query = len(rows) * (columns + 32) * 64

    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        _measure_all(collector, self.rows)
