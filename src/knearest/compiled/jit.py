"""Numba's options, in one place.

Nothing here uses `parallel=True` (it breaks after a fork: see `threads`) or `fastmath` (it reorders sums and makes
`isnan` false). Compiled code allocates nothing, so it runs without reference counts: the caller passes in every
output and scratch array. Each dtype, layout and read-only flag compiles again, so callers normalize them first.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import numba
from numba import types
from numba.core import cgutils, compiler
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from knearest.compiled.cache import KernelCache
from knearest.compiled.lean import LeanCompiler, LinkOnlyLibrary, Whole, as_received
from knearest.compiled.threads import run_sheltered

OPTIONS = {"error_model": "numpy", "_nrt": False}

Compiled = Callable[..., Any]


def kernel(function: Compiled) -> Compiled:
    """A function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, pipeline_class=LeanCompiler, **OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher.compile = partial(run_sheltered, dispatcher.compile)
    return dispatcher


def fixed_kernel(function: Compiled) -> Compiled:
    """A kernel whose callers always pass the same types, read-only flags aside. Only its first call looks at them.

    Working out the types of a few named tuples takes Numba longer than a small search. A call with another dtype or
    layout would read the wrong memory, so the tests look at every call (tests/conftest.py).
    """
    dispatcher: Any = kernel(function)
    run: Compiled

    def compile_and_run(*arguments: Any) -> Any:
        nonlocal run
        run = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return run(*arguments)

    run = compile_and_run
    return lambda *arguments: run(*arguments)


def step(function: Compiled) -> Compiled:
    """A function that only kernels call, with positional arguments. LLVM inlines it."""
    return _callee(function, forceinline=True)


def routine(function: Compiled) -> Compiled:
    """A step that is too long, or too rarely run, to inline at every call."""
    return _callee(function, forceinline=False)


def specialized(closure: Compiled, variant: str) -> Compiled:
    """Name one of several closures made from the same source, so that their symbols and cache files differ."""
    closure.__name__ = closure.__qualname__ = f"{closure.__name__}_{variant}"
    return closure


def operation(function: Callable[..., Any]) -> Any:
    """Make a kernel operation of `function(*types)`, which returns the result's type and an emitter.

    The emitter is called as `emit(context, builder, *values)`.
    """

    def typer(typing_context: Any, *arguments: Any) -> Any:
        given = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], types.StarArgTuple) else arguments
        result, emit = function(*given)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(context, builder, *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value() if result is types.none else value

        return result(types.StarArgTuple.from_types(given)), generate

    typer.__name__, typer.__doc__ = function.__name__, function.__doc__
    made = intrinsic(prefer_literal=True)(typer)
    made.resolve = function  # lets one operation emit another
    return made


def unrolled(body: Any) -> Any:
    """The operation `(values, *more)`, which runs the step `body(i, values[i], *more)` for each item of a tuple.

    LLVM leaves long loop bodies rolled, and a rolled loop would move the tuple from registers to memory.
    """

    def each(values: Any, *more: Any) -> Any:
        emit_body = body.resolve(types.intp, values.dtype, *more)[1]

        def emit(context: Any, builder: Any, items: Any, *others: Any) -> None:
            for at, item in enumerate(cgutils.unpack_tuple(builder, items)):
                emit_body(context, builder, context.get_constant(types.intp, at), item, *others)

        return types.none, emit

    return operation(each)


def _callee(function: Compiled, forceinline: bool) -> Compiled:
    @cache
    def compile_for(*arguments: Any) -> Any:
        flags = compiler.Flags()
        only_code = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": forceinline}
        cpu_target.options.parse_as_flags(flags, {"nopython": True, "boundscheck": None, **only_code, **OPTIONS})
        flags.no_compile = True
        context = cpu_target.target_context
        library = LinkOnlyLibrary(context.codegen(), function.__qualname__)
        return compiler.compile_extra(
            cpu_target.typing_context, context, function, arguments, None, flags, {}, library, LeanCompiler
        )

    @wraps(function)
    def call(*given: Any) -> Any:
        compiled = compile_for(*map(as_received, given))

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            context.add_linking_libs([compiled.library])
            arguments = [
                value if isinstance(wanted, Whole) else context.cast(builder, value, kind, wanted)
                for value, kind, wanted in zip(values, given, compiled.signature.args, strict=True)
            ]
            return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments)

        return compiled.signature.return_type, emit

    return operation(call)
