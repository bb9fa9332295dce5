"""Takes Dask collections apart into blocks of whole rows, and puts lazy results together."""

from collections.abc import Mapping, Sequence
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from knearest.dask.cluster import task_name


class Partitions(NamedTuple):
    blocks: list[Any]  # each a `Delayed`
    sizes: tuple[float, ...]  # NaN where Dask does not know


def is_lazy(X: Any) -> bool:
    return hasattr(X, "to_delayed")


def partitions_of(X: Any, most_rows: int | None = None) -> Partitions:
    """The blocks of a Dask array or data frame, or of rows in memory. Those of known size are cut to `most_rows`."""
    if not is_lazy(X):
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        spans = _spans(count, most_rows)
        blocks = [delayed(lines_of(X, span), name=task_name("rows"), traverse=False) for span in spans]
        return Partitions(blocks, tuple(span.stop - span.start for span in spans))
    if not isinstance(X, da.Array):
        blocks = X.to_delayed()
        return Partitions(blocks, (np.nan,) * len(blocks))
    chunks: dict[int, Any] = {axis: -1 for axis in range(1, X.ndim) if X.numblocks[axis] > 1}
    if not np.isnan(X.shape[0]):
        if chunks:  # whole rows, in blocks no larger than they were
            most_rows = min(most_rows or X.shape[0], max(1, max(X.chunks[0]) // X.numblocks[1]))
        chunks[0] = tuple(span.stop - span.start for size in X.chunks[0] for span in _spans(size, most_rows))
    X = X.rechunk(chunks)
    return Partitions(X.to_delayed().ravel().tolist(), X.chunks[0])


def lines_of(block: Any, span: slice) -> Any:
    return getattr(block, "iloc", block)[span]


def _spans(count: int, most: int | None) -> list[slice]:
    pieces = max(1, -(-count // (most or count or 1)))
    return [slice(count * at // pieces, count * (at + 1) // pieces) for at in range(pieces)]


def with_layer(graph: HighLevelGraph, name: str, tasks: Sequence[Task]) -> HighLevelGraph:
    """`graph` and then `tasks`, which may use anything in it."""
    layers: Mapping[str, Any] = {**graph.layers, name: {task.key: task for task in tasks}}
    return HighLevelGraph(layers, {**graph.dependencies, name: set(graph.layers)})


def graph_of(partitions: Partitions) -> HighLevelGraph:
    return HighLevelGraph.from_collections(task_name("queries"), {}, partitions.blocks)


def lazy_arrays(graph: HighLevelGraph, name: str, sizes: Sequence[float], like: Sequence[Any]) -> list[da.Array]:
    """Each task `(name, block)` gives a list of arrays. Joins these into lazy arrays, typed and shaped as `like`."""
    arrays = []
    for place, example in enumerate(like):
        result, across = task_name("result"), (0,) * (example.ndim - 1)
        tasks = [Task((result, at, *across), getitem, TaskRef((name, at)), place) for at in range(len(sizes))]
        chunks = (tuple(sizes), *((size,) for size in example.shape[1:]))
        arrays.append(da.Array(with_layer(graph, result, tasks), result, chunks, meta=example[:0]))
    return arrays
