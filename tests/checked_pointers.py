"""A pytest plugin that extends Numba's bounds checks to pointers, which most hot loops use in place of arrays.

A pointer into an array or into scratch then carries the limits of that memory. Run with NUMBA_BOUNDSCHECK=1 and a
NUMBA_CACHE_DIR of its own. The metrics read rows by bare address, so their accesses stay unchecked.
"""

import operator

from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, lower_cast, models, register_model

from knearest.compiled import memory
from knearest.compiled.jit import operation, step
from knearest.compiled.vector import I64

assert config.BOUNDSCHECK


class Span(types.CPointer):
    def __init__(self, dtype):
        super().__init__(dtype)
        self.name = f"Span({dtype})"

    def can_convert_to(self, context, other):
        return None


@register_model(Span)
class SpanModel(models.StructModel):
    def __init__(self, manager, span):
        members = [("address", types.CPointer(span.dtype)), ("low", types.int64), ("high", types.int64)]
        super().__init__(manager, span, members)


@lower_cast(Span, types.CPointer)
def bare(context, builder, given, wanted, span):
    return builder.extract_value(span, 0)


def parts(context, builder, kind, source):
    """An address and its limits."""
    if isinstance(kind, Span):
        return [builder.extract_value(source, at) for at in range(3)]
    if not isinstance(kind, types.Array):
        return source, I64(0), I64(2**62)
    array = context.make_array(kind)(context, builder, source)
    low = builder.ptrtoint(array.data, I64)
    return array.data, low, builder.add(low, builder.mul(array.nitems, array.itemsize))


def element_pointer(context, builder, kind, source, position, count=None):
    address, low, high = parts(context, builder, kind, source)
    address = builder.gep(address, [position])
    for end in [] if count is None else [builder.gep(address, [count])]:
        below = builder.icmp_signed("<", builder.ptrtoint(address, I64), low)
        above = builder.icmp_signed(">", builder.ptrtoint(end, I64), high)
        with cgutils.if_unlikely(builder, builder.or_(below, above)):
            context.call_conv.return_user_exc(builder, IndexError, (f"out of bounds in {builder.function.name}",))
    return address


def item_pointer(context, builder, signature, values):
    position = context.cast(builder, values[1], signature.args[1], types.intp)
    return element_pointer(context, builder, signature.args[0], values[0], position, I64(1))


@lower_builtin(operator.getitem, Span, types.Integer)
def get_item(context, builder, signature, values):
    return builder.load(item_pointer(context, builder, signature, values))


@lower_builtin(operator.setitem, Span, types.Integer, types.Any)
def set_item(context, builder, signature, values):
    builder.store(values[2], item_pointer(context, builder, signature, values))


def span_of(context, builder, dtype, *members):
    return cgutils.make_anonymous_struct(builder, members, context.get_value_type(Span(dtype)))


@operation
def pointer(source, position):
    def emit(context, builder, data, at):
        address, *limits = parts(context, builder, source, data)
        address = builder.gep(address, [context.cast(builder, at, position, types.intp)])
        return span_of(context, builder, source.dtype, address, *limits)

    return Span(source.dtype), emit


@operation
def reinterpret(source, dtype):
    bare_source = types.CPointer(source.dtype) if isinstance(source, Span) else source
    _, cast = plain_reinterpret.resolve(bare_source, dtype)

    def emit(context, builder, data, _):
        address, *limits = parts(context, builder, source, data)
        return span_of(context, builder, dtype.instance_type, cast(context, builder, address, None), *limits)

    return Span(dtype.instance_type), emit


@operation
def scratch(dtype, count):
    def emit(context, builder, *_):
        address = plain_scratch.resolve(dtype, count)[1](context, builder)
        ends = [builder.ptrtoint(builder.gep(address, [I64(at)]), I64) for at in (0, count.literal_value)]
        return span_of(context, builder, dtype.instance_type, address, *ends)

    return Span(dtype.instance_type), emit


plain_reinterpret, plain_scratch = memory.reinterpret, memory.scratch
vars(memory).update(element_pointer=element_pointer, pointer=pointer, reinterpret=reinterpret, scratch=scratch)

from knearest.compiled import tiles  # noqa: E402


def on_bare_pointers(made):
    def run(*kinds):
        result, emit = made.resolve()

        def unwrapped(context, builder, *values):
            given = zip(kinds, values, strict=True)
            return emit(
                context, builder, *(builder.extract_value(v, 0) if isinstance(k, Span) else v for k, v in given)
            )

        return result, unwrapped

    return operation(run)


@operation
def reaches(span, count):
    """Check the first `count` elements."""

    def emit(context, builder, data, length):
        element_pointer(context, builder, span, data, I64(0), context.cast(builder, length, count, types.intp))

    return types.none, emit


def tile_operation(recipe, used=tiles.TILE_QUERIES):
    run, lanes = on_bare_pointers(plain_tile(recipe, used)), tiles.TILE_ROWS

    def tile(rows, line_bytes, queries, stride, chosen, spare):
        reaches(rows, lanes * line_bytes)
        reaches(spare, lanes * used)
        for at in range(used):
            reaches(pointer(queries, chosen[at] * stride), line_bytes)
        return run(rows, line_bytes, queries, stride, chosen, spare)

    return step(tile)


def gate_operation(used=tiles.TILE_QUERIES):
    run, pitch, group_bytes = on_bare_pointers(plain_gate(used)), tiles.TILE_QUERIES, 4 * tiles.TILE_ROWS

    def gate(rows, queries, groups, verdicts):
        reaches(rows, groups * group_bytes)
        reaches(queries, (groups - 1) * pitch + used)
        reaches(verdicts, used)
        return run(rows, queries, groups, verdicts)

    return step(gate)


plain_tile, plain_gate = tiles.tile_operation, tiles.gate_operation
vars(tiles).update(tile_operation=tile_operation, gate_operation=gate_operation)
