"""A search, in steps: between them the caller can watch a deadline.

With partitions, each query in turn probes its nearest. Without, the queries share one scan of the file and
one of the journal. Reranking comes last.
"""

import math

import numpy as np

from device_sim.abi import (
    CODES,
    FULL_SCAN,
    HIT,
    IDS,
    ITEMS,
    MAX_K,
    MAX_QUERIES,
    NUMBER,
    REQUEST,
    VECTORS,
    Status,
)
from device_sim.format import BLOCK, MAX_SHORTLIST, Section, fields
from device_sim.kernel.aiming import aim_within, prepare
from device_sim.kernel.columns import value_of
from device_sim.kernel.encode import compact_distance
from device_sim.kernel.handle import index_at, section, unless_damaged, whole_section
from device_sim.kernel.heap import ITEM_BITS, sort
from device_sim.kernel.memory import (
    Address,
    Struct,
    as_int,
    bits_float,
    clear,
    float_bits,
    floats,
    function,
    inline,
    is_null,
    prefetch,
    quotient,
    round_up,
    sortable,
    structure,
    whole,
    words,
)
from device_sim.kernel.query import (
    NO_LIMIT,
    estimate_of,
    new_query,
    query_at,
    query_bytes,
    query_scratch_bytes,
    radius_merit,
    to_distance,
)
from device_sim.kernel.scan import (
    FILE,
    JOURNAL,
    filter_at,
    has_candidates,
    item_of,
    keep_best_of_groups,
    nearest_partitions,
    prefetch_chains,
    scan,
    scan_chain,
    start_collecting,
)
from device_sim.kernel.screen import transpose
from device_sim.kernel.slots import (
    BLOCK_WORD_BYTES,
    item_in,
    partition_slots,
    slot_offset,
    vector_in,
    verified_codes,
)
from device_sim.kernel.tally import end_tally, start_tally, tally_bytes

TILE_BYTES = 32 * 1024  # stays in the first-level cache while a batch's queries take turns
SEEK_BYTES = 4096  # what a jump to another part of the file counts as, against a step's budget
CALIBRATED_K = 10  # the k that a bundle's probes and shortlist were chosen for
PROBE, SCAN_FILE, SCAN_JOURNAL, RERANK, DONE = range(5)

STATE = np.dtype(
    fields("<i8", "phase row cursor everywhere probes keep reranks stride queries tile nearest scratch")
)
STATE_BYTES = 128
HIT_BYTES = HIT.itemsize
_state_at = structure(STATE)
_hit_at = structure(HIT)
request_at = structure(REQUEST)


@inline
def _reranks(index: Struct, request: Struct) -> bool:
    return index.shortlist > 0 and request.shortlist >= 0 and request.kind != CODES


@inline
def _growth(request: Struct) -> float:
    """Going deeper than a bundle's settings were chosen for takes more work, but far from in proportion."""
    return math.sqrt(max(request.k / CALIBRATED_K, 1.0))


@function
def _keep(index: Struct, request: Struct) -> int:
    """How many hits the scan collects."""
    if not _reranks(index, request):
        return as_int(request.k)
    if request.shortlist:
        return min(request.k * request.shortlist, MAX_K)
    usual = np.float64(index.shortlist) * CALIBRATED_K  # ARMv7 has no conversion of an int64 to a float
    return min(max(whole(usual * _growth(request), MAX_K), 2 * request.k), MAX_K)


@inline
def _tallies(index: Struct, request: Struct) -> bool:
    return index.planes == 0 and index.partitions == 0 and request.by_group == 0


@inline
def _key_bytes(index: Struct, request: Struct) -> int:
    """Groups take twice the keys and a table; a tally, twice the keys."""
    return (24 if request.by_group else 16 if _tallies(index, request) else 8) * _keep(index, request)


@function
def _stride(index: Struct, request: Struct) -> int:
    """A query, its keys, its reranked keys, and its tally."""
    keys = _key_bytes(index, request) + (8 * _keep(index, request) if _reranks(index, request) else 0)
    return query_bytes(index) + round_up(keys, 64) + (tally_bytes(index) if _tallies(index, request) else 0)


@function
def workspace_size(handle: Address, asked: Address) -> int:
    """Without a request: enough for any call that takes a workspace but no request."""
    index = index_at(handle)
    shared = 64 + STATE_BYTES + TILE_BYTES + round_up(8 * index.partitions, 64) + query_scratch_bytes(index)
    if is_null(asked):
        return shared + query_bytes(index)
    request = request_at(asked)
    if not (
        0 <= request.count <= MAX_QUERIES and 0 < request.k <= MAX_K and VECTORS <= request.kind <= ITEMS
    ):
        return Status.BAD_ARGUMENT.value
    if request.shortlist > MAX_SHORTLIST or request.probes < FULL_SCAN:
        return Status.BAD_ARGUMENT.value
    return shared + request.count * _stride(index, request)


