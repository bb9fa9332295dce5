"""The inner loop of the byte screens: a tile of rows against a few queries, held in registers.

Nearly all that differs between instruction sets is here. Each row and query is a line of bytes. A tile of rows is
packed as [group of bytes][row][byte in group], so that one register holds one group of several rows, and one
broadcast holds the same group of a query. Long lines come in chunks, so that narrow sums do not overflow.

For dot products, each chunk is led by one more group, which holds a row's starting sum and is unused in a query.
x86 multiplies unsigned by signed bytes, so queries carry QUERY_OFFSET and the starting sums cancel it.
AVX2 has no 8-bit dot product; it adds pairs of products into two 16-bit sums a row, which are allowed to wrap.
They are right modulo 2**16, hence right if the true sums fit, and Cauchy-Schwarz says that they do when
the codes that feed each sum have a norm of at most PARTIAL_NORM.

The gate's tile keeps one integer sum a row, and only says whether any is at most the number that leads the query's
line. On AVX2 its groups are 2 bytes, which a query repeats to fill a broadcast, and its sums wrap at 16 bits.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from knearest.compiled.jit import operation, step
from knearest.compiled.target import NATIVE, TARGET
from knearest.compiled.vector import I8, I16, I32, I64, Vector, call_llvm, call_overloaded, pick, repeat

TILE_ROWS, TILE_QUERIES, LANES = TARGET.tile_rows, TARGET.tile_queries, TARGET.lanes
HALF_SUMS = TARGET.name == "avx2"
DOT_CHUNK = 64 if HALF_SUMS else 32768  # columns; shorter chunks allow finer codes and cost more widening
PARTIAL_NORM = 181.0 if HALF_SUMS else np.inf
LEVEL = 90 if HALF_SUMS else 127  # the largest code; with 90, a pair of products cannot saturate 16 bits
QUERY_OFFSET = LEVEL if TARGET.name.startswith("avx") else 0

BYTES, SHORTS, INTS, LONGS = (ir.VectorType(kind, LANES * 32 // kind.width) for kind in (I8, I16, I32, I64))
FLOATS = ir.VectorType(ir.FloatType(), LANES)


@step
def starting_sum(first_half: int, second_half: int) -> int:
    """The 32 bits that lead a row's chunk, from the sums of its codes in columns 0, 1 and 2, 3 of each group."""
    if HALF_SUMS:
        return (-QUERY_OFFSET * first_half & 0xFFFF) | (-QUERY_OFFSET * second_half << 16)
    return -QUERY_OFFSET * (first_half + second_half)


def _add_adjacent(builder: Any, value: Any, run: int) -> Any:
    """The sum of each `run` adjacent lanes."""
    result = pick(builder, value, range(0, value.type.count, run))
    for offset in range(1, run):
        result = builder.add(result, pick(builder, value, range(offset, value.type.count, run)))
    return result


