"""A vector type for numba, with Python's operators. LLVM maps it onto each target's registers.

A scalar beside a vector stands for that value in every lane. Comparisons give vectors of booleans.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from device_sim.kernel import machine

Vector = Any
I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.element].get_value_type(), kind.lanes))


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(order)), order))


def pieces(builder: Any, vector: Any, lanes: int) -> list[Any]:
    return [
        shuffle(builder, vector, vector, range(at, at + lanes)) for at in range(0, vector.type.count, lanes)
    ]


def joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [shuffle(builder, parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)]
    return parts[0]


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call an LLVM intrinsic. `{}` in its name stands for the result's type."""
    if "{}" in name:
        name = name.format(f"v{result.count}{'f32' if result.element == ir.FloatType() else result.element}")
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    blank = ir.Constant(context.get_value_type(vector), None)
    first = builder.insert_element(blank, context.cast(builder, value, kind, vector.element), I32(0))
    return shuffle(builder, first, blank, [0] * vector.lanes)


def _lanewise(operation: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Define `operation(vector, vector or scalar)` by `emit(builder, element type, left, right)`."""

    @type_callable(operation)
    def typer(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if isinstance(left, VectorType) and (right == left or isinstance(right, types.Number)):
                return VectorType(types.boolean, left.lanes) if compares else left
            return None

        return result

    @lower_builtin(operation, VectorType, types.Any)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        return emit(builder, left.element, values[0], _spread(context, builder, values[1], right, left))


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, element, left, right: getattr(
        builder, f"f{name}" if isinstance(element, types.Float) else name
    )(left, right)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, element: Any, left: Any, right: Any) -> Any:
        if isinstance(element, types.Float):
            return builder.fcmp_ordered(symbol, left, right)
        return (builder.icmp_signed if element.signed else builder.icmp_unsigned)(symbol, left, right)

    return emit


def minimum(left: Vector, right: Vector) -> Vector:
    """The smaller of each pair of lanes."""


def saturating_add(left: Vector, right: Vector) -> Vector:
    """Unsigned addition that stops at the largest value."""


def high_product(left: Vector, right: Vector) -> Vector:
    """`left * right >> 16` of uint16 lanes."""


def _emit_high_product(builder: Any, element: Any, left: Any, right: Any) -> Any:
    if machine.FAMILY == "x86":  # inside a loop, LLVM fails to find this instruction by itself
        lanes = machine.WIDTH // 2
        name = {8: "sse2.pmulhu.w", 16: "avx2.pmulhu.w", 32: "avx512.pmulhu.w.512"}[lanes]
        pairs = zip(pieces(builder, left, lanes), pieces(builder, right, lanes), strict=True)
        return joined(builder, [call(builder, f"llvm.x86.{name}", a.type, a, b) for a, b in pairs])
    wide = ir.VectorType(I32, left.type.count)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, ir.Constant(wide, [16] * wide.count)), left.type)


for _operation, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
    operator.lshift: "shl",
    operator.rshift: "lshr",
}.items():
    _lanewise(_operation, _instruction(_name))
for _operation, _name in {operator.lt: "<", operator.le: "<=", operator.eq: "==", operator.gt: ">"}.items():
    _lanewise(_operation, _comparison(_name), compares=True)
_lanewise(minimum, lambda builder, kind, a, b: builder.select(_comparison("<")(builder, kind, a, b), a, b))
_lanewise(saturating_add, lambda builder, kind, a, b: call(builder, "llvm.uadd.sat.{}", a.type, a, b))
_lanewise(high_product, _emit_high_product)


@intrinsic(prefer_literal=True)
def load(typing: Any, pointer: Any, lanes: Any) -> Any:
    """`lanes` values, a constant, from a pointer of any alignment."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(pointer.dtype, lanes.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(values[0], context.get_value_type(vector).as_pointer()), align=1)

    return vector(pointer, lanes), lower


@intrinsic
def store(typing: Any, pointer: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[1], builder.bitcast(values[0], values[1].type.as_pointer()), align=1)

    return types.void(pointer, vector), lower


@intrinsic(prefer_literal=True)
def filled(typing: Any, value: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    element = types.unliteral(value)
    vector = VectorType(element, lanes.literal_value)
    return vector(element, lanes), lambda context, builder, signature, values: _spread(
        context, builder, values[0], element, vector
    )


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], values[1], _spread(context, builder, values[2], other, chosen))

    return chosen(condition, chosen, other), lower


