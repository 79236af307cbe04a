"""Merging the file's live items with the journal's into a new file: one sweep for columns, one for slots.

The workspace is a few bytes for each journal item and half a bit for each of the file's. Export builds a new
bundle this way too, from an empty file and a journal of all its items.
"""

import numpy as np

from device_sim.abi import IDS, PAYLOADS, Status
from device_sim.format import (
    ALIGNMENT,
    BLOCK,
    CHECKSUM_BLOCK,
    ENTRY_BYTES,
    HEADER_BYTES,
    MODEL_SECTIONS,
    OUTLIER_MARK,
    SECTIONS,
    VERSION,
    Section,
    fields,
)
from device_sim.kernel.blocks import write_word
from device_sim.kernel.columns import journal_entry, rank_of, value_of
from device_sim.kernel.handle import (
    count_resident,
    header_at,
    index_at,
    is_dead,
    item_limit,
    section,
    section_bytes,
    unless_damaged,
    unsuited_count,
    verified_section,
)
from device_sim.kernel.heap import ITEM_BITS, sort
from device_sim.kernel.memory import (
    Address,
    Struct,
    address_of,
    bit_length,
    clear,
    copy,
    function,
    inline,
    ints,
    low_bits,
    popcount,
    round_up,
    shift_down,
    structure,
    whole,
    words,
    words_for,
)
from device_sim.kernel.opening import checksum_blocks, write_checksums
from device_sim.kernel.replay import encoded_at
from device_sim.kernel.slots import buckets_a_partition, item_in, partition_slots, vector_in, word_in
from device_sim.kernel.writing import (
    COLUMN_BYTES,
    column_at,
    measure_value,
    put,
    shape,
    shape_column,
    write_value,
)

# The new header and the three columns' states follow it.
PLAN = np.dtype(
    [
        ("arrivals", "<i8"),  # the journal's live items in order of id, as `place in the file << 32 | item`
        ("count", "<i8"),
        ("dead_before", "<i8"),  # for each block of the file's items
        ("first", "<i8"),  # for each partition: its first arrival
        ("following", "<i8"),  # for each arrival: the next in its partition
        *fields("<i8", "header columns slot"),
    ]
)
PLAN_BYTES = PLAN.itemsize
FIXED_BYTES = PLAN_BYTES + HEADER_BYTES + 3 * COLUMN_BYTES
_plan_at = structure(PLAN)


@function
def compaction_workspace_size(handle: Address) -> int:
    index = index_at(handle)
    numbers = words_for(index.count) + 1 + max(index.partitions, 1) + index.journal_count
    return FIXED_BYTES + 8 * index.journal_count + round_up(4 * numbers, 8)


@function
def _order_arrivals(index: Struct, plan: Struct) -> None:
    arrivals = words(plan.arrivals)
    for item in range(index.count, item_limit(index)):
        if not is_dead(index, item):
            arrivals[plan.count] = item
            plan.count += 1
    sort(index, arrivals, plan.count, True)
    place = 0
    for arrival in range(plan.count):
        place = max(place, rank_of(index, value_of(index, IDS, arrivals[arrival])))
        arrivals[arrival] |= place << 32

    for partition in range(max(index.partitions, 1)):
        ints(plan.first)[partition] = plan.count
    for arrival in range(plan.count - 1, -1, -1):
        encoded = encoded_at(address_of(journal_entry(index, arrivals[arrival] & ITEM_BITS)) + ENTRY_BYTES)
        ints(plan.following)[arrival] = ints(plan.first)[encoded.partition]
        ints(plan.first)[encoded.partition] = arrival
    if index.dead:
        for block in range(index.count >> 6):
            ints(plan.dead_before)[block + 1] = ints(plan.dead_before)[block] + popcount(
                words(index.dead)[block]
            )


@function
def _sweep_columns(index: Struct, plan: Struct, out: Address) -> None:
    """Visit the live items in order of id: to measure them if `out` is 0, or else to write them."""
    stored = arrival = rank = 0
    while stored < index.count or arrival < plan.count:
        item = stored
        if arrival < plan.count and words(plan.arrivals)[arrival] >> 32 <= stored:
            item, arrival = words(plan.arrivals)[arrival] & ITEM_BITS, arrival + 1
        else:
            stored += 1
        if is_dead(index, item):
            continue
        for which in range(PAYLOADS + 1):
            column, value = column_at(plan.columns + which * COLUMN_BYTES), value_of(index, which, item)
            if out:
                count_resident(index, 8 + max(value[1], 0))
                write_value(header_at(out), which, column, rank, value)
            else:
                measure_value(column, rank, value)
        rank += 1


@function
def _lay_out(index: Struct, plan: Struct, header: Struct) -> None:
    copy(address_of(header), address_of(index), HEADER_BYTES)
    header.origin, header.parent = index.origin or index.identity, index.identity
    header.version, header.copy_margin = VERSION, max(index.copy_margin, index.journal_margin)
    header.count = count = index.live
    # Outliers are counted as they are written. Other codes do not tell, so their share is carried over.
    share = np.float64(np.int32(unsuited_count(index))) / np.int32(max(item_limit(index), 1))
    header.unsuited = 0 if index.codes_outliers else whole(share * np.int32(count) + 0.5, count)
    header.added = index.added if count else 0
    if count == 0:
        header.added_length = header.added_share = header.export_drift = 0
    for which in range(MODEL_SECTIONS, SECTIONS):
        shape(section(header, which), 0, 0)
    shape(section(header, Section.CODES), round_up(count, BLOCK) * index.words, 64)
    if index.codes_outliers and unsuited_count(index):
        shape(section(header, Section.OUTLIER_BLOCKS), words_for(count), 1)
    shape(section(header, Section.VECTORS), count * index.vector_bytes, 8)
    for which in range(PAYLOADS + 1):
        shape_column(header, which, column_at(plan.columns + which * COLUMN_BYTES))
    if index.partitions:
        shape(section(header, Section.PARTITION_STARTS), index.partitions + 1, bit_length(count))
        shape(section(header, Section.RANK_LOW), count, bit_length(index.partitions - 1))
        positions = count + index.partitions * buckets_a_partition(header)
        shape(section(header, Section.RANK_HIGH), words_for(positions), 64)
        shape(section(header, Section.RANK_SAMPLES), words_for(count), bit_length(positions))

    header.size = HEADER_BYTES
    for which in range(SECTIONS):
        part = section(header, which)
        part.offset = round_up(header.size, ALIGNMENT)
        if which == Section.CHECKSUMS:
            shape(part, checksum_blocks(part.offset), 32)
        header.size = part.offset + section_bytes(part)


