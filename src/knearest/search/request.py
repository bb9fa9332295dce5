"""One call's queries, and what they are to be searched in and with."""

from typing import Any, NamedTuple

from knearest.compiled.threads import thread_count
from knearest.search.inputs import as_matrix
from knearest.search.store import Store


class Request(NamedTuple):
    store: Store
    queries: Any  # an array or a CSR matrix; the store checks the values, a batch at a time
    leave_out: bool  # the queries are the store's own rows, and none is its own neighbour
    threads: int


def new_request(store: Store, Q: Any, n_jobs: int | None) -> Request:
    queries = store.data if Q is None else as_matrix(Q, "Q", store.data.shape[1])
    if not (count := queries.shape[0]):
        raise ValueError(f"Q is empty, with shape {queries.shape}; give at least one query.")
    # One query has use for threads only to build an engine, and counting the cores would add a tenth to its time.
    return Request(store, queries, Q is None, 1 if count == 1 and store.is_built else thread_count(n_jobs))
