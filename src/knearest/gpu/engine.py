"""The engine on tensors: scores tiles of rows on the device, and offers the collector what they cannot rule out.

A *shortlist* of each query's best scores is kept on the device through all tiles, and read once. Confirming it gives
the query a bound. If even the shortlist's worst score lies beyond that bound, so does every row left out, and the
query is done. The other queries, and those of a radius search, get a *sweep*, which offers every row within the
bound, however many there are.
"""

import math
import threading
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from knearest.compiled.jit import kernel
from knearest.compiled.threads import run_spans
from knearest.gpu.halves import Halves, product
from knearest.search.collector import Collector, begin, finish, is_due, offer, settle, state_of
from knearest.search.coordinates import Points
from knearest.search.engine import Engine, padded

GROUP = 32  # scores that are judged by their best one, so that only the product and one reduction touch them all
SPARE = 32  # places on a shortlist beyond 2k; more spares a few queries the sweep, and slows every tile
AT_ONCE = 4  # batches on the device: it works on one while the processor confirms the others
TILE_BYTES, CPU_TILE_BYTES = 2**29, 2**23  # of scores; large enough on a card to hide the cost of a launch
HOT_GROUPS = 2**15  # a sweep reads this many groups at a time, which bounds its memory under masses of ties
SAMPLE = 255


@kernel
def _begin_all(collector: Collector, queries: np.ndarray) -> None:
    """Start some queries on empty lines. They keep their limits."""
    for query in queries:
        state = begin(collector, query)
        state.found = state.dropped = 0


@kernel
def _offer_all(collector: Collector, queries: np.ndarray, rows: np.ndarray, costs: np.ndarray) -> None:
    for at, query in enumerate(queries):
        state = state_of(collector, query)
        if costs[at] <= state.bound:
            offer(collector, state, query, costs[at], rows[at])
            if is_due(state):
                settle(collector, query, query)


@kernel
def _finish_all(collector: Collector, queries: np.ndarray) -> None:
    for query in queries:
        finish(collector, query, query)


def memory_for(device: torch.device) -> tuple[int, float]:
    """The bytes for one tile, and for rows that stay on the device."""
    if device.type == "cpu":
        return CPU_TILE_BYTES, math.inf
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free = torch.cuda.mem_get_info(device)[0] + cached
    # The rows get one half. In the other, each batch has 16 tiles' room for its temporaries, which grow with k.
    return min(TILE_BYTES, free // (2 * 16 * AT_ONCE)), free / 2


def _on_host(values: Tensor) -> np.ndarray:
    return values.flatten().contiguous().cpu().numpy()


class TensorScan(Engine):
    most_threads, batch_bytes, all_batches_bytes = AT_ONCE, 2**27, AT_ONCE * 2**27

    def __init__(self, points: Points, device: torch.device) -> None:
        self.geometry, self.width, self.device = points.geometry, points.columns, device
        self.rows = np.arange(points.count, dtype=np.int32) if points.rows is None else points.rows
        self.halves = halves = Halves(points.sample(min(SAMPLE, points.count)), device)
        self.turns = threading.Semaphore(AT_ONCE)  # also among several callers' searches
        self.tile_bytes, room = memory_for(device)
        shape = padded(points.count, GROUP), halves.width
        self.work_a_query = math.prod(shape) * 32 if device.type == "cpu" else math.prod(shape) // 256 + 10**4
        # Lines that do not fit stay on the host, and cross a tile at a time.
        self.lines = torch.empty(shape, dtype=torch.float16, device=device if 2 * math.prod(shape) <= room else "cpu")

        @torch.inference_mode()  # the caller may be in it, and no thread outside it could then write the lines
        def encode(start: int, stop: int) -> None:
            if points.rows is None:
                self.lines[start:stop] = halves.rows(points.span(start, stop))
            else:
                array, chosen = points.source(points.rows[start:stop])
                self.lines[start:stop] = halves.rows(array[chosen])

        run_spans(encode, points.count, self.tile_bytes // (32 * halves.width), min(points.threads, AT_ONCE))
        if self.lines.is_cuda:  # searches may run on other streams
            torch.cuda.synchronize(device)

    def _tiles(self, queries: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Each tile's first place, and its scores as (queries, GROUP, groups). Padding scores −∞."""
        size = padded(1 + self.tile_bytes // (4 * (len(queries) + 2 * self.halves.width)), GROUP)
        for first in range(0, len(self.lines), size):
            scores = product(queries, self.lines[first : first + size].to(self.device))
            scores[:, len(self.rows) - first :] = -math.inf
            yield first, scores.view(len(queries), GROUP, -1)

    def _shortlist(self, queries: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Each query's best scores, best first, and their places. Nothing here waits for a result."""
        best = torch.empty((len(queries), 0), dtype=torch.float32, device=self.device)
        places, members = best.long(), torch.arange(GROUP, device=self.device)[:, None]
        for first, scores in self._tiles(queries):
            groups = scores.shape[2]
            # A score in any other group is no better than the `length` that lead these.
            leading = scores.amax(dim=1).topk(min(length, groups), sorted=False).indices
            inside = (leading[:, None] + members * groups).flatten(1)
            best = torch.cat([best, scores.flatten(1).gather(1, inside)], dim=1)
            best, kept = best.topk(min(length, best.shape[1]))
            places = torch.cat([places, inside + first], dim=1).gather(1, kept)
        return best, places

    def _try_shortlists(self, collector: Collector, points: np.ndarray, length: int) -> np.ndarray:
        """Confirm every query's shortlist. Returns the queries for which a row left out may still count."""
        with self.turns:
            queries, norms = self.halves.queries(points)
            scores, places = self._shortlist(queries, length)
            costs, rows = _on_host(self.halves.least_costs(scores, norms)), self.rows[_on_host(places)]
        numbers = np.arange(len(points))
        _begin_all(collector, numbers)
        _offer_all(collector, numbers.repeat(length), rows, costs)
        _finish_all(collector, numbers)
        return numbers[costs[length - 1 :: length] <= collector.states["bound"]]

    def _sweep(self, collector: Collector, points: np.ndarray, numbers: np.ndarray) -> None:
        """Offer some queries every row within their bounds, which tighten from tile to tile."""
        _begin_all(collector, numbers)  # a shortlist's rows will come again
        with self.turns:
            queries, norms = self.halves.queries(points[numbers])
            for first, scores in self._tiles(queries):
                floors = self.halves.floors(collector.states["bound"][numbers], norms)
                for hot in (scores.amax(dim=1) > floors).nonzero().split(HOT_GROUPS):
                    lines, groups = hot.unbind(dim=1)
                    values = scores[lines, :, groups]
                    hits, members = (values > floors[lines]).nonzero(as_tuple=True)
                    lines, places = lines[hits], first + members * scores.shape[2] + groups[hits]
                    costs = self.halves.least_costs(values[hits, members], norms[lines, 0])
                    _offer_all(collector, numbers[_on_host(lines)], self.rows[_on_host(places)], _on_host(costs))
        _finish_all(collector, numbers)

    def collect(self, collector: Collector, points: np.ndarray, homes: np.ndarray) -> None:
        length = 2 * collector.k + SPARE
        waiting = self._try_shortlists(collector, points, length) if length < len(self.rows) else np.arange(len(points))
        if waiting.size:
            self._sweep(collector, points, waiting)