@function
def plan_compaction(handle: Address, workspace: Address, size: int) -> int:
    """Return the new file's size."""
    index, plan = index_at(handle), _plan_at(workspace)
    if size < compaction_workspace_size(handle):
        return Status.SMALL_BUFFER.value
    clear(workspace, compaction_workspace_size(handle))
    plan.header = workspace + PLAN_BYTES
    plan.columns, plan.arrivals = plan.header + HEADER_BYTES, workspace + FIXED_BYTES
    plan.dead_before = plan.arrivals + 8 * index.journal_count
    plan.first = plan.dead_before + 4 * (words_for(index.count) + 1)
    plan.following = plan.first + 4 * max(index.partitions, 1)

    _order_arrivals(index, plan)
    _sweep_columns(index, plan, 0)
    if 0 < column_at(plan.columns).numbers < index.live:
        return Status.WRONG_ID_KIND.value
    header = header_at(plan.header)
    _lay_out(index, plan, header)
    header.parent_journal = index.journal_size
    return unless_damaged(index, header.size)


@inline
def _live_before(index: Struct, plan: Struct, item: int) -> int:
    if index.dead == 0:
        return item
    return (
        item
        - ints(plan.dead_before)[item >> 6]
        - popcount(words(index.dead)[item >> 6] & low_bits(item & 63))
    )


@function
def _arrivals_before(plan: Struct, item: int) -> int:
    low, high = 0, plan.count
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if words(plan.arrivals)[middle] >> 32 <= item else (low, middle)
    return low


@function
def _append_item(index: Struct, plan: Struct, header: Struct, partition: int, rank: int, source: int) -> None:
    slot, plan.slot = plan.slot, plan.slot + 1
    if slot >= header.count:
        return
    count_resident(index, index.encoded_bytes)
    codes = address_of(header) + section(header, Section.CODES).offset
    word = 0
    for position in range(index.words):
        word = word_in(index, source, position)
        write_word(index, codes, slot, position, word)
    if index.codes_outliers and shift_down(word, 56) == OUTLIER_MARK:
        header.unsuited += 1
        put(header, section(header, Section.OUTLIER_BLOCKS), slot >> 6, 1)
    if index.shortlist:
        vectors = address_of(header) + section(header, Section.VECTORS).offset
        copy(vectors + slot * index.vector_bytes, vector_in(index, source), index.vector_bytes)
    if index.partitions:
        low = section(header, Section.RANK_LOW)
        position = partition * buckets_a_partition(header) + (rank >> low.width) + slot
        put(header, low, slot, rank)
        put(header, section(header, Section.RANK_HIGH), position >> 6, 1 << (position & 63))
        if slot & 63 == 0:
            put(header, section(header, Section.RANK_SAMPLES), slot >> 6, position)


@function
def _merge_partition(index: Struct, plan: Struct, header: Struct, partition: int) -> None:
    slot, stop = partition_slots(index, partition)
    arrival = np.int64(ints(plan.first)[partition])
    while slot < stop or arrival < plan.count:
        item = item_in(index, slot) if slot < stop else index.count
        if arrival < plan.count and words(plan.arrivals)[arrival] >> 32 <= item:
            key = words(plan.arrivals)[arrival]
            rank = _live_before(index, plan, key >> 32) + arrival
            _append_item(index, plan, header, partition, rank, key & ITEM_BITS)
            arrival = np.int64(ints(plan.following)[arrival])
        else:
            if not is_dead(index, item):
                rank = _live_before(index, plan, item) + _arrivals_before(plan, item)
                _append_item(index, plan, header, partition, rank, slot)
            slot += 1
    put(header, section(header, Section.PARTITION_STARTS), partition + 1, plan.slot)


@function
def compact(handle: Address, workspace: Address, out: Address, size: int) -> int:
    """Write the file that `plan_compaction` has just planned in this workspace."""
    index, plan, header = index_at(handle), _plan_at(workspace), header_at(out)
    if size != header_at(plan.header).size or plan.slot:
        return Status.BAD_ARGUMENT.value
    for at in range(0, size, CHECKSUM_BLOCK):
        count_resident(index, CHECKSUM_BLOCK)
        clear(out + at, min(size - at, CHECKSUM_BLOCK))
    copy(out, plan.header, HEADER_BYTES)
    for which in range(MODEL_SECTIONS):
        copy(
            out + section(header, which).offset,
            verified_section(index, which),
            section_bytes(section(header, which)),
        )
    _sweep_columns(index, plan, out)
    for partition in range(max(index.partitions, 1)):
        _merge_partition(index, plan, header, partition)
    if index.damaged or plan.slot != header.count:
        return Status.DAMAGED.value
    write_checksums(out, handle)
    return 0
