"""Runs short GIL-free calls on a thread pool that survives forks, concurrent callers and Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from numbers import Integral
from typing import Any, TypeVar

from knearest.compiled.stopping import Job, checkpoint, enclosing_jobs, working_for

Task = TypeVar("Task")
Result = TypeVar("Result")

MOST_THREADS = 1024
CORES = os.cpu_count() or 1


def thread_count(n_jobs: int | None) -> int:
    """The threads to use: `n_jobs` as in joblib, or for None every allowed core, up to OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else CORES
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs is {n_jobs!r}; give a number of threads, or None or -1 for every core.")
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    """Sizes are tight, since a pool also starts a thread whenever its idle ones are slow to wake."""
    return ThreadPoolExecutor(size, thread_name_prefix="knearest")


_blas_lock, _blas_limits = threading.Lock(), ExitStack()
_blas_users: list[Any] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads
    os.register_at_fork(
        before=_blas_lock.acquire, after_in_parent=_blas_lock.release, after_in_child=_blas_lock.release
    )


@cache
def _blas_libraries(module: str) -> Any:
    from threadpoolctl import ThreadpoolController  # slow to load, and seldom needed

    import_module(module)
    return ThreadpoolController()


@contextmanager
def one_blas_thread(module: str = "numpy") -> Iterator[None]:
    """Hold BLAS to one thread, including any BLAS of its own that `module` loads.

    Its threads would spin on the cores that ours need, and could change the rounding. The limit is the whole
    process's, so of overlapping users the first sets it and the last restores it.
    """
    libraries = _blas_libraries(module)
    with _blas_lock:
        if libraries not in _blas_users:
            _blas_limits.enter_context(libraries.limit(limits=1, user_api="blas"))
        _blas_users.append(libraries)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.remove(libraries)
            if not _blas_users:
                _blas_limits.close()


def _fulfil(future: Future, jobs: tuple[Job, ...], call: Callable[..., Any], *arguments: Any) -> None:
    """Callers make the future before they ask for a thread, so they can cancel it even if the asking fails."""
    if future.set_running_or_notify_cancel():
        try:
            with working_for(jobs):
                future.set_result(call(*arguments))
        except BaseException as error:
            future.set_exception(error)


def run_sheltered(call: Callable[..., Result], *arguments: Any) -> Result:
    """Run `call` off the main thread, so that Ctrl-C ends the wait for it at once, and never lands inside it.

    That suits work which cannot be stopped at short notice: an interrupted compiler may crash the process, and one
    call to LAPACK may take seconds. Once the wait has ended, the work ends at its next checkpoint.
    """
    if threading.current_thread() is not threading.main_thread():
        return call(*arguments)
    future: Future = Future()
    errors: Job = []
    try:
        given = future, (*enclosing_jobs(), errors), call, *arguments
        threading.Thread(target=_fulfil, args=given, name="knearest-sheltered").start()
    except RuntimeError:  # no thread is to be had
        return call(*arguments)
    else:
        return future.result()
    finally:
        errors.append(KeyboardInterrupt())


def run_tasks(work: Callable[[Task], object], tasks: Sequence[Task], threads: int) -> None:
    """Call `work` on every task, on this thread and up to `threads - 1` others. The first error stops them all."""
    if threads == 1 or len(tasks) == 1:
        for task in tasks:
            checkpoint()
            work(task)
        return
    waiting = [partial(work, task) for task in reversed(tasks)]  # once cleared, a queued helper keeps nothing alive
    pool_size = min(MOST_THREADS, 2 ** (max(CORES, threads) - 1).bit_length())
    errors: Job = []
    jobs = *enclosing_jobs(), errors

    def drain() -> None:
        try:
            while True:
                try:
                    call = waiting.pop()
                except IndexError:
                    return
                checkpoint()
                call()
        except BaseException as error:
            errors.append(error)

    def join() -> None:
        waiting.clear()
        if started := [helper for helper in helpers if not helper.cancel()]:
            wait(started)

    helpers: list[Future] = [Future() for _ in range(min(threads, len(tasks)) - 1)]
    try:
        for helper in helpers:
            with suppress(RuntimeError):  # Python is exiting, or may start no more threads: those at hand do it all
                _pool(pool_size).submit(_fulfil, helper, jobs, drain)
        with working_for(jobs):
            drain()
        join()
    except BaseException as interrupt:
        errors.insert(0, interrupt)
        join()
    if errors:
        try:
            raise errors[0]
        finally:
            errors.clear()  # or the error and this frame would keep each other, and the job's arrays, alive


def side_by_side(calls: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """Each call's result."""
    results: list[Any] = [None] * len(calls)
    run_tasks(lambda place: results.__setitem__(place, calls[place]()), range(len(calls)), threads)
    return results


def run_spans(work: Callable[[int, int], object], count: int, size: int, threads: int) -> None:
    """Call `work(start, stop)` on consecutive spans of at most `size` that cover `range(count)`."""
    size = max(1, size)
    if 0 < count <= size:
        work(0, count)
        return
    run_tasks(lambda start: work(start, min(start + size, count)), range(0, count, size), threads)
