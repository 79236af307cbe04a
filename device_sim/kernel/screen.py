"""The hot loops: pass over blocks of 64 codes until one holds a code that may score within a limit.

Both return that block and a bit for each such code, or (stop, 0). Neither ever misses one, so a search gives
exactly what scoring every code would.
"""

import numpy as np

from device_sim.format import BLOCK
from device_sim.kernel.blocks import BLOCK_WORD_BYTES
from device_sim.kernel.instructions import (
    interleaved,
    partial_popcounts,
    split_table_sums,
    table_sums,
    word_totals,
)
from device_sim.kernel.machine import WIDTH
from device_sim.kernel.memory import (
    Address,
    Pointer,
    Struct,
    function,
    inline,
    octets,
    prefetch,
    words,
)
from device_sim.kernel.query import FRACTION, TABLE_BYTES, TABLE_FRACTION
from device_sim.kernel.simd import (
    Vector,
    bitmask,
    filled,
    high_product,
    least_of_eighths,
    load,
    minimum,
    reinterpret,
    saturating_add,
    store,
)

PAIRS = BLOCK // 2
SPLITS = WIDTH < 64  # AVX-512 looks nibbles up without masking them, so it has little to gain
PREFETCH_BYTES = 4096  # a processor's own prefetcher stops at the end of a page


@inline
def _look_ahead(start: Address, size: int) -> None:
    for line in range(0, size, 64):
        prefetch(start + PREFETCH_BYTES + line)


@inline
def _hamming_distances(codes: Pointer, signs: Pointer, length: int) -> Vector:
    """Of as many codes as fill eight registers."""
    counts = partial_popcounts(load(codes, WIDTH) ^ signs[0])
    for word in range(1, length):
        counts = counts + partial_popcounts(load(codes + BLOCK * word, WIDTH) ^ signs[word])
    return word_totals(counts)


@inline
def _hamming_block(
    codes: Address, signs: Pointer, length: int, start: int, stop: int, limit: int
) -> tuple[int, int]:
    for block in range(start, stop):
        mask = 0
        for part in range(0, BLOCK, WIDTH):
            first = codes + block * length * BLOCK_WORD_BYTES
            for word in range(length):  # in the order of memory, not of reading, which is far quicker
                _look_ahead(first + 8 * (length * part + WIDTH * word), 8 * WIDTH)
            distances = _hamming_distances(words(first) + part, signs, length)
            if bitmask(least_of_eighths(distances) <= limit):
                mask |= bitmask(distances <= limit) << part
        if mask:
            return block, mask
    return stop, 0


@function
def screen_hamming(
    index: Struct, query: Struct, codes: Address, start: int, stop: int, limit: int
) -> tuple[int, int]:
    """XOR and popcount. The usual lengths get loops of their own, which keep the query in registers."""
    signs, limit = words(query.signs), min(limit, 64 * index.words)
    if index.words == 1:
        return _hamming_block(codes, signs, 1, start, stop, limit)
    if index.words == 2:
        return _hamming_block(codes, signs, 2, start, stop, limit)
    if index.words == 4:
        return _hamming_block(codes, signs, 4, start, stop, limit)
    return _hamming_block(codes, signs, index.words, start, stop, limit)


@function
def split(target: Address, source: Address, size: int) -> None:
    """Give each nibble a byte of its own, once for all the queries of a batch."""
    for at in range(0, size, BLOCK):
        row = load(octets(source + at), BLOCK)
        store(octets(target + 2 * at), row & 15)
        store(octets(target + 2 * at + BLOCK), row >> 4)


@inline
def _word_bounds(tables: Address, rows: Address, is_split: bool) -> tuple[Vector, Vector]:
    """Two partial sums for one word of a block's codes. A lane holds those of two codes."""
    if is_split:
        first, second = split_table_sums(octets(tables), octets(rows))
    else:
        _look_ahead(rows, BLOCK_WORD_BYTES)
        first, second = table_sums(octets(tables), octets(rows))
    return reinterpret(first, np.uint16), reinterpret(second, np.uint16)


@inline
def _last_bytes(end: Address, is_split: bool) -> Vector:
    """Of the block that ends here. They hold the bias."""
    last = reinterpret(load(octets(end - BLOCK), BLOCK), np.uint16)
    return last << 4 | reinterpret(load(octets(end - 2 * BLOCK), BLOCK), np.uint16) if is_split else last


@inline
def _weighted_block(
    index: Struct, query: Struct, codes: Address, start: int, stop: int, limit: int, is_split: bool
) -> tuple[int, int]:
    limit = min(limit * query.table_scale >> FRACTION + TABLE_FRACTION, 0xFFFF)
    length, tables, factor = index.words, query.tables, query.level_factor
    level_bits = 0xFFFF << 16 - index.bias_bits
    word_bytes = BLOCK_WORD_BYTES << is_split
    for block in range(start, stop):
        rows = codes + block * length * word_bytes
        even = odd = filled(np.uint16(0), PAIRS)  # the sums of the even and of the odd codes
        for word in range(length):
            first, second = _word_bounds(tables + word * TABLE_BYTES, rows + word * word_bytes, is_split)
            even, odd = even + first + second, odd + (first >> 8) + (second >> 8)
        last = _last_bytes(rows + length * word_bytes, is_split)
        even = saturating_add(even - (odd << 8), high_product(last << 8 & level_bits, factor))
        odd = saturating_add(odd, high_product(last & level_bits, factor))
        if bitmask(least_of_eighths(minimum(even, odd)) <= limit):
            return block, bitmask(interleaved(even <= limit, odd <= limit))
    return stop, 0


@function
def screen_weighted(
    index: Struct, query: Struct, codes: Address, start: int, stop: int, limit: int, is_split: bool
) -> tuple[int, int]:
    """Bound scores from below with two table look-ups a byte, in place of a popcount for every plane.

    The tables round down and the sums saturate, so the bound never exceeds the score.
    """
    if SPLITS and is_split:
        return _weighted_block(index, query, codes, start, stop, limit, True)
    return _weighted_block(index, query, codes, start, stop, limit, False)
