"""A fitted model that fits on every worker, for queries that do not."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed
from dask.task_spec import Task, TaskRef

from knearest.dask.cluster import current_client, in_partition, send, task_name, with_threads
from knearest.dask.partitions import Partitions, graph_of, is_lazy, lazy_arrays, lines_of, partitions_of, with_layer

# Each of these takes rows, and returns one or more arrays with a line for each.
METHODS = {
    *("predict", "predict_proba", "predict_log_proba", "predict_set", "predict_interval", "is_far"),
    *("decision_function", "score_samples", "transform", "kneighbors", "search"),
}

Call = Callable[[Any, Any], Any]


class Replicated:
    """Sends a fitted model to the workers once, and answers for Dask arrays and data frames, a partition at a time.

    The model is any estimator, a pipeline or an `Index`. Its methods that answer row by row (`predict`,
    `predict_proba`, `predict_set`, `predict_interval`, `kneighbors`, `search`, `transform` and the like) take the same
    arguments here, and return lazy Dask arrays with a chunk for each partition. A call answers for the first row at
    once, to learn the result's type and shape. Later changes to the model do not reach the workers.

    >>> model = Replicated(knearest.load("credit.knn"))  # doctest: +SKIP
    >>> loans = dask.dataframe.read_parquet("loans/")  # doctest: +SKIP
    >>> loans["risk"] = model.predict_proba(loans)[:, 1]  # doctest: +SKIP
    """

    def __init__(self, model: Any) -> None:
        self._methods = {name for name in METHODS if hasattr(model, name)}
        if not self._methods:
            raise TypeError(f"A {type(model).__name__} cannot answer queries; give a fitted estimator or an Index.")
        self._model = send(current_client(), model)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in METHODS or name not in self._methods:
            raise AttributeError(f"This replicated model has no method {name!r} that answers row by row.")
        return partial(self._map, name)

    def _map(self, method: str, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_lazy(X):
            raise TypeError(f"X is a {type(X).__name__}; give a Dask array or data frame, or call the model itself.")
        partitions, call = partitions_of(X), partial(_call, method, arguments, options)
        first = self._first_answer(partitions, call)
        like, name = [array[:0] for array in _arrays(first)], task_name(method.replace("_", "-"))
        tasks = [
            Task((name, number), partial(_answer, call, like, number), self._model, TaskRef(block.key))
            for number, block in enumerate(partitions.blocks)
        ]
        arrays = lazy_arrays(with_layer(graph_of(partitions), name, tasks), name, partitions.sizes, like)
        return type(first)(arrays) if isinstance(first, list | tuple) else arrays[0]

    def _first_answer(self, partitions: Partitions, call: Call) -> Any:
        for block in partitions.blocks:
            answer = delayed(partial(_answer_one, call), name=task_name("first"), pure=False)(self._model, block)
            if (first := self._model.client.compute(answer, sync=True)) is not None:
                return first
        raise ValueError("X has no rows; give at least one.")


def _call(method: str, arguments: tuple[Any, ...], options: dict[str, Any], model: Any, rows: Any) -> Any:
    if hasattr(model, "n_jobs"):
        model = with_threads(model, model.n_jobs)
    return getattr(model, method)(rows, *arguments, **options)


def _arrays(answer: Any) -> list[Any]:
    """Data frames become arrays; sparse graphs stay sparse."""
    parts = answer if isinstance(answer, list | tuple) else [answer]
    return [part if hasattr(part, "tocsr") else np.asarray(part) for part in parts]


def _answer_one(call: Call, model: Any, block: Any) -> Any:
    return call(model, lines_of(block, slice(1))) if block.shape[0] else None


def _answer(call: Call, like: list[Any], number: int, model: Any, block: Any) -> list[Any]:
    with in_partition(number, "the queries"):
        return _arrays(call(model, block)) if block.shape[0] else like