def _add_products(builder: Any, sums: Any, query: Any, rows: Any) -> Any:
    if NATIVE == "avx512vnni":
        return call_llvm(builder, "llvm.x86.avx512.vpdpbusd.512", INTS, sums, query, rows)
    if NATIVE == "neon":
        return call_llvm(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", INTS, sums, rows, query)
    if NATIVE == "avx2":
        return builder.add(sums, call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", SHORTS, query, rows))
    wide = ir.VectorType(sums.type.element, BYTES.count)
    products = builder.mul((builder.zext if QUERY_OFFSET else builder.sext)(query, wide), builder.sext(rows, wide))
    return builder.add(sums, _add_adjacent(builder, products, BYTES.count // sums.type.count))


def _widen_products(builder: Any, sums: Any) -> Any:
    if NATIVE == "avx2":
        return call_llvm(builder, "llvm.x86.avx2.pmadd.wd", INTS, sums, ir.Constant(SHORTS, [1] * SHORTS.count))
    return _add_adjacent(builder, builder.sext(sums, ir.VectorType(I32, SHORTS.count)), 2) if HALF_SUMS else sums


def _gaps(builder: Any, query: Any, rows: Any) -> Any:
    return builder.sub(call_overloaded(builder, "umax", query, rows), call_overloaded(builder, "umin", query, rows))


def _add_gaps(builder: Any, sums: Any, query: Any, rows: Any) -> Any:
    if NATIVE.startswith("avx"):
        name = "llvm.x86.avx2.psad.bw" if NATIVE == "avx2" else "llvm.x86.avx512.psad.bw.512"
        return builder.add(sums, call_llvm(builder, name, LONGS, query, rows))
    gaps = _gaps(builder, query, rows)
    if NATIVE == "neon":
        return call_llvm(builder, "llvm.aarch64.neon.udot.v4i32.v16i8", INTS, sums, gaps, ir.Constant(BYTES, [1] * 16))
    return builder.add(sums, _add_adjacent(builder, builder.zext(gaps, ir.VectorType(I32, BYTES.count)), 4))


def _widest_gap(builder: Any, widest: Any, query: Any, rows: Any) -> Any:
    return call_overloaded(builder, "umax", widest, _gaps(builder, query, rows))


def _widest_in_group(builder: Any, widest: Any) -> Any:
    for shift in (16, 8):
        shifted = builder.lshr(builder.bitcast(widest, INTS), ir.Constant(INTS, [shift] * LANES))
        widest = call_overloaded(builder, "umax", widest, builder.bitcast(shifted, BYTES))
    return builder.and_(builder.bitcast(widest, INTS), ir.Constant(INTS, [0xFF] * LANES))


def _add_equal(builder: Any, counts: Any, query: Any, rows: Any) -> Any:
    return builder.sub(counts, builder.sext(builder.icmp_unsigned("==", query, rows), BYTES))


def _total_of_group(builder: Any, counts: Any) -> Any:
    if NATIVE == "avx2":
        return _widen_products(builder, _add_products(builder, SHORTS(None), counts, ir.Constant(BYTES, [1] * 32)))
    return _add_adjacent(builder, builder.zext(counts, ir.VectorType(I32, BYTES.count)), 4)


def _add_present_squares(builder: Any, sums: Any, query: Any, rows: Any) -> Any:
    gaps = builder.fsub(builder.bitcast(query, FLOATS), builder.bitcast(rows, FLOATS))
    grown = call_overloaded(builder, "fmuladd", gaps, gaps, sums)
    return builder.select(builder.fcmp_ordered(">", grown, sums), grown, sums)  # a NaN loses


def _add_float_products(builder: Any, sums: Any, query: Any, rows: Any) -> Any:
    return call_overloaded(builder, "fmuladd", builder.bitcast(query, FLOATS), builder.bitcast(rows, FLOATS), sums)


def _as_ints(builder: Any, sums: Any) -> Any:
    return builder.trunc(sums, ir.VectorType(I32, sums.type.count)) if sums.type == LONGS else sums


class Recipe(NamedTuple):
    """How a tile combines a query's bytes with the rows'."""

    sums: Any  # the type of a register of running results
    add: Callable[..., Any]  # (builder, running results, query, rows) -> running results
    finish: Callable[..., Any] = _as_ints  # (builder, running results) -> one number a row
    group: int = 4  # bytes
    chunk: int = 2**20  # groups
    lead: int = 0  # groups of starting sums before each chunk

    @property
    def tile_rows(self) -> int:
        return TILE_ROWS * max(1, 4 // self.group)

    def line_bytes(self, payload: int) -> int:
        """The length of a line that carries `payload` bytes."""
        groups = -(-payload // self.group)
        return self.group * (groups + self.lead * -(-groups // self.chunk))


DOT_PRODUCT = Recipe(SHORTS if HALF_SUMS else INTS, _add_products, _widen_products, chunk=DOT_CHUNK // 4, lead=1)
GATE_PRODUCT = Recipe(DOT_PRODUCT.sums, _add_products, group=2 if HALF_SUMS else 4, lead=1)
SUM_OF_GAPS = Recipe(LONGS, _add_gaps, group=8) if NATIVE.startswith("avx") else Recipe(INTS, _add_gaps)
WIDEST_GAP = Recipe(BYTES, _widest_gap, _widest_in_group, chunk=2**40)
EQUAL_BYTES = Recipe(BYTES, _add_equal, _total_of_group, chunk=255)
FLOAT_PRODUCT = Recipe(FLOATS, _add_float_products, chunk=64)
PRESENT_SQUARES = Recipe(FLOATS, _add_present_squares)


def _read(builder: Any, line: Any, position: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(line, [position]), kind.as_pointer()), align=1)


def _broadcast(builder: Any, line: Any, position: Any, size: int) -> Any:
    word = _read(builder, line, position, ir.IntType(8 * size))
    return builder.bitcast(repeat(builder, word, BYTES.count // size), BYTES)


def _opaque(builder: Any, address: Any) -> Any:
    """Hides where an address came from. LLVM then steps one index for all the lines, and not a pointer for each."""
    return builder.asm(ir.FunctionType(address.type, [address.type]), "", "=r,0", [address], False)


def _emit_chunk(recipe: Recipe, builder: Any, rows: Any, lines: list[Any], pitch: int, groups: Any) -> list[list[Any]]:
    """Run one chunk for the row registers that start at `rows`, and lines whose groups are `pitch` bytes apart.

    Returns the registers of sums for each line.
    """

    def row_registers(group: Any, kind: Any) -> list[Any]:
        start = builder.gep(rows, [builder.mul(group, I64(recipe.tile_rows * recipe.group))])
        return [_read(builder, start, I64(vector * BYTES.count), kind) for vector in range(TARGET.tile_vectors)]

    starts = row_registers(I64(0), recipe.sums) if recipe.lead else [recipe.sums(None)] * TARGET.tile_vectors
    sums = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in lines]
    builder.assume(builder.icmp_signed(">", groups, I64(recipe.lead)))
    with cgutils.for_range(builder, groups, start=I64(recipe.lead)) as loop:
        registers = row_registers(loop.index, BYTES)
        for line, slots in zip(lines, sums, strict=True):
            spread = _broadcast(builder, line, builder.mul(loop.index, I64(pitch)), max(4, recipe.group))
            for slot, register in zip(slots, registers, strict=True):
                builder.store(recipe.add(builder, builder.load(slot), spread, register), slot)
    return [[builder.load(slot) for slot in slots] for slots in sums]


def _emit_pass(recipe: Recipe, builder: Any, rows: Any, lines: list[Any], line_bytes: Any, spare: Any) -> list[Any]:
    """Float32 results over all chunks, by query, then register. Earlier chunks wait in `spare`, to free registers."""
    position, again = cgutils.alloca_once_value(builder, I64(0)), builder.append_basic_block("chunk")
    builder.branch(again)
    builder.position_at_end(again)
    start, chunk_bytes = builder.load(position), I64((recipe.chunk + recipe.lead) * recipe.group)
    size = call_overloaded(builder, "smin", builder.sub(line_bytes, start), chunk_bytes)
    rows = builder.gep(rows, [builder.mul(start, I64(TILE_ROWS))])
    lines = [_opaque(builder, builder.gep(line, [start])) for line in lines]
    sums = _emit_chunk(recipe, builder, rows, lines, recipe.group, builder.udiv(size, I64(recipe.group)))
    floats = ir.VectorType(ir.FloatType(), BYTES.count // recipe.group)
    results = [recipe.finish(builder, register) for registers in sums for register in registers]
    totals = [
        cgutils.alloca_once_value(builder, result if result.type == floats else builder.sitofp(result, floats))
        for result in results
    ]
    earlier = [builder.gep(builder.bitcast(spare, floats.as_pointer()), [I64(at)]) for at in range(len(totals))]
    with builder.if_then(builder.icmp_signed(">", start, I64(0))):
        for total, slot in zip(totals, earlier, strict=True):
            builder.store(builder.fadd(builder.load(total), builder.load(slot, align=4)), total)
    builder.store(builder.add(start, size), position)
    with builder.if_then(builder.icmp_signed("<", builder.load(position), line_bytes)):
        for total, slot in zip(totals, earlier, strict=True):
            builder.store(builder.load(total), slot, align=4)
        builder.branch(again)
    return [builder.load(total) for total in totals]


def tile_operation(recipe: Recipe, used: int = TILE_QUERIES) -> Any:
    """The operation `tile(rows, line_bytes, queries, stride, chosen, spare)`, which runs `used` queries against a tile.

    `chosen` points to the int32 numbers of their lines in `queries`, and `spare` to a float32 for each pair.
    It returns a tuple with a float32 vector for each query, with a lane for each row.
    """
    vectors = TARGET.tile_vectors
    rows_a_pass = BYTES.count // recipe.group * vectors

    def emit(
        context: Any, builder: Any, rows: Any, line_bytes: Any, queries: Any, stride: Any, chosen: Any, spare: Any
    ) -> Any:
        numbers = [builder.sext(_read(builder, chosen, I64(at), I32), I64) for at in range(used)]
        lines = [builder.gep(queries, [builder.mul(number, stride)]) for number in numbers]
        starts = [builder.gep(rows, [I64(first * recipe.group)]) for first in range(0, TILE_ROWS, rows_a_pass)]
        passes = [_emit_pass(recipe, builder, start, lines, line_bytes, spare) for start in starts]
        joined = []
        for query in range(used):
            parts = [part for results in passes for part in results[query * vectors : (query + 1) * vectors]]
            while len(parts) > 1:
                pairs = zip(parts[::2], parts[1::2], strict=True)
                parts = [pick(builder, low, range(2 * low.type.count), high) for low, high in pairs]
            joined.append(parts[0])
        return cgutils.pack_array(builder, joined)

    def tile(*_: Any) -> Any:
        return types.UniTuple(Vector(types.float32, TILE_ROWS), used), emit

    return operation(tile)


# A tile of the gate covers GATE_PARTS tiles of a screen. With two, each has one half of every register.
GATE_PARTS = GATE_PRODUCT.tile_rows // TILE_ROWS
PART_BITS = 32 // GATE_PARTS


@step
def place_in_tile(row: int, group: int) -> int:
    return row if group > 2 else row & 7 | (row & 8) << 1 | (row & 16) >> 1


def _all_above(builder: Any, registers: list[Any], limits: Any) -> Any:
    least = reduce(partial(call_overloaded, builder, "smin"), registers)
    above = builder.icmp_signed(">", least, builder.bitcast(limits, least.type))
    if NATIVE == "avx2":  # LLVM would first narrow the mask, which is slow
        return call_llvm(builder, "llvm.x86.avx2.pmovmskb", I32, builder.bitcast(builder.sext(above, SHORTS), BYTES))
    if HALF_SUMS:
        return builder.bitcast(pick(builder, above, [bit // 2 for bit in range(32)]), I32)
    return builder.sext(builder.bitcast(above, ir.IntType(LANES)), I32)


def gate_operation(used: int = TILE_QUERIES) -> Any:
    """The operation `gate(rows, queries, groups, verdicts)`, on a tile of rows and `used` queries of a tile of them.

    It writes an int32 for each query, with PART_BITS for each part of the tile: all ones, unless a row there passes.
    It returns the AND of those.
    """

    def emit(context: Any, builder: Any, rows: Any, queries: Any, groups: Any, verdicts: Any) -> Any:
        lines, words = [builder.gep(queries, [I64(query)]) for query in range(used)], []
        lines = [builder.bitcast(line, I8.as_pointer()) for line in lines]
        for query, sums in enumerate(_emit_chunk(GATE_PRODUCT, builder, rows, lines, 4 * TILE_QUERIES, groups)):
            words.append(_all_above(builder, sums, _broadcast(builder, lines[query], I64(0), 4)))
            builder.store(words[-1], builder.gep(verdicts, [I64(query)]))
        return reduce(builder.and_, words)

    def gate(*_: Any) -> Any:
        return types.int32, emit

    return operation(gate)
