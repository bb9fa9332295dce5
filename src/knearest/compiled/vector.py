"""A fixed-width vector value for kernels, with arithmetic, comparisons and reductions.

Each operation is one LLVM vector instruction, which LLVM maps to the widest registers that the processor has,
so the results are the same everywhere. (`fma` alone may round differently, and only bounds use it.)
A scalar operand is converted to the vector's type and repeated across its lanes.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from knearest.compiled.jit import operation
from knearest.compiled.target import NATIVE, TARGET

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))

Emitter = Callable[..., Any]


class Vector(types.Type):
    """The Numba type of `lanes` values of `dtype`."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def lanes_of(lanes: Any) -> int:
    """The width that an argument asks for: a constant, or another vector to match."""
    return lanes.lanes if isinstance(lanes, Vector) else lanes.literal_value


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def call_overloaded(builder: Any, name: str, *arguments: Any) -> Any:
    """Call an LLVM intrinsic that is named after the type of its first argument, and returns that type."""
    kind = arguments[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    return call_llvm(builder, f"llvm.{name}.{suffix}", kind, *arguments)


def pick(builder: Any, value: Any, positions: Any, other: Any = None) -> Any:
    """The lanes at `positions` of `value` followed by `other`."""
    chosen = list(positions)
    return builder.shuffle_vector(value, other or value, ir.Constant(ir.VectorType(I32, len(chosen)), chosen))


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, I32(0))
    return pick(builder, single, [0] * lanes)


def as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        assert given == wanted, f"{given} meets {wanted}"
        return value
    return repeat(builder, context.cast(builder, value, given, wanted.dtype), wanted.lanes)


def _is_float(value: Any) -> bool:
    return not isinstance(value.type.element, ir.IntType)


def _compare(symbol: str) -> Emitter:
    return lambda builder, a, b: (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(symbol, a, b)


def _arithmetic(name: str) -> Emitter:
    return lambda builder, a, b: getattr(builder, f"f{name}" if _is_float(a) else name)(a, b)


def _define_operator(function: Any, emit: Emitter, gives_mask: bool) -> None:
    def common(pair: Any) -> Any:
        return next((given for given in pair if isinstance(given, Vector)), None)

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            vector = common(arguments)
            return vector and (Vector(types.boolean, vector.lanes) if gives_mask else vector)(*arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(as_vector(context, builder, *operand, common(signature.args)) for operand in operands))

    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(generate)


for _name in ("add", "sub", "mul"):
    _define_operator(getattr(operator, _name), _arithmetic(_name), gives_mask=False)
    _define_operator(getattr(operator, f"i{_name}"), _arithmetic(_name), gives_mask=False)
_define_operator(operator.truediv, _arithmetic("div"), gives_mask=False)
_define_operator(operator.and_, lambda builder, a, b: builder.and_(a, b), gives_mask=False)
_define_operator(operator.or_, lambda builder, a, b: builder.or_(a, b), gives_mask=False)
_define_operator(operator.xor, lambda builder, a, b: builder.xor(a, b), gives_mask=False)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _compare(_symbol), gives_mask=True)


def _lanewise(emit: Emitter, *given: Any) -> Any:
    """The type and emitter of an operation on vectors of one type, some of which may be given as scalars."""
    vector = next(kind for kind in given if isinstance(kind, Vector))

    def generate(context: Any, builder: Any, *values: Any) -> Any:
        return emit(builder, *(as_vector(context, builder, *pair, vector) for pair in zip(values, given, strict=True)))

    return vector, generate


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare("<")(builder, a, b), a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(">")(builder, a, b), a, b)


@operation
def minimum(a: Any, b: Any) -> Any:
    return _lanewise(_lesser, a, b)


@operation
def maximum(a: Any, b: Any) -> Any:
    return _lanewise(_greater, a, b)


@operation
def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""
    return _lanewise(lambda builder, *values: call_overloaded(builder, "fmuladd", *values), a, b, c)


