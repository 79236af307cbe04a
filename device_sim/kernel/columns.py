"""An item's id, group and payload, whether it lies in the file or in the journal.

A value is a pair: (integer, NUMBER), or (address, length) for text. In the file a column holds one value a
run of items: integers count up through a run, and text repeats.
"""

import numpy as np

from device_sim.abi import GROUPS, IDS, NUMBER, VALUE
from device_sim.format import ENTRY, ENTRY_BYTES, MAX_TEXT, Section
from device_sim.kernel.checksum import scramble, xxh64
from device_sim.kernel.handle import is_dead, packed_value, section, verified
from device_sim.kernel.memory import (
    Address,
    Struct,
    address_of,
    as_int,
    function,
    inline,
    ints,
    octets,
    shift_down,
    structure,
    words,
)

Value = tuple[int, int]

VALUE_BYTES = VALUE.itemsize
entry_at = structure(ENTRY)


@inline
def column_sections(header: Struct, column: int) -> tuple[Struct, Struct, Struct]:
    """Where the runs start (empty if each is one item long), their values or text offsets, and the text."""
    first = Section.ID_STARTS.value + 3 * column
    return section(header, first), section(header, first + 1), section(header, first + 2)


@inline
def value_in(values: Address, position: int) -> Value:
    pair = words(values + VALUE_BYTES * position)
    return pair[0], pair[1]


@inline
def is_value(value: Value) -> bool:
    return NUMBER <= value[1] <= MAX_TEXT


@inline
def journal_entry(index: Struct, item: int) -> Struct:
    return entry_at(index.journal + words(index.entries)[item - index.count])


@function
def entry_value(index: Struct, entry: Struct, column: int) -> Value:
    text = address_of(entry) + ENTRY_BYTES + (0 if entry.is_removal else index.encoded_bytes)
    if column == IDS:
        return entry.number if entry.id_length == NUMBER else text, as_int(entry.id_length)
    text += max(entry.id_length, 0)
    if column == GROUPS:
        return text, as_int(entry.group_length)
    return text + entry.group_length, as_int(entry.payload_length)


@function
def value_of(index: Struct, column: int, item: int) -> Value:
    if item >= index.count:
        return entry_value(index, journal_entry(index, item), column)
    starts, values, text = column_sections(index, column)
    if values.count == 0:
        return (item, NUMBER) if column == IDS else (index.file, 0)

    run = start = item
    if starts.count:
        run, end = 0, starts.count
        while end - run > 1:
            middle = run + end >> 1
            run, end = (middle, end) if packed_value(index, starts, middle) <= item else (run, middle)
        start = packed_value(index, starts, run)
    first = packed_value(index, values, run)
    if column == IDS and text.width == 0:
        return as_int(np.uint64(first) + np.uint64(item) - np.uint64(start)), NUMBER
    last = packed_value(index, values, run + 1)
    if not (0 <= first <= last <= text.count and last - first <= MAX_TEXT):
        index.damaged = 1
        return index.file, 0
    return verified(index, text.offset + first, last - first), last - first


@function
def compare(left: Value, right: Value) -> int:
    """Negative, zero or positive. Integers are unsigned, and come before text in byte order."""
    if left[1] == NUMBER and right[1] == NUMBER:
        return 0 if left[0] == right[0] else -1 if np.uint64(left[0]) < np.uint64(right[0]) else 1
    for i in range(min(left[1], right[1])):
        if octets(left[0])[i] != octets(right[0])[i]:
            return as_int(octets(left[0])[i]) - as_int(octets(right[0])[i])
    return left[1] - right[1]


@function
def fingerprint(value: Value) -> int:
    """31 well-mixed bits."""
    mixed = as_int(scramble(np.uint64(value[0]))) if value[1] == NUMBER else xxh64(value[0], value[1], 0)
    return shift_down(mixed, 33)


@function
def rank_of(index: Struct, wanted: Value) -> int:
    """How many of the file's items, which are sorted by id, come before this id."""
    low, high = 0, index.count
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if compare(value_of(index, IDS, middle), wanted) < 0 else (low, middle)
    return low


@inline
def _probe(index: Struct, table: Address, slots: int, column: int, given: Address, wanted: Value) -> int:
    """In a hash table of position + 1, never full: the slot that has this value, or a free one."""
    slot = fingerprint(wanted) * slots >> 31
    while ints(table)[slot]:
        position = ints(table)[slot] - 1
        if compare(value_in(given, position) if given else value_of(index, column, position), wanted) == 0:
            break
        slot = slot + 1 if slot + 1 < slots else 0
    return slot


@function
def table_slot(index: Struct, table: Address, slots: int, column: int, wanted: Value) -> int:
    """The table's positions are items."""
    return _probe(index, table, slots, column, 0, wanted)


@function
def given_slot(index: Struct, table: Address, slots: int, given: Address, wanted: Value) -> int:
    """The table's positions are those of the caller's own values."""
    return _probe(index, table, slots, 0, given, wanted)


@function
def find(index: Struct, wanted: Value) -> int:
    """The live item with this id, or -1."""
    item = -1
    if index.journal_count:
        item = ints(index.id_table)[table_slot(index, index.id_table, 2 * index.capacity, IDS, wanted)] - 1
    if item < 0:
        item = rank_of(index, wanted)
        if item == index.count or compare(value_of(index, IDS, item), wanted) != 0:
            return -1
    return -1 if is_dead(index, item) else item
