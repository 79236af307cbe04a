"""The few operations of the scan that each vector unit does in its own way."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from device_sim.kernel import machine
from device_sim.kernel.simd import VectorType, call, shuffle

I8, I16, I64 = (ir.IntType(bits) for bits in (8, 16, 64))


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
        pieces = [shuffle(builder, *pieces[at : at + 2], both) for at in range(0, len(pieces), 2)]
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


@intrinsic
def word_totals(typing: Any, counts: Any) -> Any:
    """Finish `partial_popcounts`: one total a word, in whatever lane type comes cheapest."""
    result = counts if machine.FAMILY == "x86" else VectorType(types.uint16, counts.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _has_word_popcount():
            return values[0]
        registers = _pieces(
            builder, builder.bitcast(values[0], ir.VectorType(I8, 8 * counts.lanes)), machine.WIDTH
        )
        if machine.FAMILY == "x86":
            name = f"x86.{'avx2' if machine.WIDTH == 32 else 'sse2'}.psad.bw"
            kind = ir.VectorType(I64, machine.WIDTH // 8)
            return _joined(
                builder, [_special(builder, name, kind, part, part.type(None)) for part in registers]
            )
        name = {
            "arm64": "aarch64.neon.uaddlp.v8i16.v16i8",
            "arm32": "arm.neon.vpaddlu.v8i16.v16i8",
            "wasm": "wasm.extadd.pairwise.unsigned.v8i16",
        }[machine.FAMILY]
        sums = _joined(builder, [_special(builder, name, ir.VectorType(I16, 8), part) for part in registers])
        while sums.type.count > counts.lanes:
            sums = builder.add(
                *(shuffle(builder, sums, sums, range(at, sums.type.count, 2)) for at in (0, 1))
            )
        return sums

    return result(counts), lower


@intrinsic
def load_transposed(typing: Any, pointer: Any) -> Any:
    """Read WIDTH words as eight registers, where register j holds byte j of every word.

    Shuffles are quick only within 16 bytes, so the words come out in the order that `word_at_lane` undoes.
    """
    register = VectorType(types.uint8, machine.WIDTH)
    result = types.UniTuple(register, 8)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = machine.WIDTH
        source = builder.bitcast(values[0], context.get_value_type(register).as_pointer())
        rows = [builder.load(builder.gep(source, [I64(i)]), align=1) for i in range(8)]
        if machine.FAMILY.startswith("arm"):  # three rounds of unzipping equal four of zipping
            for _ in range(3):
                rows = [
                    shuffle(builder, *rows[i : i + 2], range(at, 32, 2))
                    for at in (0, 1)
                    for i in (0, 2, 4, 6)
                ]
        else:
            zips = [
                [
                    lane + half + i + side
                    for lane in range(0, width, 16)
                    for i in range(8)
                    for side in (0, width)
                ]
                for half in (0, 8)
            ]
            for _ in range(4):
                rows = [shuffle(builder, rows[i], rows[i + 4], order) for i in range(4) for order in zips]
        return context.make_tuple(builder, result, rows)

    return result(pointer), lower


@intrinsic
def look_up_nibbles(typing: Any, table: Any, octets: Any) -> Any:
    """For each byte, the entry of a 16-byte table that its low four bits name."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries, indices = values
        kind = indices.type
        entries = shuffle(builder, entries, entries, [i % 16 for i in range(kind.count)])
        if kind.count == 64:  # the table is there four times, so the upper bits do not matter
            return _special(builder, "x86.avx512.permvar.qi.512", kind, entries, indices)
        indices = builder.and_(indices, ir.Constant(kind, [15] * kind.count))
        if machine.FAMILY == "arm32":
            halves, half = _pieces(builder, entries, 8), ir.VectorType(I8, 8)
            parts = _pieces(builder, indices, 8)
            return _joined(
                builder, [_special(builder, "arm.neon.vtbl2", half, *halves, part) for part in parts]
            )
        name = {
            "x86": "x86.avx2.pshuf.b" if kind.count == 32 else "x86.ssse3.pshuf.b.128",
            "arm64": "aarch64.neon.tbl1.v16i8",
            "wasm": "wasm.swizzle",
        }[machine.FAMILY]
        return _special(builder, name, kind, entries, indices)

    return octets(table, octets), lower
