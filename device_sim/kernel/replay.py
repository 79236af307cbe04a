"""Reading a journal into an overlay: the added codes, in blocks or in a chain for each partition, a table
of their ids, and a bit for each item that is gone.

The overlay lives in the caller's memory; texts and vectors stay in the journal.
"""

import numpy as np

from device_sim.abi import IDS, NUMBER, Status
from device_sim.format import (
    BLOCK,
    ENCODED,
    ENCODED_BYTES,
    ENTRY_BYTES,
    MAX_ITEMS,
    MAX_TEXT,
    RECORD,
    RECORD_BYTES,
    RECORD_MAGIC,
)
from device_sim.kernel.blocks import BLOCK_WORD_BYTES, write_word
from device_sim.kernel.checksum import xxh64
from device_sim.kernel.columns import entry_at, entry_value, find, table_slot
from device_sim.kernel.handle import header_at, index_at, item_limit, unless_damaged
from device_sim.kernel.memory import (
    Address,
    Struct,
    address_of,
    as_int,
    clear,
    copy,
    function,
    inline,
    ints,
    octets,
    quotient,
    round_up,
    set_bit,
    structure,
    words,
    words_for,
)
from device_sim.kernel.slots import chained_code

SECTOR = 512
SMALLEST_RECORD = RECORD_BYTES + 8

record_at = structure(RECORD)
encoded_at = structure(ENCODED)


@inline
def head_checksum(record: Address, offset: int) -> int:
    """Salted with the offset, so that a record quoted inside a payload is not taken for one."""
    return xxh64(record, RECORD_BYTES - 8, offset)


@inline
def body_checksum(record: Struct) -> int:
    return xxh64(address_of(record) + RECORD_BYTES, record.size - SMALLEST_RECORD, 0)


@inline
def entry_bytes(index: Struct, is_removal: bool, text: int) -> int:
    return ENTRY_BYTES + (0 if is_removal else index.encoded_bytes) + round_up(text, 8)


@function
def _has_head(journal: Address, size: int, offset: int) -> bool:
    record = record_at(journal + offset)
    return (
        offset + RECORD_BYTES <= size
        and record.magic == RECORD_MAGIC
        and record.head_checksum == head_checksum(journal + offset, offset)
        and SMALLEST_RECORD <= record.size < 1 << 46
        and record.size & 7 == 0
        and 0 <= record.count <= record.size >> 4
    )


@function
def _next_head(journal: Address, size: int, offset: int) -> int:
    """The first sound head at or after `offset`, or `size`."""
    while offset < size and not _has_head(journal, size, offset):
        offset += 8
    return min(offset, size)


@function
def _is_torn(journal: Address, size: int, offset: int) -> bool:
    """Whether the bad record here is an append that never finished, rather than one damaged since.

    An unfinished one is the last, and either lacks its end or has a sector that was never written.
    """
    if _has_head(journal, size, offset) and offset + record_at(journal + offset).size < size:
        return False
    if _next_head(journal, size, offset + 8) < size:
        return False
    if size & 7 or size - offset < SMALLEST_RECORD or words(journal + size)[-1] != ~offset:
        return True
    written = False
    for at in range(offset, size):
        written |= octets(journal)[at] != 0
        if (at + 1) % SECTOR == 0:
            if not written:
                return True
            written = False
    return False


@inline
def _block_bytes(index: Struct) -> int:
    """For 64 journal items: their codes, entry offsets, id table slots, chain links and dead bits."""
    return BLOCK * (8 * index.words + 8 + 8 + 4) + 8


@inline
def _fixed_bytes(index: Struct) -> int:
    return 64 + round_up(4 * max(index.partitions, 1), 8) + 8 * words_for(index.count) + 8


@function
def overlay_size(handle: Address, journal: Address, size: int, spare: int) -> int:
    """Memory for this journal and `spare` more items."""
    index, items, offset = index_at(handle), max(spare, 0), _next_head(journal, size, 0)
    while offset < size:
        record = record_at(journal + offset)
        items += record.count if offset + record.size <= size else 0
        offset = _next_head(journal, size, offset + record.size)
    return _fixed_bytes(index) + words_for(items) * _block_bytes(index)


@function
def _start_overlay(index: Struct, memory: Address, size: int) -> None:
    header = header_at(index.file)
    index.next_id, index.text_ids, index.added = header.next_id, header.text_ids, header.added
    index.added_length, index.added_share = header.added_length, header.added_share
    index.live, index.journal_length, index.journal_count = index.count, 0, 0
    index.journal_unsuited, index.journal_margin = 0, -np.inf

    blocks = quotient(min(size - _fixed_bytes(index) >> 3, 0x7FFFFFFF), _block_bytes(index) >> 3)
    index.overlay, index.overlay_size, index.capacity = memory, size, BLOCK * blocks
    index.journal_codes = round_up(memory, 64)
    index.entries = index.journal_codes + blocks * index.words * BLOCK_WORD_BYTES
    index.id_table = index.entries + 8 * index.capacity
    index.older = index.id_table + 8 * index.capacity
    index.newest = index.older + 4 * index.capacity
    index.dead = index.newest + round_up(4 * max(index.partitions, 1), 8)
    clear(index.journal_codes, index.dead + 8 * words_for(index.count + index.capacity) - index.journal_codes)