@operation
def magnitude(a: Any) -> Any:
    return _lanewise(lambda builder, value: call_overloaded(builder, "fabs", value), a)


@operation
def rounded(a: Any) -> Any:
    return _lanewise(lambda builder, value: call_overloaded(builder, "rint", value), a)


@operation
def square_root(a: Any) -> Any:
    return _lanewise(lambda builder, value: call_overloaded(builder, "sqrt", value), a)


@operation
def power(a: Any, exponent: Any) -> Any:
    return _lanewise(lambda builder, *values: call_overloaded(builder, "pow", *values), a, exponent)


@operation
def where(mask: Any, a: Any, b: Any) -> Any:
    vector, generate = _lanewise(lambda builder, *values: values, a, b)
    return vector, lambda context, builder, chosen, *values: builder.select(
        chosen, *generate(context, builder, *values)
    )


@operation
def splat(scalar: Any, lanes: Any) -> Any:
    """A vector with `scalar` in every lane."""
    vector = Vector(types.unliteral(scalar), lanes_of(lanes))
    return vector, lambda context, builder, value, _: as_vector(context, builder, value, scalar, vector)


@operation
def lane_count(vector: Any) -> Any:
    return types.intp, lambda context, builder, _: context.get_constant(types.intp, vector.lanes)


@operation
def convert(vector: Any, dtype: Any) -> Any:
    """Each lane as a `dtype`, such as `np.float32`. A mask becomes ones and zeros; a float must fit an integer."""
    source, result = vector.dtype, Vector(dtype.instance_type, vector.lanes)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        wanted = context.get_value_type(result)
        to_float, signed = isinstance(result.dtype, types.Float), getattr(source, "signed", False)
        if not _is_float(value):
            narrower = not to_float and wanted.element.width < value.type.element.width
            floats, widens = (builder.sitofp, builder.sext) if signed else (builder.uitofp, builder.zext)
            return (floats if to_float else builder.trunc if narrower else widens)(value, wanted)
        if not to_float:
            return builder.fptosi(value, wanted)
        return (builder.fpext if result.dtype.bitwidth > source.bitwidth else builder.fptrunc)(value, wanted)

    return result, emit


