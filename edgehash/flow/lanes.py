"""The two vector operations of `many`, in LLVM's portable vectors: numba leaves loops this short scalar."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument
INTS, BYTES = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.IntType(8), LANES)


@intrinsic
def weigh(
    typing_context: Any, start: Any, stop: Any, head: Any, weight: Any, spins: Any, pull: Any, doubt: Any
) -> Any:
    """Over the arcs from `start` to `stop`, for every lane:

    pull = sum(weight * spins[head])        doubt = sum(abs(weight) * (spins[head] == 0))
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        head, weight, spins, pull, doubt = _addresses(context, builder, signature.args[2:], values[2:])
        pulled, doubted = (cgutils.alloca_once_value(builder, INTS(None)) for _ in range(2))
        with cgutils.for_range(builder, values[1], start=values[0]) as loop:
            other, strength = (builder.load(builder.gep(array, [loop.index])) for array in (head, weight))
            row = builder.gep(builder.bitcast(spins, BYTES.as_pointer()), [other])
            spin = builder.sext(builder.load(row, align=1), INTS)
            strength = builder.insert_element(INTS(None), strength, INTS.element(0))
            strength = builder.shuffle_vector(strength, strength, INTS(None))
            size = builder.select(
                builder.icmp_signed("<", strength, INTS(None)), builder.neg(strength), strength
            )
            open_size = builder.select(builder.icmp_signed("==", spin, INTS(None)), size, INTS(None))
            builder.store(builder.add(builder.load(pulled), builder.mul(strength, spin)), pulled)
            builder.store(builder.add(builder.load(doubted), open_size), doubted)
        for total, array in ((pulled, pull), (doubted, doubt)):
            builder.store(builder.load(total), builder.bitcast(array, INTS.as_pointer()), align=4)

    row = types.int32[::1]
    return types.void(types.intp, types.intp, row, row, types.int8[:, ::1], row, row), generate


@intrinsic
def decide(typing_context: Any, pull: Any, doubt: Any, unary: Any, spins: Any) -> Any:
    """In each lane, `spins = sign(pull - unary)` if that outweighs `doubt`, else 0. Is any left at 0?"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *rows, spins = _addresses(context, builder, signature.args, values)
        pull, doubt, unary = (builder.load(builder.bitcast(row, INTS.as_pointer()), align=4) for row in rows)
        field = builder.sub(pull, unary)
        is_up, is_down = (builder.icmp_signed(">", side, doubt) for side in (field, builder.neg(field)))
        spin = builder.sub(builder.zext(is_up, BYTES), builder.zext(is_down, BYTES))
        builder.store(spin, builder.bitcast(spins, BYTES.as_pointer()), align=1)
        decided = builder.bitcast(builder.or_(is_up, is_down), ir.IntType(LANES))
        return builder.icmp_signed("!=", decided, decided.type(-1))

    row = types.int32[::1]
    return types.boolean(row, row, row, types.int8[::1]), generate


def _addresses(context: Any, builder: Any, kinds: Any, arrays: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, array).data
        for kind, array in zip(kinds, arrays, strict=True)
    ]
