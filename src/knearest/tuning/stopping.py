"""Lets Ctrl-C end a fit at once, although views are tuned on other threads and one LAPACK call may take seconds.

The main thread only waits. Once it has left, the work ends at its next `checkpoint`.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from knearest.compiled.threads import run_sheltered, run_tasks

Result = TypeVar("Result")

_caller_left: ContextVar[threading.Event] = ContextVar("caller_left")


def run_stoppable(work: Callable[[], Result]) -> Result:
    left, context = threading.Event(), copy_context()
    context.run(_caller_left.set, left)
    try:
        return run_sheltered(context.run, work)
    finally:
        left.set()


def side_by_side(jobs: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """Each job's result. Their checkpoints answer to the same caller as this thread's."""
    results: list[Any] = [None] * len(jobs)
    contexts = [copy_context() for _ in jobs]

    def run(place: int) -> None:
        results[place] = contexts[place].run(jobs[place])

    run_tasks(run, range(len(jobs)), threads)
    return results


def checkpoint() -> None:
    if (left := _caller_left.get(None)) is not None and left.is_set():
        raise CancelledError
