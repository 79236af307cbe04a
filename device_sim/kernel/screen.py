"""The hot loops: pass over blocks of 64 codes until one holds a code that may score within a limit.

Both return that block and a bit for each such code, or (stop, 0). Neither ever misses one, so a search gives
exactly what scoring every code would.
"""

import numpy as np

from device_sim.format import BLOCK
from device_sim.kernel.instructions import (
    in_word_order,
    load_rows,
    load_transposed,
    partial_popcounts,
    store_rows,
    table_sums,
    word_totals,
)
from device_sim.kernel.machine import WIDTH
from device_sim.kernel.memory import (
    Address,
    Pointer,
    Struct,
    address_of,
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
)
from device_sim.kernel.slots import BLOCK_WORD_BYTES

PREFETCH_BYTES = 4096  # a processor's own prefetcher stops at the end of a page


@inline
def _look_ahead(registers: Address) -> None:
    for line in range(0, 8 * WIDTH, 64):
        prefetch(registers + PREFETCH_BYTES + line)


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
            first = words(codes + block * length * BLOCK_WORD_BYTES) + part
            for word in range(length):
                _look_ahead(address_of(first) + word * BLOCK_WORD_BYTES)
            distances = _hamming_distances(first, signs, length)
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
def transpose(target: Address, source: Address, size: int) -> None:
    """Do the screen's transposition ahead, once for all the queries of a batch."""
    for at in range(0, size, 8 * WIDTH):
        store_rows(octets(target + at), load_transposed(octets(source + at)))


@inline
def _weighted_block(
    index: Struct, query: Struct, codes: Address, start: int, stop: int, limit: int, transposed: bool
) -> tuple[int, int]:
    limit = min(limit * query.table_scale >> FRACTION + TABLE_FRACTION, 0xFFFF)
    length, tables, factor = index.words, query.tables, query.level_factor
    level_bits = 0xFFFF << 16 - index.bias_bits
    zero = reinterpret(filled(np.uint8(0), WIDTH), np.uint16)
    for block in range(start, stop):
        mask = 0
        for part in range(0, BLOCK, WIDTH):
            even = odd = last = zero  # sums of the codes in even and in odd bytes
            for word in range(length):
                source = octets(codes + (block * length + word) * BLOCK_WORD_BYTES + 8 * part)
                if not transposed:
                    _look_ahead(address_of(source))
                rows = load_rows(source) if transposed else load_transposed(source)
                low, high = table_sums(octets(tables + word * TABLE_BYTES), rows)
                last = reinterpret(rows[7], np.uint16)
                low_pairs, high_pairs = reinterpret(low, np.uint16), reinterpret(high, np.uint16)
                even = even + low_pairs + high_pairs
                odd = odd + (low_pairs >> 8) + (high_pairs >> 8)
            even = saturating_add(even - (odd << 8), high_product(last << 8 & level_bits, factor))
            odd = saturating_add(odd, high_product(last & level_bits, factor))
            if bitmask(minimum(even, odd) <= limit):
                mask |= bitmask(in_word_order(even <= limit, odd <= limit)) << part
        if mask:
            return block, mask
    return stop, 0


@function
def screen_weighted(
    index: Struct, query: Struct, codes: Address, start: int, stop: int, limit: int, transposed: bool
) -> tuple[int, int]:
    """Bound scores from below with two table look-ups a byte, in place of a popcount for every plane.

    The tables round down and the sums saturate, so the bound never exceeds the score.
    """
    if transposed:
        return _weighted_block(index, query, codes, start, stop, limit, True)
    return _weighted_block(index, query, codes, start, stop, limit, False)
