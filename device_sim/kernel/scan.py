"""Scanning a run of slots for one query, and keeping its best hits."""

import numpy as np

from device_sim.abi import GROUPS
from device_sim.format import BLOCK, DOT, Section, fields
from device_sim.kernel.blocks import block_offset, read_code
from device_sim.kernel.columns import table_slot, value_of
from device_sim.kernel.copies import encode_query, has_own_code
from device_sim.kernel.distances import uncalibrated
from device_sim.kernel.handle import index_at, is_dead, whole_section
from device_sim.kernel.heap import ITEM_BITS, heapify, precedes, sink, sort
from device_sim.kernel.memory import (
    INFINITY,
    Address,
    Struct,
    as_int,
    clear,
    float_bits,
    function,
    has_bit,
    inline,
    ints,
    low_bits,
    lowest_bit,
    prefetch,
    round_up,
    shift_down,
    sortable,
    structure,
    words,
)
from device_sim.kernel.outliers import is_outlier, outlier_distance, outliers_in
from device_sim.kernel.product import screen_product
from device_sim.kernel.query import CROWD, IN_ONE_PIECE, NO_LIMIT, merit_of, score_of, update_limit
from device_sim.kernel.screen import screen_hamming, screen_weighted
from device_sim.kernel.slots import chained_code, item_in
from device_sim.kernel.tally import tally

FILE, JOURNAL, CENTRES = range(3)  # whose slots are scanned
A_COPY = -INFINITY  # the merit of an item with the query's own code, ahead of all but an outlier that matches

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
    query.by_id, query.best = 0, query.bound
    update_limit(query)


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


@inline
def _key(index: Struct, query: Struct, slot: int, merit: int, place: int) -> int:
    is_item = place == CENTRES or index.partitions == 0
    return merit << 32 | (slot if is_item or query.by_slot else item_in(index, slot))


@function
def _offer(index: Struct, query: Struct, slot: int, merit: int, place: int) -> None:
    """From here on, the journal's slots follow the file's."""
    key = _key(index, query, slot, merit, place)
    by_id = query.by_id != 0 or (place == JOURNAL and not query.by_slot)
    if not precedes(index, key, query.bound, by_id):
        return
    if place == CENTRES or not (index.dead and has_bit(index.dead, item_of(index, query, key))):
        query.by_id, query.best = by_id, min(query.best, merit << 32 | slot)
        _collect(index, query, key)
        update_limit(query)


@function
def _promote(index: Struct, query: Struct, slot: int, merit: int) -> None:
    """Offer a slot again, as a copy."""
    place = JOURNAL if slot >= index.count else FILE
    keys, key = words(query.keys), _key(index, query, slot, merit, place)
    for position in range(query.found):
        if keys[position] == key:
            query.found -= 1
            keys[position] = keys[query.found]
            break
    _offer(index, query, slot, A_COPY, place)


@function
def _join_crowd(index: Struct, query: Struct, slot: int, merit: int) -> None:
    """Count an item that may be a copy. The last that it takes has the query encoded."""
    if is_dead(index, item_in(index, slot)):
        return
    near, most = words(query.near), query.copy_score
    near[query.near_count] = merit << 32 | slot
    query.near_count += 1
    if query.near_count == CROWD:
        encode_query(index, query, query.scratch)
        query.copy_score = min(query.copy_score, most)
        update_limit(query)
        for earlier in range(CROWD - 1):
            if has_own_code(index, query, near[earlier] & ITEM_BITS):
                _promote(index, query, near[earlier] & ITEM_BITS, near[earlier] >> 32)


@inline
def _offer_scored(index: Struct, query: Struct, slot: int, score: int, place: int) -> None:
    merit = merit_of(query, score)
    if query.by_estimate and score <= query.copy_score:
        if query.near_count < CROWD:
            _join_crowd(index, query, slot, merit)
        if query.near_count == CROWD and score == query.copy_score and has_own_code(index, query, slot):
            merit = A_COPY
    _offer(index, query, slot, merit, place)


@inline
def _first_slot(index: Struct, place: int) -> int:
    return index.count if place == JOURNAL else 0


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


@inline
def _expects_outliers(index: Struct, query: Struct, place: int) -> bool:
    unsuited = index.journal_unsuited if place == JOURNAL else index.unsuited
    return query.by_estimate != 0 and index.codes_outliers != 0 and unsuited > 0


