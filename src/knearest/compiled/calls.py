"""Calls out of kernels: to a metric, by its address, so that no engine is compiled again for another; and to Python."""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc

from knearest.compiled.cache import KernelCache
from knearest.compiled.jit import OPTIONS, operation, specialized, step
from knearest.compiled.lean import LeanCompiler
from knearest.compiled.memory import CACHE_LINE, fetch, reinterpret
from knearest.compiled.stopping import checkpoint
from knearest.compiled.threads import run_sheltered

LOOKAHEAD_BYTES, LOOKAHEAD_ROWS = 8192, 16  # how far ahead rows are fetched while others are measured
ROW_BITS = 2**32 - 1
DOUBLES = types.CPointer(types.float64)
ARGUMENTS = (DOUBLES, types.intp, types.intp, types.intp, DOUBLES, types.CPointer(types.int64), types.intp, DOUBLES)


@cache
def _compile(definition: Callable[..., Any], dtype: np.dtype) -> Any:
    distance, kind = step(definition), dtype.type

    def measure(
        query: Any, rows: int, row_bytes: int, columns: int, parameters: Any, chosen: Any, count: int, out: Any
    ) -> None:
        ahead = 0 if row_bytes <= CACHE_LINE // 2 else min(count, LOOKAHEAD_ROWS, 1 + LOOKAHEAD_BYTES // row_bytes)
        for at in range(-ahead, count):
            if ahead and at + ahead < count:
                coming = reinterpret(rows + (chosen[at + ahead] & ROW_BITS) * row_bytes, np.uint8)
                fetch(coming, min(row_bytes, LOOKAHEAD_BYTES))
            if at >= 0:
                out[at] = distance(
                    query, reinterpret(rows + (chosen[at] & ROW_BITS) * row_bytes, kind), columns, parameters
                )

    specialized(measure, f"{definition.__name__}_{dtype.name}").__module__ = definition.__module__
    compiled: Any = CFunc(measure, (ARGUMENTS, types.none), {}, dict(OPTIONS), LeanCompiler)
    compiled._cache = KernelCache(measure)
    run_sheltered(compiled.compile)
    return compiled


def measurer_address(definition: Callable[..., Any], dtype: np.dtype) -> int:
    """Compile `definition(query, row, columns, parameters)`, for rows of `dtype`, into a loop for `call_measurer`."""
    return _compile(definition, dtype).address


@operation
def call_measurer(*kinds: Any) -> Any:
    """`(address, query, rows, row_bytes, columns, parameters, chosen, count, out)`.

    Sets `out[i]` to the distance to the row whose number is in the lower half of `chosen[i]`; `rows` is an address.
    """

    def emit(context: Any, builder: Any, address: Any, *values: Any) -> None:
        values = tuple(context.cast(builder, *cast) for cast in zip(values, kinds[1:], ARGUMENTS, strict=True))
        signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(address, signature.as_pointer()), values)

    return types.none, emit


# Kernels find the function by this name when they are loaded, so its address is not in their cached code.
llvmlite.binding.add_symbol("knearest_checkpoint", id(checkpoint))


@operation
def poll() -> Any:
    """Take the GIL and call `checkpoint`. Whatever that raises, KeyboardInterrupt included, leaves the kernel."""

    def emit(context: Any, builder: Any) -> None:
        python = context.get_python_api(builder)
        function = python.get_c_object("knearest_checkpoint")
        state = python.gil_ensure()
        result = python.call_function_objargs(function, [])
        python.decref(result)
        python.gil_release(state)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)

    return types.none, emit
