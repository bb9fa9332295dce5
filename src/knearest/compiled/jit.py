"""Numba's options, in one place.

Nothing here uses `parallel=True` (it breaks after a fork: see `threads`) or `fastmath` (it reorders sums and makes
`isnan` false). Compiled code allocates nothing, so it runs without reference counts: the caller passes in every
output and scratch array. Each dtype, layout and read-only flag compiles again, so callers normalize them first.
"""

from collections.abc import Callable
from typing import Any

import numba

from knearest.compiled.cache import KernelCache

OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

Compiled = Callable[..., Any]


def kernel(function: Compiled) -> Compiled:
    """A function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def step(function: Compiled) -> Compiled:
    """A function that only kernels call. LLVM inlines it."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)


def routine(function: Compiled) -> Compiled:
    """A function that only kernels call, and that is too long or too rarely run to inline at every call."""
    return numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)


def specialized(closure: Compiled, variant: str) -> Compiled:
    """Name one of several closures made from the same source, so that their symbols and cache files differ."""
    closure.__name__ = closure.__qualname__ = f"{closure.__name__}_{variant}"
    return closure
