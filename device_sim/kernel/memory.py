"""Pointers, structures and bit tricks: the few things that the kernel needs and numba lacks."""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from device_sim import format as layout

Address = int
Pointer = Any  # indexed and advanced as in C
Struct = Any  # a numpy record that lives at an address

I64 = ir.IntType(64)
INFINITY = 0x7F800000  # a float32's bits


def _compiled(source: Callable[..., Any], *, inlined: bool) -> Any:
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(forceinline=inlined, no_rewrites=True, **options)(source)
    template_for = dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        kind = types.unliteral(kind)
        return types.int64 if kind == types.int32 or isinstance(kind, types.IntEnumMember) else kind

    # Left alone, numba compiles a copy for every constant argument and every integer width.
    dispatcher.get_call_template = lambda kinds, keywords: template_for(tuple(map(widened, kinds)), keywords)
    return dispatcher


def function(source: Callable[..., Any]) -> Any:
    return _compiled(source, inlined=False)


def inline(source: Callable[..., Any]) -> Any:
    return _compiled(source, inlined=True)


def primitive(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a function that kernels can call."""

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        def typer(first: Any, second: Any = None) -> Any:
            return result(*arguments)

        type_callable(emit)(lambda context: typer)
        lower_builtin(emit, *arguments)(lower)
        return emit

    return define


def _viewed_as(kind: Any) -> Any:
    @intrinsic
    def view(typing: Any, address: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(kind))

        return kind(types.int64), lower

    return view


def structure(record: np.dtype[Any]) -> Any:
    """A function from an address to the record that lies there."""
    return _viewed_as(numba.from_dtype(record))


words = _viewed_as(types.CPointer(types.int64))
ints = _viewed_as(types.CPointer(types.int32))
shorts = _viewed_as(types.CPointer(types.int16))
floats = _viewed_as(types.CPointer(types.float32))
octets = _viewed_as(types.CPointer(types.uint8))
signed_octets = _viewed_as(types.CPointer(types.int8))


@intrinsic
def address_of(typing: Any, target: Any) -> Any:
    return types.int64(target), lambda context, builder, signature, values: builder.ptrtoint(values[0], I64)


@type_callable(operator.add)
def _type_advance(context: Any) -> Any:
    return lambda pointer, count: pointer if isinstance(pointer, types.CPointer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    count = context.cast(builder, values[1], signature.args[1], types.int64)
    return builder.gep(values[0], [count], inbounds=True)


@primitive(types.boolean, types.int64)
def is_null(builder: Any, address: Any) -> Any:
    """Unlike `== 0`, this ignores the four spare bytes beside a 32-bit pointer."""
    pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
    return builder.icmp_unsigned("==", pointer, pointer.type(None))


@primitive(types.boolean, types.int64, types.int64)
def call_back(builder: Any, callback: Any, context: Any) -> Any:
    """Call the C function `void callback(void *context)`."""
    pointer = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [pointer])
    builder.call(builder.inttoptr(callback, kind.as_pointer()), [builder.inttoptr(context, pointer)])
    return ir.IntType(1)(0)


@primitive(types.boolean, types.int64)
def prefetch(builder: Any, address: Any) -> Any:
    """Start loading a cache line. Any address is safe."""
    pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
    hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(hint, [builder.inttoptr(address, pointer), number(0), number(3), number(1)])
    return ir.IntType(1)(0)


@primitive(types.uint64, types.int64)
def unaligned_word(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, I64.as_pointer()), align=1)


@primitive(types.int64, types.int64)
def as_int(builder: Any, number: Any) -> Any:
    """Any integer as an int64, which keeps numba from mixing signed and unsigned into a float."""
    return number


@primitive(types.int64, types.int64)
def popcount(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@primitive(types.int64, types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    return builder.cttz(word, ir.IntType(1)(0))


@primitive(types.int64, types.int64)
def bit_length(builder: Any, word: Any) -> Any:
    return builder.sub(I64(64), builder.ctlz(word, ir.IntType(1)(0)))


@primitive(types.int64, types.int64, types.int64)
def shift_down(builder: Any, word: Any, places: Any) -> Any:
    """`>>` that shifts zeros in."""
    return builder.lshr(word, places)


@primitive(types.int64, types.int64, types.int64)
def quotient(builder: Any, dividend: Any, divisor: Any) -> Any:
    """`//` for operands below 2^32. Doubles give it exactly, and ARMv7 has no integer division."""
    narrow = ir.IntType(32)
    operands = (builder.uitofp(builder.trunc(word, narrow), ir.DoubleType()) for word in (dividend, divisor))
    return builder.zext(builder.fptoui(builder.fdiv(*operands), narrow), I64)


@primitive(types.int64, types.float32)
def float_bits(builder: Any, value: Any) -> Any:
    return builder.sext(builder.bitcast(value, ir.IntType(32)), I64)


@primitive(types.float32, types.int64)
def bits_float(builder: Any, bits: Any) -> Any:
    return builder.bitcast(builder.trunc(bits, ir.IntType(32)), ir.FloatType())


@inline
def whole(value: float, most: int) -> int:
    """`value` rounded down into [0, most]. NaN gives 0, where a bare conversion would be undefined."""
    if value >= np.float64(np.int32(most)):
        return most
    return as_int(np.int32(value)) if value > 0 else 0


@inline
def sortable(bits: int) -> int:
    """Between a float32's bits and an integer that sorts as the float does, either way."""
    return bits ^ 0x7FFFFFFF if bits < 0 else bits


@inline
def low_bits(count: int) -> int:
    """A word whose lowest `count` bits are set."""
    return -1 if count >= 64 else ~(-1 << max(count, 0))


@inline
def round_up(count: int, power_of_two: int) -> int:
    return (count + power_of_two - 1) & -power_of_two


words_for = inline(layout.words_for)


@inline
def has_bit(bitmap: Address, position: int) -> bool:
    return words(bitmap)[position >> 6] >> (position & 63) & 1 == 1


@inline
def set_bit(bitmap: Address, position: int) -> None:
    words(bitmap)[position >> 6] |= 1 << (position & 63)


@function
def clear(target: Address, size: int) -> None:
    """Zero `size` bytes, a multiple of 8."""
    for i in range(size >> 3):
        words(target)[i] = 0


@function
def copy(target: Address, source: Address, size: int) -> None:
    whole_words = size & -8 if (target | source) & 3 == 0 else 0
    for i in range(whole_words >> 3):
        words(target)[i] = words(source)[i]
    for i in range(whole_words, size):
        octets(target)[i] = octets(source)[i]