@intrinsic
def reinterpret(typing: Any, vector: Any, element: Any) -> Any:
    """The same bits as lanes of another numpy type."""
    kind = element.instance_type
    result = VectorType(kind, vector.lanes * vector.element.bitwidth // kind.bitwidth)
    return result(vector, element), lambda context, builder, signature, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


@intrinsic
def to_floats(typing: Any, vector: Any) -> Any:
    result = VectorType(types.float32, vector.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers, lanes, bits = values[0], vector.lanes, vector.element.bitwidth
        if machine.FAMILY == "wasm":  # where LLVM would convert narrow integers one lane at a time
            copies = shuffle(
                builder, integers, integers, [i for i in range(lanes) for _ in range(32 // bits)]
            )
            wide = builder.bitcast(copies, ir.VectorType(I32, lanes))
            integers = builder.ashr(wide, wide.type([32 - bits] * lanes))
        return builder.sitofp(integers, context.get_value_type(result))

    return result(vector), lower


@intrinsic
def to_ints(typing: Any, vector: Any) -> Any:
    """Round toward zero. Every lane must be in range."""
    result = VectorType(types.int32, vector.lanes)
    return result(vector), lambda context, builder, signature, values: builder.fptosi(
        values[0], context.get_value_type(result)
    )


@intrinsic
def low_octets(typing: Any, vector: Any) -> Any:
    result = VectorType(types.uint8, vector.lanes)
    return result(vector), lambda context, builder, signature, values: builder.trunc(
        values[0], context.get_value_type(result)
    )


@intrinsic
def lane_numbers(typing: Any, like: Any) -> Any:
    """0, 1, 2 and so on, in a vector like this one."""
    return like(like), lambda context, builder, signature, values: values[0].type(list(range(like.lanes)))


@intrinsic
def lane_popcounts(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, values: call(
        builder, "llvm.ctpop.{}", values[0].type, values[0]
    )


@intrinsic
def bitmask(typing: Any, condition: Any) -> Any:
    """Bit i is set where lane i is true."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(condition.lanes)), ir.IntType(64))

    return types.int64(condition), lower


def _folded(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def fold(typing: Any, vector: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            rest, lanes = values[0], vector.lanes
            while lanes := lanes // 2:
                halves = (shuffle(builder, rest, rest, range(at, at + lanes)) for at in (0, lanes))
                rest = combine(builder, vector.element, *halves)
            return builder.extract_element(rest, I32(0))

        return vector.element(vector), lower

    return fold


lane_sum = _folded(_instruction("add"))
lane_minimum = _folded(
    lambda builder, kind, a, b: builder.select(_comparison("<")(builder, kind, a, b), a, b)
)


@intrinsic
def least_of_eighths(typing: Any, counts: Any) -> Any:
    """Cut a vector of counts below 2^16 in eight, or into whole registers, and take the pieces' minimum."""
    result = VectorType(counts.element, max(counts.lanes // 8, 128 // counts.element.bitwidth))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Every target has a minimum of 16-bit lanes, and few have one of 64.
        lanes = counts.lanes * counts.element.bitwidth // 16
        rest = builder.bitcast(values[0], ir.VectorType(ir.IntType(16), lanes))
        while 16 * lanes > result.lanes * counts.element.bitwidth:
            lanes //= 2
            halves = [shuffle(builder, rest, rest, range(at, at + lanes)) for at in (0, lanes)]
            rest = call(builder, "llvm.umin.{}", halves[0].type, *halves)
        return builder.bitcast(rest, context.get_value_type(result))

    return result(counts), lower
