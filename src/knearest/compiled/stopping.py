"""Ends long work soon after Ctrl-C, or after an error elsewhere in the same job, on whichever thread it runs.

Python code calls `checkpoint`, and kernels call `calls.poll`. A job is represented by the list of its errors.
"""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar

Job = list[BaseException]

_jobs: ContextVar[tuple[Job, ...]] = ContextVar("jobs", default=())
enclosing_jobs = _jobs.get


@contextmanager
def working_for(jobs: tuple[Job, ...]) -> Iterator[None]:
    token = _jobs.set(jobs)
    try:
        yield
    finally:
        _jobs.reset(token)


def checkpoint() -> None:
    """Raise if a job that this thread works for has failed. On the main thread, any call lets Python hear Ctrl-C."""
    if any(_jobs.get()):
        raise CancelledError
