"""The few operations of the scan that each vector unit does in its own way."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from device_sim.format import BLOCK
from device_sim.kernel import machine
from device_sim.kernel.simd import VectorType, call, joined, pieces, shuffle

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
BYTES, SHORTS = ir.VectorType(I8, 16), ir.VectorType(I16, 8)


def table_width() -> int:
    """Bytes that a nibble's table takes. Repeating it across 64 as it is loaded would cost an instruction."""
    return 64 if machine.WIDTH == 64 else 16


def _has_word_popcount() -> bool:
    return machine.WIDTH == 64


def _special(builder: Any, name: str, result: Any, *values: Any) -> Any:
    return call(builder, f"llvm.{name}", result, *values)


@intrinsic
def partial_popcounts(typing: Any, vector: Any) -> Any:
    """Count the bits of each word or, where only that is quick, of each byte. Up to 31 can be added up."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type if _has_word_popcount() else ir.VectorType(I8, 8 * vector.lanes)
        return builder.bitcast(
            call(builder, "llvm.ctpop.{}", kind, builder.bitcast(values[0], kind)), values[0].type
        )

    return vector(vector), lower


def _in_pairs(builder: Any, name: str, result: Any, registers: list[Any]) -> list[Any]:
    return [_special(builder, name, result, *registers[at : at + 2]) for at in range(0, len(registers), 2)]


def _each(builder: Any, name: str, result: Any, registers: list[Any], *more: Any) -> list[Any]:
    return [_special(builder, name, result, register, *more) for register in registers]


def _x86_totals(builder: Any, counts: list[Any]) -> list[Any]:
    name = f"x86.{'avx2' if machine.WIDTH == 32 else 'sse2'}.psad.bw"
    return _each(builder, name, ir.VectorType(I64, machine.WIDTH // 8), counts, counts[0].type(None))


def _arm64_totals(builder: Any, counts: list[Any]) -> list[Any]:
    counts = _in_pairs(builder, "aarch64.neon.addp.v16i8", BYTES, counts)
    counts = _each(builder, "aarch64.neon.uaddlp.v8i16.v16i8", SHORTS, counts)
    return _in_pairs(builder, "aarch64.neon.addp.v8i16", SHORTS, counts)


def _arm32_totals(builder: Any, counts: list[Any]) -> list[Any]:
    sums = joined(builder, _each(builder, "arm.neon.vpaddlu.v8i16.v16i8", SHORTS, counts))
    for _ in range(2):
        sums = builder.add(*(shuffle(builder, sums, sums, range(at, sums.type.count, 2)) for at in (0, 1)))
    return [sums]


def _wasm_totals(builder: Any, counts: list[Any]) -> list[Any]:
    """No shuffles: an engine turns each of those into several instructions."""
    counts = _each(builder, "wasm.extadd.pairwise.unsigned.v8i16", SHORTS, counts)
    counts = _in_pairs(builder, "wasm.narrow.unsigned.v16i8.v8i16", BYTES, counts)
    counts = _each(builder, "wasm.extadd.pairwise.unsigned.v8i16", SHORTS, counts)
    counts = _each(builder, "wasm.extadd.pairwise.signed.v4i32", ir.VectorType(I32, 4), counts)
    return _in_pairs(builder, "wasm.narrow.unsigned.v8i16.v4i32", SHORTS, counts)


@intrinsic
def word_totals(typing: Any, counts: Any) -> Any:
    """Finish `partial_popcounts`: one total a word, in whatever lane type comes cheapest.

    Two bytes that reach 256 together may count for less, which a screen can afford. It takes 16 bits that
    differ in each of 16 words.
    """
    totals = {"x86": _x86_totals, "arm64": _arm64_totals, "arm32": _arm32_totals, "wasm": _wasm_totals}
    result = counts if machine.FAMILY == "x86" else VectorType(types.uint16, counts.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _has_word_popcount():
            return values[0]
        octets = builder.bitcast(values[0], ir.VectorType(I8, 8 * counts.lanes))
        return joined(builder, totals[machine.FAMILY](builder, pieces(builder, octets, machine.WIDTH)))

    return result(counts), lower


def _registers(builder: Any, pointer: Any, width: int, count: int) -> list[Any]:
    """Pointers to consecutive vectors of bytes."""
    first = builder.bitcast(pointer, ir.VectorType(I8, width).as_pointer())
    return [builder.gep(first, [I64(i)], inbounds=True) for i in range(count)]


def _nibbles(builder: Any, octets: Any) -> list[Any]:
    """The lower and the upper. AVX-512's tables are there four times, so it can leave other bits in place."""
    kind = octets.type if machine.FAMILY.startswith("arm") else ir.VectorType(I16, machine.WIDTH // 2)
    upper = builder.bitcast(builder.lshr(builder.bitcast(octets, kind), kind([4] * kind.count)), octets.type)
    if machine.WIDTH == 64:
        return [octets, upper]
    return [builder.and_(half, octets.type([15] * machine.WIDTH)) for half in (octets, upper)]


def _look_up(builder: Any, table: Any, indices: Any) -> Any:
    """For each of a register's nibbles, its entry in a table of 16 bytes."""
    kind = indices.type
    if kind.count == 64:
        return _special(builder, "x86.avx512.permvar.qi.512", kind, table, indices)
    entries = shuffle(builder, table, table, [i % 16 for i in range(kind.count)])
    if machine.FAMILY == "arm32":
        halves, parts = pieces(builder, entries, 8), pieces(builder, indices, 8)
        return joined(
            builder, [_special(builder, "arm.neon.vtbl2", part.type, *halves, part) for part in parts]
        )
    name = {
        "x86": "x86.avx2.pshuf.b" if kind.count == 32 else "x86.ssse3.pshuf.b.128",
        "arm64": "aarch64.neon.tbl1.v16i8",
        "wasm": "wasm.swizzle",
    }[machine.FAMILY]
    return _special(builder, name, kind, entries, indices)


def _table_sums(*, is_split: bool) -> Any:
    """It is written out here because LLVM unrolls such loops for some targets only."""

    def emit(builder: Any, tables: Any, rows: Any) -> list[Any]:
        parts = BLOCK // machine.WIDTH
        tables = _registers(builder, tables, table_width(), 16)
        rows = _registers(builder, rows, machine.WIDTH, 16 * parts)
        sums = [[ir.VectorType(I8, machine.WIDTH)(None)] * parts for _ in range(2)]
        for byte in range(8):
            pair = [builder.load(table, align=1) for table in tables[2 * byte : 2 * byte + 2]]
            for part in range(parts):
                if is_split:
                    nibbles = [
                        builder.load(rows[(2 * byte + half) * parts + part], align=1) for half in (0, 1)
                    ]
                else:
                    nibbles = _nibbles(builder, builder.load(rows[byte * parts + part], align=1))
                half = sums[byte % 2]
                for table, indices in zip(pair, nibbles, strict=True):
                    entries = _look_up(builder, table, indices)
                    half[part] = call(builder, "llvm.uadd.sat.{}", entries.type, half[part], entries)
        return [joined(builder, half) for half in sums]

    @intrinsic
    def table_sums(typing: Any, tables: Any, rows: Any) -> Any:
        result = types.UniTuple(VectorType(types.uint8, BLOCK), 2)
        return result(tables, rows), lambda context, builder, signature, values: context.make_tuple(
            builder, result, emit(builder, *values)
        )

    return table_sums


# For one word of a block's codes: look its 16 nibbles up, each in its own table, and sum those of its even
# and of its odd bytes, saturating.
table_sums, split_table_sums = _table_sums(is_split=False), _table_sums(is_split=True)


@intrinsic
def interleaved(typing: Any, even: Any, odd: Any) -> Any:
    """Two vectors of truth values as one."""
    result = VectorType(types.boolean, 2 * even.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = ir.VectorType(I16, even.lanes)
        low, high = (
            builder.select(truth, pairs([byte] * even.lanes), pairs(None))
            for truth, byte in zip(values, (0xFF, 0xFF00), strict=True)
        )
        octets = builder.bitcast(builder.or_(low, high), ir.VectorType(I8, result.lanes))
        return builder.icmp_signed("<", octets, octets.type(None))

    return result(even, odd), lower
