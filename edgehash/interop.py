"""Hamming codes to and from other tools, each in its own bit order.

Packed codes are (rows, words) uint64, with bit j in word j // 64 at position j % 64. Hamming distance is
the same in any bit order, so the order matters only where codes from two tools meet.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_sim.errors import InputError
from device_sim.format import words_for


class Layout(NamedTuple):
    first_bit_highest: bool
    is_signed: bool = False  # each byte has 128 taken off it


LAYOUTS = {
    "faiss": Layout(first_bit_highest=False),
    "sqlite-vec": Layout(first_bit_highest=False),
    "usearch": Layout(first_bit_highest=True),
    "packbits": Layout(first_bit_highest=True),
    "sentence-transformers": Layout(first_bit_highest=True, is_signed=True),
    "sentence-transformers-ubinary": Layout(first_bit_highest=True),
}
REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


def to_tool(codes: NDArray[np.uint64], tool: str, *, bits: int) -> NDArray[np.uint8] | NDArray[np.int8]:
    """Packed codes as the (rows, ceil(bits / 8)) bytes that `tool` takes. Spare bits are zero."""
    layout, codes = _layout(tool), np.atleast_2d(codes)
    if codes.dtype != np.uint64 or codes.ndim != 2 or bits < 1 or codes.shape[1] != words_for(bits):
        raise InputError(
            f"expected {bits}-bit codes as (rows, {words_for(bits)}) uint64, not {codes.shape} {codes.dtype}"
        )
    data = np.ascontiguousarray(codes, "<u8").view(np.uint8)[:, : -(-bits // 8)].copy()
    data[:, -1] &= _last_byte_mask(bits)
    if layout.first_bit_highest:
        data = REVERSED_BYTES[data]
    return (data ^ np.uint8(128)).view(np.int8) if layout.is_signed else data


def from_tool(codes: Any, tool: str, *, bits: int | None = None) -> NDArray[np.uint64]:
    """The bytes that `tool` gives, as an array or as blobs, to packed codes. `bits` defaults to them all."""
    layout = _layout(tool)
    data = _bytes(codes, tool, np.int8 if layout.is_signed else np.uint8)
    rows, size = data.shape
    bits = 8 * size if bits is None else bits
    if bits < 1 or -(-bits // 8) != size:
        raise InputError(f"{bits}-bit codes take {-(-bits // 8)} bytes, but these have {size}")
    if layout.is_signed:
        data = data ^ np.uint8(128)
    packed = np.zeros((rows, 8 * words_for(bits)), np.uint8)
    packed[:, :size] = REVERSED_BYTES[data] if layout.first_bit_highest else data
    if len(spilled := np.flatnonzero(packed[:, size - 1] > _last_byte_mask(bits))):
        raise InputError(f"row {spilled[0]} has bits set beyond the first {bits}; are these {tool} codes?")
    return packed.view("<u8")


def _layout(tool: str) -> Layout:
    if tool not in LAYOUTS:
        raise InputError(f"unknown tool {tool!r}; choose from {', '.join(LAYOUTS)}")
    return LAYOUTS[tool]


def _last_byte_mask(bits: int) -> int:
    return 0xFF >> (-bits % 8)


def _bytes(codes: Any, tool: str, dtype: type) -> NDArray[np.uint8]:
    blobs = [codes] if isinstance(codes, bytes) else codes
    if isinstance(blobs, list | tuple) and blobs and all(isinstance(blob, bytes) for blob in blobs):
        for row, blob in enumerate(blobs):
            if len(blob) != len(blobs[0]):
                raise InputError(f"row {row} has {len(blob)} bytes, but row 0 has {len(blobs[0])}")
        return np.frombuffer(b"".join(blobs), np.uint8).reshape(len(blobs), len(blobs[0]))
    array = np.atleast_2d(codes)
    if array.ndim != 2 or array.dtype != dtype:
        raise InputError(f"{tool} codes are (rows, bytes) {np.dtype(dtype)}, not {array.shape} {array.dtype}")
    return array.view(np.uint8)
