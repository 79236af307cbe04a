"""The few operations of the scan that each vector unit does in its own way."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from device_sim.kernel import machine
from device_sim.kernel.simd import VectorType, call, shuffle

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
BYTES, SHORTS = ir.VectorType(I8, 16), ir.VectorType(I16, 8)


def table_width() -> int:
    """Bytes that a nibble's table takes. Repeating it across 64 as it is loaded would cost an instruction."""
    return 64 if machine.WIDTH == 64 else 16


def _has_word_popcount() -> bool:
    return machine.WIDTH == 64


def _special(builder: Any, name: str, result: Any, *values: Any) -> Any:
    return call(builder, f"{machine.DISGUISE}llvm.{name}", result, *values)


def _pieces(builder: Any, vector: Any, lanes: int) -> list[Any]:
    return [
        shuffle(builder, vector, vector, range(at, at + lanes)) for at in range(0, vector.type.count, lanes)
    ]


def _joined(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        both = range(2 * pieces[0].type.count)
        pieces = [shuffle(builder, pieces[at], pieces[at + 1], both) for at in range(0, len(pieces), 2)]
    return pieces[0]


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
    sums = _joined(builder, _each(builder, "arm.neon.vpaddlu.v8i16.v16i8", SHORTS, counts))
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
        return _joined(builder, totals[machine.FAMILY](builder, _pieces(builder, octets, machine.WIDTH)))

    return result(counts), lower


def _registers(builder: Any, pointer: Any, width: int, count: int) -> list[Any]:
    """Pointers to consecutive vectors of bytes."""
    first = builder.bitcast(pointer, ir.VectorType(I8, width).as_pointer())
    return [builder.gep(first, [I64(i)], inbounds=True) for i in range(count)]


def _load_rows(builder: Any, pointer: Any) -> list[Any]:
    return [builder.load(row, align=1) for row in _registers(builder, pointer, machine.WIDTH, 8)]


def _unzipped(builder: Any, rows: list[Any]) -> list[Any]:
    return [shuffle(builder, rows[i], rows[i + 1], range(at, 32, 2)) for at in (0, 1) for i in (0, 2, 4, 6)]


def _zipped(builder: Any, rows: list[Any]) -> list[Any]:
    width = machine.WIDTH
    orders = [
        [lane + half + i + side for lane in range(0, width, 16) for i in range(8) for side in (0, width)]
        for half in (0, 8)
    ]
    return [shuffle(builder, rows[i], rows[i + 4], order) for i in range(4) for order in orders]


def _load_transposed(builder: Any, pointer: Any) -> list[Any]:
    """Three rounds of unzipping equal four of zipping. ARM64 does two of them as it loads."""
    if machine.FAMILY == "arm64":
        four = ir.LiteralStructType([BYTES] * 4)
        halves = _each(builder, "aarch64.neon.ld4.v16i8.p0", four, _registers(builder, pointer, 64, 2))
        return _unzipped(builder, [builder.extract_value(half, i) for i in range(4) for half in halves])
    rows = _load_rows(builder, pointer)
    for step in [_unzipped] * 3 if machine.FAMILY == "arm32" else [_zipped] * 4:
        rows = step(builder, rows)
    return rows


def _loader(load: Any) -> Any:
    @intrinsic
    def loader(typing: Any, pointer: Any) -> Any:
        rows = types.UniTuple(VectorType(types.uint8, machine.WIDTH), 8)
        return rows(pointer), lambda context, builder, signature, values: context.make_tuple(
            builder, rows, load(builder, values[0])
        )

    return loader


load_rows = _loader(_load_rows)  # eight registers

# WIDTH words as eight registers, where register j holds byte j of every word. Shuffles are quick only within
# 16 bytes, so the words come out in the order that the screen's `in_word_order` undoes.
load_transposed = _loader(_load_transposed)


@intrinsic
def store_rows(typing: Any, pointer: Any, rows: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for byte, target in enumerate(_registers(builder, values[0], machine.WIDTH, 8)):
            builder.store(builder.extract_value(values[1], byte), target, align=1)

    return types.void(pointer, rows), lower


def _upper_nibbles(builder: Any, octets: Any) -> Any:
    """Only NEON shifts bytes. Elsewhere a neighbour's bits come along, for `_look_up` to ignore."""
    kind = octets.type if machine.FAMILY.startswith("arm") else ir.VectorType(I16, machine.WIDTH // 2)
    return builder.bitcast(builder.lshr(builder.bitcast(octets, kind), kind([4] * kind.count)), octets.type)


def _look_up(builder: Any, table: Any, indices: Any) -> Any:
    """For each byte, the entry of a 16-byte table that its low four bits name."""
    kind, entries = indices.type, builder.load(table, align=1)
    if kind.count == 64:  # the table is there four times, so the upper bits do not matter
        return _special(builder, "x86.avx512.permvar.qi.512", kind, entries, indices)
    entries = shuffle(builder, entries, entries, [i % 16 for i in range(kind.count)])
    indices = builder.and_(indices, kind([15] * kind.count))
    if machine.FAMILY == "arm32":
        halves, parts = _pieces(builder, entries, 8), _pieces(builder, indices, 8)
        return _joined(
            builder, [_special(builder, "arm.neon.vtbl2", part.type, *halves, part) for part in parts]
        )
    name = {
        "x86": "x86.avx2.pshuf.b" if kind.count == 32 else "x86.ssse3.pshuf.b.128",
        "arm64": "aarch64.neon.tbl1.v16i8",
        "wasm": "wasm.swizzle",
    }[machine.FAMILY]
    return _special(builder, name, kind, entries, indices)


@intrinsic
def table_sums(typing: Any, tables: Any, rows: Any) -> Any:
    """Look a word's 16 nibbles up, each in its own table, and sum the lower and the upper ones, saturating.

    It is written out here because LLVM unrolls such a loop for some targets only.
    """
    result = types.UniTuple(rows.dtype, 2)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = [context.get_value_type(rows.dtype)(None)] * 2
        for nibble, table in enumerate(_registers(builder, values[0], table_width(), 16)):
            byte, is_upper = divmod(nibble, 2)
            row = builder.extract_value(values[1], byte)
            entries = _look_up(builder, table, _upper_nibbles(builder, row) if is_upper else row)
            sums[is_upper] = call(builder, "llvm.uadd.sat.{}", row.type, sums[is_upper], entries)
        return context.make_tuple(builder, result, sums)

    return result(tables, rows), lower


@intrinsic
def in_word_order(typing: Any, even: Any, odd: Any) -> Any:
    """Undo `load_transposed`'s order for the truth values of its even and its odd bytes."""
    result = VectorType(types.boolean, 2 * even.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs, a_register = ir.VectorType(I16, even.lanes), machine.WIDTH // 8
        low, high = (
            builder.select(truth, pairs([byte] * even.lanes), pairs(None))
            for truth, byte in zip(values, (0xFF, 0xFF00), strict=True)
        )
        octets = builder.bitcast(builder.or_(low, high), ir.VectorType(I8, result.lanes))
        places = (divmod(word, a_register) for word in range(result.lanes))
        ordered = shuffle(
            builder,
            octets,
            octets,
            (16 * (within // 2) + 2 * register + within % 2 for register, within in places),
        )
        return builder.icmp_signed("<", ordered, ordered.type(None))

    return result(even, odd), lower
