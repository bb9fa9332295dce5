"""The tasks of a query: each block visits every shard, and what they find is merged in a tree."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import dask.array as da
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from knearest.dask.cluster import in_partition, task_name
from knearest.dask.partitions import Partitions, graph_of, lazy_arrays, with_layer
from knearest.dask.shards import Shard
from knearest.dask.training import Fitted

FAN_IN = 8  # partial results in memory for one merge


class Steps(NamedTuple):
    prepare: Callable[[int, Any], Any]  # a block's number and the block, to queries
    search: Callable[[Shard, Any], Any]
    merge: Callable[..., Any]  # several results of `search` or `merge`, in the order of their shards, to one
    finish: Callable[[Any], Sequence[Any]]  # to a list of arrays


def _naming_errors(function: Callable[..., Any], block: int, *arguments: Any) -> Any:
    with in_partition(block, "the queries"):
        return function(*arguments)


def query_shards(fitted: Fitted, queries: Partitions | None, steps: Steps, like: Sequence[Any]) -> list[da.Array]:
    """Lazy arrays, one for each that `steps.finish` returns. With no `queries`, each shard's rows are a block."""
    shards = fitted.shards
    if any(shard.cancelled() for shard in shards):
        raise CancelledError(
            "A shard is gone, with its worker or its client, and Dask cannot rebuild it. Fit again; "
            "shards recover if they were read from storage, but not if they were scattered."
        )
    source, name = task_name("own-rows" if queries is None else "block"), task_name("search")
    if queries is None:
        sizes: Sequence[float] = fitted.sizes
        tasks = [Task((source, at), Shard.rows, shard) for at, shard in enumerate(shards)]
        graph = with_layer(HighLevelGraph({}, {}), source, tasks)
    else:
        sizes = queries.sizes
        tasks = [Task((source, at), steps.prepare, at, TaskRef(block.key)) for at, block in enumerate(queries.blocks)]
        graph = with_layer(graph_of(queries), source, tasks)

    blocks, tasks = range(len(sizes)), []
    for block in blocks:
        for at, shard in enumerate(shards):
            rows = None if queries is None and at == block else TaskRef((source, block))
            tasks.append(Task((name, block, at), _naming_errors, steps.search, block, shard, rows))
    graph = with_layer(graph, name, tasks)

    parts = len(shards)
    while parts > 1:
        below, name = name, task_name("merge")
        groups = [range(first, min(first + FAN_IN, parts)) for first in range(0, parts, FAN_IN)]
        tasks = [
            Task((name, block, at), steps.merge, *(TaskRef((below, block, part)) for part in group))
            for block in blocks
            for at, group in enumerate(groups)
        ]
        graph, parts = with_layer(graph, name, tasks), len(groups)

    last = task_name("answer")
    tasks = [Task((last, block), _naming_errors, steps.finish, block, TaskRef((name, block, 0))) for block in blocks]
    return lazy_arrays(with_layer(graph, last, tasks), last, sizes, like)
