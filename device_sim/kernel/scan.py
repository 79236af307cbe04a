"""Scanning a run of slots for one query, and keeping its best hits."""

import numpy as np

from device_sim.abi import GROUPS
from device_sim.format import BLOCK, Section, fields
from device_sim.kernel.blocks import block_offset
from device_sim.kernel.columns import table_slot, value_of
from device_sim.kernel.handle import index_at, whole_section
from device_sim.kernel.heap import ITEM_BITS, heapify, precedes, sink, sort
from device_sim.kernel.memory import (
    Address,
    Struct,
    as_int,
    clear,
    function,
    has_bit,
    inline,
    ints,
    low_bits,
    lowest_bit,
    prefetch,
    round_up,
    structure,
    words,
)
from device_sim.kernel.query import IN_ONE_PIECE, NO_LIMIT, merit_of, score_limit, score_of
from device_sim.kernel.screen import screen_hamming, screen_weighted
from device_sim.kernel.slots import chained_code, item_in
from device_sim.kernel.tally import tally

FILE, JOURNAL, CENTRES = range(3)  # whose slots are scanned

# A word for each block of the file's slots follows, then one for each of the journal's.
FILTER = np.dtype(fields("<i8", "identity allowed journal_blocks"))
FILTER_BYTES = FILTER.itemsize
filter_at = structure(FILTER)


@inline
def allowed_slots(index: Struct, selection: Address, place: int) -> Address:
    return selection + FILTER_BYTES + (round_up(index.count, BLOCK) >> 3 if place == JOURNAL else 0)


@function
def start_collecting(query: Struct, keys: Address, keep: int, limit: int) -> None:
    query.keys, query.keep, query.found, query.bound = keys, keep, 0, limit + 1 << 32
    query.by_id = 0


@inline
def item_of(index: Struct, query: Struct, key: int) -> int:
    """A shortlist's keys hold slots in place of items, because that is how its vectors are found."""
    return item_in(index, key & ITEM_BITS) if query.by_slot else key & ITEM_BITS


@function
def keep_best_of_groups(index: Struct, query: Struct) -> None:
    """Sort the hits, and keep the first of each group. An item with no group is a group of its own."""
    keys, slots, kept = words(query.keys), 2 * query.keep, 0
    sort(index, keys, query.found, query.by_id != 0)
    clear(query.group_table, 4 * slots)
    for position in range(query.found):
        item = item_of(index, query, keys[position])
        group = value_of(index, GROUPS, item)
        if group[1] > 0:
            slot = table_slot(index, query.group_table, slots, GROUPS, group)
            if ints(query.group_table)[slot]:
                continue
            ints(query.group_table)[slot] = item + 1
        keys[kept] = keys[position]
        kept += 1
        if kept == query.keep:
            query.bound = keys[position]
            break
    query.found = kept


@inline
def _collect(index: Struct, query: Struct, key: int) -> None:
    keys, by_id = words(query.keys), query.by_id != 0
    if query.counts:
        tally(query, key)
    elif query.group_table:
        keys[query.found] = key
        query.found += 1
        if query.found == 2 * query.keep:
            keep_best_of_groups(index, query)
    elif query.found == query.keep:
        sink(index, keys, query.keep, 0, key, by_id)
        query.bound = keys[0]
    else:
        keys[query.found] = key
        query.found += 1
        if query.found == query.keep:
            heapify(index, keys, query.keep, by_id)
            query.bound = keys[0]


@function
def _offer(index: Struct, query: Struct, place: int, slot: int, score: int) -> None:
    slot += index.count if place == JOURNAL else 0
    is_item = place == CENTRES or index.partitions == 0
    key = merit_of(query, score) << 32 | (slot if is_item or query.by_slot else item_in(index, slot))
    by_id = query.by_id != 0 or (place == JOURNAL and not query.by_slot)
    if not precedes(index, key, query.bound, by_id):
        return
    if place == CENTRES or not (index.dead and has_bit(index.dead, item_of(index, query, key))):
        query.by_id = by_id
        _collect(index, query, key)


