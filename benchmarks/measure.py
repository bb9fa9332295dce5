"""Clocks, memory gauges and separate processes, for every benchmark."""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import platform
import re
import sys
import time
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

STATUS = Path("/proc/self/status")  # memory is measured on Linux only
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
PACKAGES = {
    *("faiss-cpu", "flannrust", "knearest", "numba", "numpy", "pykdtree", "pynear"),
    *("scikit-learn", "scikit-learn-intelex", "scipy", "sparse-dot-topn"),
}


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call(*arguments, **keywords)
    return time.perf_counter() - start, result


def best_time(call: Callable[[], Any]) -> float:
    """The best of three runs; of as many as fill a tenth of a second if they are short; of fewer if they are long."""
    times = [timed(call)[0]]
    while sum(times) < (3 if len(times) < 3 else 0.1):
        times.append(timed(call)[0])
    return min(times)


def resident_bytes(field: str = "VmRSS") -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", STATUS.read_text())[1])


def release_freed_memory() -> None:
    """Hand freed memory back to the system: reusing it would hide what the next call needs."""
    gc.collect()
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


def with_peak_memory(call: Callable[[], Any]) -> tuple[int | None, Any]:
    """The most resident bytes that `call` added to this process at any moment, and its result."""
    if not STATUS.exists():
        return None, call()
    release_freed_memory()
    STATUS.with_name("clear_refs").write_text("5")  # resets the high-water mark
    before = resident_bytes()
    result = call()
    return resident_bytes("VmHWM") - before, result


def processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return named[1] if named else platform.processor() or platform.machine()


def machine() -> str:
    installed = {(package.name.replace("_", "-"), package.version) for package in distributions()}
    versions = ", ".join(f"{name} {version}" for name, version in sorted(installed) if name in PACKAGES)
    return f"{processor()}, {CORES} cores; Python {sys.version.split()[0]}, {versions}."


class ProcessError(Exception):
    """A call in another process raised, crashed or ran out of time."""


def _serve(connection) -> None:
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send((None, function(*arguments)))
            except Exception as error:
                connection.send((f"{type(error).__name__}: {error}", None))


class Process:
    """A new interpreter that runs calls one at a time, and starts again after a crash or a timeout."""

    def __init__(self) -> None:
        self.child = None

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
        if self.child is None:
            context = multiprocessing.get_context("spawn")
            self.connection, theirs = context.Pipe()
            self.child = context.Process(target=_serve, args=(theirs,), daemon=True)
            self.child.start()
            theirs.close()
        self.connection.send((function, arguments))
        if not self.connection.poll(timeout):
            self.close()
            raise ProcessError(f"stopped after {timeout:.0f} s")
        try:
            error, result = self.connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise ProcessError("crashed") from None
        if error:
            raise ProcessError(error)
        return result

    def close(self) -> None:
        if self.child is not None:
            self.child.kill()
            self.child.join()
            self.connection.close()
            self.child = None

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
