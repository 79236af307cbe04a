"""A search, in steps: between them the caller can watch a deadline.

With partitions, each query in turn probes its nearest. Without, the queries share one scan of the file and
one of the journal. Reranking comes last.
"""

import numpy as np

from device_sim.abi import (
    Status,
)
from device_sim.format import BLOCK
from device_sim.kernel.aiming import aim_within, prepare, stored_distance
from device_sim.kernel.blocks import BLOCK_WORD_BYTES, block_offset
from device_sim.kernel.copies import encode_query, matches_copies
from device_sim.kernel.distances import to_distance
from device_sim.kernel.handle import index_at, unless_damaged
from device_sim.kernel.heap import ITEM_BITS, sort
from device_sim.kernel.memory import (
    Address,
    Struct,
    clear,
    float_bits,
    function,
    is_null,
    prefetch,
    quotient,
    round_up,
    sortable,
    words,
)
from device_sim.kernel.query import (
    CROWD,
    NO_LIMIT,
    new_query,
    query_bytes,
    query_scratch_bytes,
    radius_merit,
    update_limit,
)
from device_sim.kernel.results import finish_search
from device_sim.kernel.scan import (
    FILE,
    JOURNAL,
    filter_at,
    has_candidates,
    keep_best_of_groups,
    nearest_partitions,
    prefetch_chains,
    scan,
    scan_chain,
    start_collecting,
)
from device_sim.kernel.screen import SPLITS, split
from device_sim.kernel.slots import (
    item_in,
    partition_slots,
    verified_codes,
)
from device_sim.kernel.tally import end_tally, start_tally, tally_bytes
from device_sim.kernel.workspace import (
    DONE,
    PROBE,
    RERANK,
    SCAN_FILE,
    SCAN_JOURNAL,
    STATE_BYTES,
    TILE_BYTES,
    hits_kept,
    key_bytes,
    probe_count,
    query_in,
    query_stride,
    request_at,
    reranks,
    state_at,
    tallies,
    workspace_size,
)

SEEK_BYTES = 4096  # what a jump to another part of the file counts as, against a step's budget


@function
def _start_over(index: Struct, request: Struct, state: Struct, row: int) -> None:
    query, limit = query_in(state, row), NO_LIMIT - 1
    query.by_estimate = index.residual_planes > 0 or index.codes_outliers != 0
    if query.near_count < CROWD:
        query.scratch, query.near_count = state.scratch, 0
        if request.use_radius and matches_copies(index):  # no radius is too small for a copy
            encode_query(index, query, state.scratch)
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
    state = state_at(workspace)
    state.tile = workspace + STATE_BYTES
    state.nearest = state.tile + TILE_BYTES
    state.scratch = state.nearest + round_up(8 * index.partitions, 64)
    state.queries, state.stride = state.scratch + query_scratch_bytes(index), query_stride(index, request)
    state.keep, state.reranks = hits_kept(index, request), reranks(index, request)
    state.probes = probe_count(index, request)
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
        if tallies(index, request):
            start_tally(index, query, state.queries + (row + 1) * state.stride - tally_bytes(index))
        query.reranked = query.keys + key_bytes(index, request)
    return unless_damaged(index, 0)


@function
def _probe_next(index: Struct, request: Struct, state: Struct) -> int:
    query = query_in(state, state.row)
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
                prefetch(codes + block_offset(index, start) + at)  # they arrive while it aims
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
    splits = SPLITS and index.planes > 0 and request.count > 2
    tile = TILE_BYTES >> splits if request.count > 1 else 4 * TILE_BYTES
    stop = state.cursor = min(start + BLOCK * quotient(tile, BLOCK_WORD_BYTES * index.words), slots)
    codes = verified_codes(index, start, stop) if place == FILE else index.journal_codes
    size = block_offset(index, stop - start + BLOCK - 1)
    if splits:
        split(state.tile, codes + block_offset(index, start), size)
    for row in range(request.count):
        scan(index, query_in(state, row), place, codes, start, stop, state.tile if splits else 0)
    return size


@function
def _rerank_next(index: Struct, state: Struct) -> int:
    """The shortlist is read in the order of the file, and each slot is replaced by its final key."""
    query = query_in(state, state.row)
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
    estimate = stored_distance(index, query, slot)
    score = sortable(float_bits(to_distance(index, estimate)))
    reranked[state.cursor] = score << 32 | item_in(index, slot)
    state.cursor += 1
    return SEEK_BYTES


@function
def step_search(handle: Address, asked: Address, workspace: Address, budget: int) -> int:
    """Read about `budget` bytes more of the index, or all for 0. Returns 1 while work is left."""
    index, request, state = index_at(handle), request_at(asked), state_at(round_up(workspace, 64))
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
                end_tally(index, query_in(state, row))
                update_limit(query_in(state, row))
            state.phase, state.row, state.cursor = state.phase + 1, 0, 0
            continue
        if 0 < budget < spent:
            return unless_damaged(index, 1)
    return unless_damaged(index, 0)


@function
def search(handle: Address, asked: Address, workspace: Address, size: int) -> int:
    status = begin_search(handle, asked, workspace, size)
    if status < 0:
        return status
    step_search(handle, asked, workspace, 0)
    return finish_search(handle, asked, workspace)
