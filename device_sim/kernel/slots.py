"""Where codes and compact vectors lie. In the journal, or without partitions, an item's slot is its number.

With them, slots run partition by partition, and within one by item. The pairs (partition, item) then ascend,
so Elias-Fano coding stores them in about log2(partitions) + 2.5 bits each: an item's low bits as they are,
and the rest as a one in a bitmap, at its bucket's number plus its slot.
"""

from device_sim.format import BLOCK, ENCODED_BYTES, ENTRY_BYTES, Section
from device_sim.kernel.blocks import block_offset, read_word
from device_sim.kernel.columns import journal_entry
from device_sim.kernel.handle import packed_value, section, verified
from device_sim.kernel.memory import (
    Address,
    Struct,
    address_of,
    as_int,
    function,
    inline,
    ints,
    lowest_bit,
    popcount,
    quotient,
    shift_down,
    words,
)


@function
def verified_codes(index: Struct, start: int, stop: int) -> Address:
    """The address of the file's codes, with the blocks of these slots checked."""
    codes, first = section(index, Section.CODES).offset, block_offset(index, start)
    verified(index, codes + first, block_offset(index, stop + BLOCK - 1) - first)
    return index.file + codes


@inline
def buckets_a_partition(header: Struct) -> int:
    return (header.count >> section(header, Section.RANK_LOW).width) + 1


@function
def item_in(index: Struct, slot: int) -> int:
    if index.partitions == 0 or slot >= index.count:
        return slot
    high, low = section(index, Section.RANK_HIGH), section(index, Section.RANK_LOW)
    position = packed_value(index, section(index, Section.RANK_SAMPLES), slot >> 6)
    at, skip = shift_down(position, 6), slot & 63
    ones = packed_value(index, high, at) & -1 << (position & 63)
    while popcount(ones) <= skip:
        if index.damaged:
            return 0
        at, skip = at + 1, skip - popcount(ones)
        ones = packed_value(index, high, at)
    for _ in range(skip):
        ones &= ones - 1
    bucket, buckets = (at << 6) + lowest_bit(ones) - slot, buckets_a_partition(index)
    item = (bucket - quotient(bucket, buckets) * buckets) << low.width | packed_value(index, low, slot)
    if not 0 <= item < index.count:
        index.damaged = 1
        return 0
    return item


@function
def partition_slots(index: Struct, partition: int) -> tuple[int, int]:
    if index.partitions == 0:
        return 0, index.count
    starts = section(index, Section.PARTITION_STARTS)
    if starts.count == 0:
        return 0, 0
    start, stop = packed_value(index, starts, partition), packed_value(index, starts, partition + 1)
    if not 0 <= start <= stop <= index.count:
        index.damaged = 1
        return 0, 0
    return start, stop


@function
def partition_of(index: Struct, slot: int) -> int:
    if slot >= index.count:
        return as_int(ints(address_of(journal_entry(index, slot)) + ENTRY_BYTES)[0])
    partition = 0
    while partition + 1 < index.partitions and partition_slots(index, partition)[1] <= slot:
        partition += 1
    return partition


@function
def slot_of(index: Struct, item: int) -> int:
    if index.partitions == 0 or item >= index.count:
        return item
    for partition in range(index.partitions):
        low, stop = partition_slots(index, partition)
        high = stop
        while low < high:
            middle = low + high >> 1
            low, high = (middle + 1, high) if item_in(index, middle) < item else (low, middle)
        if low < stop and item_in(index, low) == item:
            return low
    index.damaged = 1
    return 0


@inline
def chained_code(index: Struct, slot: int) -> Address:
    """With partitions, the journal's codes are scored one by one, so its overlay keeps each in one piece."""
    return index.journal_codes + 8 * index.words * slot


@inline
def _journal_code(index: Struct, slot: int) -> Address:
    return address_of(journal_entry(index, slot)) + ENTRY_BYTES + ENCODED_BYTES


@function
def word_in(index: Struct, slot: int, word: int) -> int:
    """One word of the code in any slot."""
    if slot >= index.count:
        return words(_journal_code(index, slot))[word]
    return read_word(index, verified_codes(index, slot, slot + 1), slot, word)


@function
def vector_in(index: Struct, slot: int) -> Address:
    """The compact vector, in a bundle that reranks."""
    if slot >= index.count:
        return _journal_code(index, slot) + 8 * index.words
    offset = section(index, Section.VECTORS).offset + slot * index.vector_bytes
    return verified(index, offset, index.vector_bytes)