@inline
def _next_with_outliers(index: Struct, place: int, block: int, end: int) -> int:
    """The first block from this one that may have any, or at least `end`. The file has a bit for each."""
    while place == FILE and block < end:
        marks = shift_down(words(whole_section(index, Section.OUTLIER_BLOCKS))[block >> 6], block & 63)
        if marks:
            return block + lowest_bit(marks)
        block = round_up(block + 1, 64)
    return block


@function
def _offer_outlier(index: Struct, query: Struct, place: int, slot: int, code: Address) -> None:
    estimate = outlier_distance(index, query, code)
    is_copy = estimate == 0 and index.metric != DOT
    merit = A_COPY - 1 if is_copy else sortable(float_bits(uncalibrated(query, estimate)))
    _offer(index, query, _first_slot(index, place) + slot, merit, place)


@inline
def _wanted(index: Struct, query: Struct, place: int, block: int, start: int, stop: int) -> int:
    """A bit for each allowed slot of the block within [start, stop)."""
    in_range = ~low_bits(start - BLOCK * block) & low_bits(stop - BLOCK * block)
    return in_range & _allowed(index, query, place, block)


@function
def _offer_outliers(
    index: Struct, query: Struct, place: int, codes: Address, block: int, wanted: int
) -> None:
    mask = outliers_in(index, codes, block) & wanted
    while mask:
        slot = BLOCK * block + lowest_bit(mask)
        mask &= mask - 1
        read_code(index, codes, slot, query.code)
        _offer_outlier(index, query, place, slot, query.code)


@function
def scan(
    index: Struct, query: Struct, place: int, codes: Address, start: int, stop: int, nibbles: Address
) -> None:
    """Offer slots [start, stop) to a query. `nibbles`, unless 0, holds their blocks as `split` left them."""
    model, expects_outliers = index_at(query.model), _expects_outliers(index, query, place)
    # Where slots come in order of id, a later one cannot win a tie.
    loses_ties = place == CENTRES or (place == FILE and index.partitions == 0)
    screened = nibbles - 2 * block_offset(index, start) if nibbles else codes
    block, end, limit = start >> 6, stop + BLOCK - 1 >> 6, query.limit - loses_ties
    while block < end and limit >= 0:
        if _allowed(index, query, place, block) == 0:
            block += 1
            continue
        if model.planes:
            block, mask = screen_weighted(model, query, screened, block, end, limit, nibbles != 0)
        elif model.parts:
            block, mask = screen_product(model, query, codes, block, end, limit)
        else:
            block, mask = screen_hamming(model, query, codes, block, end, limit)
        if mask == 0:
            break
        mask &= _wanted(index, query, place, block, start, stop)
        if expects_outliers:
            mask &= ~outliers_in(index, codes, block)
        while mask:
            slot = BLOCK * block + lowest_bit(mask)
            mask &= mask - 1
            score = score_of(model, query, codes, slot)
            if score <= limit:
                _offer_scored(index, query, _first_slot(index, place) + slot, score, place)
                limit = query.limit - loses_ties
        block += 1
    block = _next_with_outliers(index, place, start >> 6, end) if expects_outliers else end
    while block < end:
        _offer_outliers(index, query, place, codes, block, _wanted(index, query, place, block, start, stop))
        block = _next_with_outliers(index, place, block + 1, end)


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
    link, limit = as_int(ints(index.newest)[partition]) if index.journal_count else 0, query.limit
    while link:
        slot, link = link - 1, as_int(ints(index.older)[link - 1])
        if not _allowed(index, query, JOURNAL, slot >> 6) >> (slot & 63) & 1:
            continue
        if is_outlier(index, chained_code(index, slot)):
            _offer_outlier(index, query, JOURNAL, slot, chained_code(index, slot))
            continue
        score = score_of(index_at(query.model), query, chained_code(index, slot), IN_ONE_PIECE)
        if score <= limit:
            _offer_scored(index, query, index.count + slot, score, JOURNAL)
            limit = query.limit


@function
def nearest_partitions(index: Struct, query: Struct, keys: Address, count: int) -> None:
    """Write their keys, nearest first. A partition's centre is a code like any other."""
    group_table, query.group_table, query.by_estimate = query.group_table, 0, 0
    start_collecting(query, keys, count, NO_LIMIT - 1)
    scan(index, query, CENTRES, whole_section(index, Section.CENTRES), 0, index.partitions, 0)
    sort(index, words(keys), query.found, False)
    query.group_table = group_table
