"""Memory operations for kernels: vector loads and stores, stack scratch and prefetch.

A `source` is a pointer or a C-contiguous array; positions count elements from its start, whatever its shape.
Under NUMBA_BOUNDSCHECK, vector accesses to arrays are checked like any other.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from knearest.compiled.jit import operation, step
from knearest.compiled.vector import I8, I32, I64, Vector, call_llvm, lanes_of, repeat

CACHE_LINE = 64


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Kernels take their inputs this way, so that one compiled form serves both kinds."""
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]  # `write`; naming it doubles the time
    return view


def top_of(array: np.ndarray) -> Any:
    """`array.max()`, at a fifth of its fixed cost, which counts on one query's way."""
    return array.item(array.argmax())


def _aligned(allocate: Callable[..., np.ndarray], count: int, dtype: Any, boundary: int = CACHE_LINE) -> np.ndarray:
    """A 1-D array that starts on a boundary: by default a cache line, so that no whole-register load straddles two."""
    size = count * np.dtype(dtype).itemsize
    block = allocate(size + boundary, np.uint8)
    start = -block.ctypes.data % boundary
    return block[start : start + size].view(dtype)


aligned_empty, aligned_zeros = partial(_aligned, np.empty), partial(_aligned, np.zeros)


def element_pointer(context: Any, builder: Any, kind: Any, source: Any, position: Any, count: Any = None) -> Any:
    """The address of `source[position]`, from where `count` elements will be used."""
    if isinstance(kind, types.Array):
        assert kind.layout == "C"
        array = context.make_array(kind)(context, builder, source)
        source = array.data
        if context.enable_boundscheck and count is not None:
            for end in (position, builder.add(position, builder.sub(count, I64(1)))):
                cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(source, [position], inbounds=True)


@operation
def load(source: Any, position: Any, lanes: Any) -> Any:
    """The vector at `position`. `lanes` is a constant, or a vector whose width to match."""
    vector = Vector(source.dtype, lanes_of(lanes))

    def emit(context: Any, builder: Any, data: Any, at: Any, _: Any) -> Any:
        at = context.cast(builder, at, position, types.intp)
        pointer = element_pointer(context, builder, source, data, at, I64(vector.lanes))
        return builder.load(builder.bitcast(pointer, context.get_value_type(vector).as_pointer()), align=1)

    return vector, emit


@operation
def load_first(source: Any, position: Any, lanes: Any, count: Any) -> Any:
    """As `load`, but only the first `count` lanes (at least one) are read, and the rest are zero."""
    vector = Vector(source.dtype, lanes_of(lanes))

    def emit(context: Any, builder: Any, data: Any, at: Any, _: Any, used: Any) -> Any:
        kind, numbers = context.get_value_type(vector), ir.VectorType(I32, vector.lanes)(list(range(vector.lanes)))
        mask = builder.icmp_signed("<", numbers, repeat(builder, builder.trunc(used, I32), vector.lanes))
        address = builder.bitcast(element_pointer(context, builder, source, data, at, used), kind.as_pointer())
        name = f"llvm.masked.load.v{vector.lanes}{kind.element.intrinsic_name}.p0"
        return call_llvm(builder, name, kind, address, I32(1), mask, kind(None))

    return vector, emit


@operation
def store(source: Any, position: Any, vector: Any) -> Any:
    assert source.dtype == vector.dtype

    def emit(context: Any, builder: Any, data: Any, at: Any, value: Any) -> None:
        at = context.cast(builder, at, position, types.intp)
        pointer = element_pointer(context, builder, source, data, at, I64(vector.lanes))
        builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)

    return types.none, emit


@operation
def pointer(source: Any, position: Any) -> Any:
    """A pointer to `source[position]`: cheaper to index and to pass than a slice."""

    def emit(context: Any, builder: Any, data: Any, at: Any) -> Any:
        return element_pointer(context, builder, source, data, context.cast(builder, at, position, types.intp))

    return types.CPointer(source.dtype), emit


@operation
def reinterpret(address: Any, dtype: Any) -> Any:
    """A pointer, or an integer address, as a pointer to `dtype`."""
    result = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        cast = builder.inttoptr if isinstance(address, types.Integer) else builder.bitcast
        return cast(value, context.get_value_type(result))

    return result, emit


@operation
def scratch(dtype: Any, count: Any) -> Any:
    """A pointer to `count` (a constant) uninitialized elements, valid until the function returns."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():  # not Numba's helper, which would clear it at every call
            space = builder.alloca(ir.ArrayType(context.get_data_type(dtype.instance_type), count.literal_value))
        space.align = CACHE_LINE
        return builder.gep(space, [I32(0), I32(0)])

    return types.CPointer(dtype.instance_type), emit


@operation
def prefetch(source: Any, position: Any) -> Any:
    """Start fetching `source[position]` into the cache. Any position is safe."""

    def emit(context: Any, builder: Any, data: Any, at: Any) -> None:
        address = element_pointer(context, builder, source, data, context.cast(builder, at, position, types.intp))
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), builder.bitcast(address, I8.as_pointer()), *map(I32, (0, 3, 1))
        )

    return types.none, emit


@operation
def _per_line(source: Any) -> Any:
    return types.intp, lambda context, builder, _: I64(8 * CACHE_LINE // source.dtype.bitwidth)


@step
def fetch(start: Any, count: int) -> None:
    """Prefetch every cache line of the `count` elements at a pointer."""
    for at in range(0, count, _per_line(start)):
        prefetch(start, at)
    prefetch(start, count - 1)