@inline
def _allowed(index: Struct, query: Struct, place: int, block: int) -> int:
    """A bit for each slot of the block that the query's filter lets through."""
    if query.filter == 0 or place == CENTRES:
        return -1
    if place == JOURNAL and block >= filter_at(query.filter).journal_blocks:
        return 0
    return words(allowed_slots(index, query.filter, place))[block]


@function
def has_candidates(index: Struct, query: Struct, partition: int, start: int, stop: int) -> bool:
    """False if a partition, which has these slots, surely holds nothing for the query."""
    for block in range(start >> 6, stop + BLOCK - 1 >> 6):
        if _allowed(index, query, FILE, block):
            return True
    return index.journal_count > 0 and ints(index.newest)[partition] != 0


@function
def scan(
    index: Struct, query: Struct, place: int, codes: Address, start: int, stop: int, nibbles: Address
) -> None:
    """Offer slots [start, stop) to a query. `nibbles`, unless 0, holds their blocks as `split` left them."""
    model = index_at(query.model)
    # Where slots come in order of id, a later one cannot win a tie.
    loses_ties = place == CENTRES or (place == FILE and index.partitions == 0)
    screened = nibbles - 2 * block_offset(index, start) if nibbles else codes
    block, end, limit = start >> 6, stop + BLOCK - 1 >> 6, score_limit(query) - loses_ties
    while block < end and limit >= 0:
        if _allowed(index, query, place, block) == 0:
            block += 1
            continue
        if index.planes:
            block, mask = screen_weighted(model, query, screened, block, end, limit, nibbles != 0)
        else:
            block, mask = screen_hamming(model, query, codes, block, end, limit)
        if mask == 0:
            return
        mask &= ~low_bits(start - BLOCK * block) & low_bits(stop - BLOCK * block)
        mask &= _allowed(index, query, place, block)
        while mask:
            slot = BLOCK * block + lowest_bit(mask)
            mask &= mask - 1
            score = score_of(model, query, codes, slot)
            if score <= limit:
                _offer(index, query, place, slot, score)
                limit = score_limit(query) - loses_ties
        block += 1


@function
def prefetch_chains(index: Struct, nearest: Address, count: int) -> None:
    """Walk these partitions' chains side by side, so that their cache misses overlap.

    The upper half of each key, its score, is no longer needed and holds the link.
    """
    keys, walking = words(nearest), index.journal_count > 0
    for probe in range(count if walking else 0):
        keys[probe] = ints(index.newest)[keys[probe] & ITEM_BITS] << 32 | keys[probe] & ITEM_BITS
    while walking:
        walking = False
        for probe in range(count):
            slot = (keys[probe] >> 32) - 1
            if slot < 0:
                continue
            prefetch(chained_code(index, slot))
            keys[probe] = ints(index.older)[slot] << 32 | keys[probe] & ITEM_BITS
            walking = True


@function
def scan_chain(index: Struct, query: Struct, partition: int) -> None:
    """Offer the journal's items of one partition."""
    link, limit = as_int(ints(index.newest)[partition]) if index.journal_count else 0, score_limit(query)
    while link:
        slot, link = link - 1, as_int(ints(index.older)[link - 1])
        if _allowed(index, query, JOURNAL, slot >> 6) >> (slot & 63) & 1:
            score = score_of(index_at(query.model), query, chained_code(index, slot), IN_ONE_PIECE)
            if score <= limit:
                _offer(index, query, JOURNAL, slot, score)
                limit = score_limit(query)


@function
def nearest_partitions(index: Struct, query: Struct, keys: Address, count: int) -> None:
    """Write their keys, nearest first. A partition's centre is a code like any other."""
    group_table, query.group_table, query.by_estimate = query.group_table, 0, 0
    start_collecting(query, keys, count, NO_LIMIT - 1)
    scan(index, query, CENTRES, whole_section(index, Section.CENTRES), 0, index.partitions, 0)
    sort(index, words(keys), query.found, False)
    query.group_table = group_table
