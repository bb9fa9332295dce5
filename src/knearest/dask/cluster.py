"""The client, and what a task needs to know of its worker."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, TypeVar

import dask
from distributed import Client, Future, get_client, get_worker
from distributed.protocol import pickle

Model = TypeVar("Model")


def current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Start one first: distributed.Client() for this machine, or Client(ADDRESS)."
        ) from None


def task_name(what: str) -> str:
    """Dask groups tasks, and learns how long they take, by the words before the token."""
    return f"knearest-{what}-{uuid.uuid4().hex}"


def send(client: Client, model: Any) -> Future:
    """A model that each worker fetches once. Unlike scattered data, it outlives any worker: the scheduler has it."""
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):  # it would advise scattering
        return client.submit(pickle.loads, pickle.dumps(model), key=task_name("model"))


def task_threads(n_jobs: int | None) -> int:
    """`n_jobs`, or for None this task's share of its worker's threads, so that a few large tasks still use them all."""
    if n_jobs is not None:
        return n_jobs
    state = get_worker().state
    return max(1, state.nthreads // max(1, state.executing_count))


def with_threads(model: Model, n_jobs: int | None) -> Model:
    """A shallow copy for one task. Other tasks are using the original."""
    own: Any = copy(model)
    own.n_jobs = task_threads(n_jobs)
    return own


@contextmanager
def in_partition(number: int, of: str) -> Iterator[None]:
    """An error's row numbers count from the start of a partition, so say which."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In partition {number} of {of}: {error}") from error