def _reduction(combine: Emitter, vector: Vector, neighbours_first: bool) -> Any:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        while (count := value.type.count) > 1:
            pairs = (range(0, count, 2), range(1, count, 2))
            halves = (range(count // 2), range(count // 2, count))
            value = combine(builder, *(pick(builder, value, part) for part in (pairs if neighbours_first else halves)))
        return builder.extract_element(value, I32(0))

    return vector.dtype, emit


@operation
def total(vector: Any) -> Any:
    return _reduction(_arithmetic("add"), vector, neighbours_first=False)


@operation
def pairwise_total(vector: Any) -> Any:
    """The sum of the lanes as ((v0 + v1) + (v2 + v3)) + ..., which is NumPy's order."""
    return _reduction(_arithmetic("add"), vector, neighbours_first=True)


@operation
def largest(vector: Any) -> Any:
    return _reduction(_greater, vector, neighbours_first=False)


@operation
def smallest(vector: Any) -> Any:
    return _reduction(_lesser, vector, neighbours_first=False)


@operation
def shuffle(a: Any, b: Any, positions: Any) -> Any:
    """The lanes at `positions`, a constant made by `lane_list`, of `a` followed by `b`."""
    chosen = list(map(int, positions.literal_value.split()))
    vector, generate = _lanewise(lambda builder, first, second: pick(builder, first, chosen, second), a, b)
    return Vector(vector.dtype, len(chosen)), lambda context, builder, *values: generate(context, builder, *values[:2])


def lane_list(positions: Any) -> str:
    """Lane numbers as text, which Numba carries as a compile-time constant."""
    return " ".join(map(str, positions))


@operation
def lane(vector: Any, position: Any) -> Any:
    return vector.dtype, lambda context, builder, value, at: builder.extract_element(value, at)


@operation
def bits(mask: Any) -> Any:
    """A mask of up to 64 lanes as an integer, lane 0 lowest."""
    packed = ir.IntType(mask.lanes)
    return types.int64, lambda context, builder, value: builder.zext(builder.bitcast(value, packed), I64)


@operation
def bits_within(vector: Any, limit: Any) -> Any:
    """`bits(vector <= limit)` for float32. On AVX2, LLVM would first pack the registers into one, which is slow."""
    part = 8 if NATIVE == "avx2" else vector.lanes

    def emit(context: Any, builder: Any, value: Any, scalar: Any) -> Any:
        word, limits = I64(0), as_vector(context, builder, scalar, limit, Vector(types.float32, part))
        for first in range(0, vector.lanes, part):
            mask = _compare("<=")(builder, pick(builder, value, range(first, first + part)), limits)
            if NATIVE == "avx2":
                signs = builder.sext(mask, ir.VectorType(I32, part))
                piece = builder.asm(ir.FunctionType(I64, [signs.type]), "vmovmskps $1, ${0:k}", "=r,x", [signs], False)
            else:
                piece = builder.zext(builder.bitcast(mask, ir.IntType(part)), I64)
            word = builder.or_(word, builder.shl(piece, I64(first)))
        return word

    return types.int64, emit


@operation
def any_within(vector: Any, limit: Any) -> Any:
    """An int32, not zero if any lane is at most `limit`. Cheaper than `bits`, but a NaN may hide other lanes."""

    def emit(context: Any, builder: Any, value: Any, scalar: Any) -> Any:
        while (count := value.type.count) > TARGET.lanes:
            value = _lesser(
                builder, pick(builder, value, range(count // 2)), pick(builder, value, range(count // 2, count))
            )
        mask = _compare("<=")(builder, value, as_vector(context, builder, scalar, limit, Vector(vector.dtype, count)))
        return builder.zext(builder.bitcast(mask, ir.IntType(count)), I32)

    return types.int32, emit


@operation
def add_bits(a: Any, b: Any, c: Any) -> Any:
    """Add three int64 vectors bit by bit: each sum's low bit, and its carry. LLVM would miss AVX-512's two steps."""

    def emit(context: Any, builder: Any, x: Any, y: Any, z: Any) -> Any:
        if NATIVE == "avx512vnni" and a.lanes == 8:
            ternary = partial(call_llvm, builder, "llvm.x86.avx512.pternlog.q.512", x.type)
            carry = ternary(x, y, z, I32(0xE8))  # the truth tables of a majority, and of parity
            return cgutils.pack_array(builder, [ternary(x, y, z, I32(0x96)), carry])
        either = builder.xor(y, z)
        carry = builder.or_(builder.and_(y, z), builder.and_(either, x))
        return cgutils.pack_array(builder, [builder.xor(either, x), carry])

    return types.UniTuple(a, 2), emit


@operation
def bitcast(scalar: Any) -> Any:
    """A float64's bits as an int64, or the reverse."""
    result = types.int64 if scalar == types.float64 else types.float64
    assert scalar.bitwidth == 64
    return result, lambda context, builder, value: builder.bitcast(value, context.get_value_type(result))


@operation
def lowest_bit(word: Any) -> Any:
    """The position of the lowest set bit of a non-zero int64."""
    return types.int64, lambda context, builder, value: builder.cttz(value, I1(1))


@operation
def bit_count(word: Any) -> Any:
    return types.int64, lambda context, builder, value: builder.ctpop(value)


@operation
def first_bits(count: Any) -> Any:
    """An int64 with the lowest `count` bits set, or all 64 if `count` is more. `count` must be positive."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        return builder.lshr(I64(-1), builder.sub(I64(64), call_overloaded(builder, "smin", value, I64(64))))

    return types.int64, emit