@function
def _probes(index: Struct, request: Struct) -> int:
    """How many partitions to read, or 0 for all. More hits need more, and so does a selective filter."""
    wanted = np.float64(request.probes)
    if request.probes == 0:
        wanted = index.probes * math.sqrt(_growth(request))
    eligible = index.live if is_null(request.filter) else filter_at(request.filter).allowed
    wanted *= max(np.int32(index.count) / max(np.float64(np.int32(eligible)), 1.0), 1.0)
    return whole(wanted + 0.5, index.partitions) if 2 * wanted < index.partitions else 0


@inline
def _query(state: Struct, row: int) -> Struct:
    return query_at(state.queries + row * state.stride)


@function
def _start_over(index: Struct, request: Struct, state: Struct, row: int) -> None:
    query, limit = _query(state, row), NO_LIMIT - 1
    query.by_estimate = index.residual_planes > 0
    if request.use_radius and not state.reranks:
        limit = radius_merit(index, query, np.float64(request.radius))
    start_collecting(query, state.queries + row * state.stride + query_bytes(index), state.keep, limit)


@function
def begin_search(handle: Address, asked: Address, workspace: Address, size: int) -> int:
    index, request, needed = index_at(handle), request_at(asked), workspace_size(handle, asked)
    if needed < 0 or size < needed:
        return min(needed, 0) or Status.SMALL_BUFFER.value
    if request.count and (is_null(request.queries) or is_null(request.hits)):
        return Status.BAD_ARGUMENT.value
    if not is_null(request.filter) and filter_at(request.filter).identity != index.identity:
        return Status.STALE_FILTER.value

    workspace = round_up(workspace, 64)
    clear(workspace, STATE_BYTES)
    state = _state_at(workspace)
    state.tile = workspace + STATE_BYTES
    state.nearest = state.tile + TILE_BYTES
    state.scratch = state.nearest + round_up(8 * index.partitions, 64)
    state.queries, state.stride = state.scratch + query_scratch_bytes(index), _stride(index, request)
    state.keep, state.reranks = _keep(index, request), _reranks(index, request)
    state.probes = _probes(index, request)
    state.phase, state.everywhere = PROBE if index.partitions else SCAN_FILE, state.probes == 0

    for row in range(request.count):
        query = new_query(index, state.queries + row * state.stride)
        kind = request.kind
        status = prepare(index, query, kind, request.queries, request.projections, row, state.scratch)
        if status < 0:
            request.failed_row = row
            return status
        _start_over(index, request, state, row)
        query.filter = 0 if is_null(request.filter) else request.filter
        query.by_slot = state.reranks
        if request.by_group:
            query.group_table = query.keys + 16 * state.keep
        if _tallies(index, request):
            start_tally(index, query, state.queries + (row + 1) * state.stride - tally_bytes(index))
        query.reranked = query.keys + _key_bytes(index, request)
    return unless_damaged(index, 0)


@function
def _probe_next(index: Struct, request: Struct, state: Struct) -> int:
    query = _query(state, state.row)
    if state.cursor == 0 and not state.everywhere:
        nearest_partitions(index, query, state.nearest, state.probes)
        prefetch_chains(index, state.nearest, state.probes)
        _start_over(index, request, state, state.row)
    partition = state.cursor if state.everywhere else words(state.nearest)[state.cursor] & ITEM_BITS
    start, stop = partition_slots(index, partition)
    if has_candidates(index, query, partition, start, stop):
        codes = verified_codes(index, start, stop)
        if index.residual_planes:
            for at in range(0, min(8 * index.words * (stop - start), SEEK_BYTES), 64):
                prefetch(codes + slot_offset(index, start & -BLOCK) + at)  # they arrive while it aims
            aim_within(index, query, partition, state.scratch)
        scan(index, query, FILE, codes, start, stop, 0)
        scan_chain(index, query, partition)

    state.cursor += 1
    if state.cursor == (index.partitions if state.everywhere else state.probes):
        if query.group_table:
            keep_best_of_groups(index, query)
        if query.found < query.keep and not (state.everywhere or request.use_radius):
            _start_over(index, request, state, state.row)
            state.cursor, state.everywhere = 0, 1
        else:
            state.row, state.cursor, state.everywhere = state.row + 1, 0, state.probes == 0
    return 8 * index.words * (stop - start) + SEEK_BYTES