@function
def _apply_entry(index: Struct, entry: Struct) -> None:
    """An id that is in use loses its item, whether the entry removes or replaces it."""
    key = entry_value(index, entry, IDS)
    previous = find(index, key)
    if previous >= 0:
        set_bit(index.dead, previous)
        index.live -= 1
    if entry.is_removal:
        return
    slot, encoded = index.journal_count, encoded_at(address_of(entry) + ENTRY_BYTES)
    words(index.entries)[slot] = address_of(entry) - index.journal
    code = address_of(encoded) + ENCODED_BYTES
    if index.partitions:
        copy(chained_code(index, slot), code, 8 * index.words)
    else:
        for word in range(index.words):
            write_word(index, index.journal_codes, slot, word, words(code)[word])
    ints(index.id_table)[table_slot(index, index.id_table, 2 * index.capacity, IDS, key)] = (
        index.count + slot + 1
    )
    ints(index.older)[slot] = ints(index.newest)[encoded.partition]  # links are slot + 1, and 0 ends a chain
    ints(index.newest)[encoded.partition] = slot + 1
    index.journal_count += 1
    if encoded.misfit == np.inf:
        index.journal_unsuited += 1
    elif encoded.misfit > index.journal_margin:
        index.journal_margin = encoded.misfit
    index.live += 1
    index.added += 1
    index.added_length += encoded.length
    index.added_share += encoded.share
    index.text_ids = key[1] != NUMBER


@function
def _entry_size(index: Struct, at: Address, room: int) -> int:
    """The size of the entry here, or 0 if it is malformed."""
    entry = entry_at(at)
    if room < ENTRY_BYTES or not NUMBER <= entry.id_length <= MAX_TEXT:
        return 0
    if not (0 <= entry.group_length <= MAX_TEXT and 0 <= entry.payload_length <= MAX_TEXT):
        return 0
    size = entry_bytes(
        index, entry.is_removal != 0, max(entry.id_length, 0) + entry.group_length + entry.payload_length
    )
    if size > room or not (
        entry.is_removal or 0 <= encoded_at(at + ENTRY_BYTES).partition < max(index.partitions, 1)
    ):
        return 0
    return size


@function
def _is_sound(index: Struct, size: int, offset: int) -> bool:
    record = record_at(index.journal + offset)
    if not _has_head(index.journal, size, offset) or offset + record.size > size:
        return False
    if record.base != index.identity or record.body_checksum != body_checksum(record):
        return False
    used = RECORD_BYTES
    for _ in range(record.count):
        entry = _entry_size(index, address_of(record) + used, record.size - 8 - used)
        if entry == 0:
            return False
        used += entry
    return True


@inline
def _advance_counter(index: Struct, next_id: int) -> None:
    index.next_id = as_int(max(np.uint64(index.next_id), np.uint64(next_id)))


@function
def _skip_damage(index: Struct, size: int, offset: int) -> int:
    """Return where the next record starts. The lost items' ids stay used, or as many as could have fitted."""
    following = _next_head(index.journal, size, offset + 8)
    if _has_head(index.journal, size, offset):
        _advance_counter(index, record_at(index.journal + offset).next_id)
    elif following == size:
        most = quotient(min(size - offset, 0x7FFFFFFF), entry_bytes(index, False, 0))
        _advance_counter(index, as_int(np.uint64(index.next_id) + np.uint64(most)))
    return following


@function
def attach_journal(
    handle: Address, journal: Address, size: int, memory: Address, memory_size: int, salvage: int
) -> int:
    """Apply a journal and return its valid length. With the same overlay again, only the new part is read."""
    index = index_at(handle)
    if size < 0 or journal & 3:
        return Status.BAD_ARGUMENT.value
    if memory_size < _fixed_bytes(index):
        return Status.SMALL_BUFFER.value
    first = _next_head(journal, size, 0)
    if first < size and record_at(journal + first).base != index.identity:
        # Compaction replaces the index first and empties the journal second. A crash may come in between.
        if record_at(journal + first).base != index.parent or size > index.parent_journal:
            return Status.FOREIGN_JOURNAL.value
        size = 0
    if memory != index.overlay or memory_size != index.overlay_size or size < index.journal_length:
        _start_overlay(index, memory, memory_size)
    index.journal, index.journal_size = journal, size

    offset = index.journal_length
    while offset < size:
        record = record_at(journal + offset)
        if not _is_sound(index, size, offset):
            if _is_torn(journal, size, offset):
                break
            if not salvage:
                return Status.DAMAGED_JOURNAL.value
            offset = _skip_damage(index, size, offset)
            continue
        if index.journal_count + record.count > index.capacity:
            return Status.SMALL_BUFFER.value
        if item_limit(index) + record.count > 2 * MAX_ITEMS:
            return Status.FULL.value
        at = journal + offset + RECORD_BYTES
        for _ in range(record.count):
            _apply_entry(index, entry_at(at))
            at += _entry_size(index, at, record.size)
        _advance_counter(index, record.next_id)
        offset = index.journal_length = offset + record.size
    return unless_damaged(index, index.journal_length)
