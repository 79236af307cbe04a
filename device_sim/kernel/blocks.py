"""A block of 64 codes, laid out for the screen that will scan it.

Hamming codes lie word by word: word 0 of all 64, then word 1. Weighted codes lie byte by byte.
"""

from device_sim.format import BLOCK
from device_sim.kernel.memory import Address, Struct, as_int, function, inline, octets, words

BLOCK_WORD_BYTES = 8 * BLOCK  # what one word of all the block's codes takes


@inline
def block_offset(index: Struct, slot: int) -> int:
    """From the start of the codes to the block that holds this slot."""
    return (slot >> 6) * index.words * BLOCK_WORD_BYTES


@inline
def read_word(index: Struct, codes: Address, slot: int, word: int) -> int:
    start, value = codes + block_offset(index, slot) + word * BLOCK_WORD_BYTES, 0
    if not index.weighted:
        return words(start)[slot & 63]
    for byte in range(8):
        value |= as_int(octets(start + (slot & 63))[BLOCK * byte]) << 8 * byte
    return value


@function
def read_code(index: Struct, codes: Address, slot: int, code: Address) -> None:
    for word in range(index.words):
        words(code)[word] = read_word(index, codes, slot, word)


@inline
def write_word(index: Struct, codes: Address, slot: int, word: int, value: int) -> None:
    start = codes + block_offset(index, slot) + word * BLOCK_WORD_BYTES
    if not index.weighted:
        words(start)[slot & 63] = value
        return
    for byte in range(8):
        octets(start + (slot & 63))[BLOCK * byte] = value >> 8 * byte