@function
def _scan_tile(index: Struct, request: Struct, state: Struct, place: int, slots: int) -> int:
    start = state.cursor
    tile = TILE_BYTES if request.count > 1 else 4 * TILE_BYTES
    stop = state.cursor = min(start + BLOCK * quotient(tile, BLOCK_WORD_BYTES * index.words), slots)
    codes = verified_codes(index, start, stop) if place == FILE else index.journal_codes
    size = slot_offset(index, round_up(stop - start, BLOCK))
    transposed = 0
    if index.planes and request.count > 1:
        transposed = state.tile
        transpose(transposed, codes + slot_offset(index, start), size)
    for row in range(request.count):
        scan(index, _query(state, row), place, codes, start, stop, transposed)
    return size


@function
def _rerank_next(index: Struct, state: Struct) -> int:
    """The shortlist is read in the order of the file, and each slot is replaced by its final key."""
    query = _query(state, state.row)
    reranked = words(query.reranked)
    if state.cursor == 0:
        if query.group_table:
            keep_best_of_groups(index, query)
        for position in range(query.found):
            reranked[position] = words(query.keys)[position] & ITEM_BITS
        sort(index, reranked, query.found, False)
    if state.cursor == query.found:
        state.row, state.cursor = state.row + 1, 0
        return 0
    slot = reranked[state.cursor]
    estimate = compact_distance(index, floats(query.centred), query.term, vector_in(index, slot))
    score = sortable(float_bits(to_distance(index, estimate)))
    reranked[state.cursor] = score << 32 | item_in(index, slot)
    state.cursor += 1
    return SEEK_BYTES


@function
def step_search(handle: Address, asked: Address, workspace: Address, budget: int) -> int:
    """Read about `budget` bytes more of the index, or all for 0. Returns 1 while work is left."""
    index, request, state = index_at(handle), request_at(asked), _state_at(round_up(workspace, 64))
    spent = 0
    while state.phase != DONE and not index.damaged:
        if state.phase == PROBE and state.row < request.count:
            spent += _probe_next(index, request, state)
        elif state.phase == SCAN_FILE and not index.partitions and state.cursor < index.count:
            spent += _scan_tile(index, request, state, FILE, index.count)
        elif state.phase == SCAN_JOURNAL and not index.partitions and state.cursor < index.journal_count:
            spent += _scan_tile(index, request, state, JOURNAL, index.journal_count)
        elif state.phase == RERANK and state.reranks and state.row < request.count:
            spent += _rerank_next(index, state)
        else:
            for row in range(request.count if state.phase == SCAN_FILE else 0):
                end_tally(index, _query(state, row))
            state.phase, state.row, state.cursor = state.phase + 1, 0, 0
            continue
        if 0 < budget < spent:
            return unless_damaged(index, 1)
    return unless_damaged(index, 0)


@function
def _write_hit(index: Struct, query: Struct, key: int, reranked: bool, hit: Struct) -> None:
    score, curve = np.int32(key >> 32), section(index, Section.CURVE)
    hit.item = key & ITEM_BITS
    if reranked:
        hit.distance = hit.estimate = bits_float(sortable(key >> 32))
    elif index.planes:
        hit.distance = hit.estimate = to_distance(index, estimate_of(query, key >> 32))
    else:
        hit.distance = hit.estimate = score
        if score < curve.count:
            hit.estimate = floats(whole_section(index, Section.CURVE))[score]
    number, length = value_of(index, IDS, key & ITEM_BITS)
    hit.id = number if length == NUMBER else 0


@function
def finish_search(handle: Address, asked: Address, workspace: Address) -> int:
    """Write the best hits so far, query after query with no gaps, and return how many there are."""
    index, request, state = index_at(handle), request_at(asked), _state_at(round_up(workspace, 64))
    request.partial = state.phase != DONE
    reranked, written = state.reranks != 0 and state.phase == DONE, 0
    for row in range(request.count):
        query = _query(state, row)
        end_tally(index, query)
        if query.group_table and not reranked:
            keep_best_of_groups(index, query)
        keys = words(query.reranked if reranked else query.keys)
        for position in range(0 if reranked else query.found):
            keys[position] = keys[position] & ~ITEM_BITS | item_of(index, query, keys[position])
        sort(index, keys, query.found, index.journal_count > 0)
        for position in range(min(query.found, request.k)):
            hit = _hit_at(request.hits + HIT_BYTES * written)
            _write_hit(index, query, keys[position], reranked, hit)
            if request.use_radius and not hit.distance <= request.radius:
                break
            hit.query = row
            written += 1
    return unless_damaged(index, written)


@function
def search(handle: Address, asked: Address, workspace: Address, size: int) -> int:
    status = begin_search(handle, asked, workspace, size)
    if status < 0:
        return status
    step_search(handle, asked, workspace, 0)
    return finish_search(handle, asked, workspace)
