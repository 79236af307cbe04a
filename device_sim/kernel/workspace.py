"""What a request asks for, and the workspace that takes: the search's state, a tile, and each query."""

import math

import numpy as np

from device_sim.abi import (
    CODES,
    FULL_SCAN,
    ITEMS,
    MAX_K,
    MAX_QUERIES,
    REQUEST,
    VECTORS,
    Status,
)
from device_sim.format import MAX_SHORTLIST, fields
from device_sim.kernel.handle import index_at
from device_sim.kernel.memory import (
    Address,
    Struct,
    as_int,
    function,
    inline,
    is_null,
    round_up,
    structure,
    whole,
)
from device_sim.kernel.query import (
    query_at,
    query_bytes,
    query_scratch_bytes,
)
from device_sim.kernel.scan import (
    filter_at,
)
from device_sim.kernel.tally import tally_bytes

TILE_BYTES = 24 * 1024  # stays in the first-level cache while a batch's queries take turns
CALIBRATED_K = 10  # the k that a bundle's probes and shortlist were chosen for
PROBE, SCAN_FILE, SCAN_JOURNAL, RERANK, DONE = range(5)

STATE = np.dtype(
    fields("<i8", "phase row cursor everywhere probes keep reranks stride queries tile nearest scratch")
)
STATE_BYTES = 128
state_at = structure(STATE)
request_at = structure(REQUEST)


@inline
def reranks(index: Struct, request: Struct) -> bool:
    return index.shortlist > 0 and request.shortlist >= 0 and request.kind != CODES


@inline
def _growth(request: Struct) -> float:
    """Going deeper than a bundle's settings were chosen for takes more work, but far from in proportion."""
    return math.sqrt(max(request.k / CALIBRATED_K, 1.0))


@function
def hits_kept(index: Struct, request: Struct) -> int:
    """How many hits the scan collects."""
    if not reranks(index, request):
        return max(as_int(request.k), 2 if index.copy_gap > 0 else 1)
    if request.shortlist:
        return min(request.k * request.shortlist, MAX_K)
    usual = np.float64(index.shortlist) * CALIBRATED_K  # ARMv7 has no conversion of an int64 to a float
    return min(max(whole(usual * _growth(request), MAX_K), 2 * request.k), MAX_K)


@inline
def tallies(index: Struct, request: Struct) -> bool:
    return not index.weighted and index.partitions == 0 and request.by_group == 0


@inline
def key_bytes(index: Struct, request: Struct) -> int:
    """Groups take twice the keys and a table; a tally, twice the keys."""
    return (24 if request.by_group else 16 if tallies(index, request) else 8) * hits_kept(index, request)


@function
def query_stride(index: Struct, request: Struct) -> int:
    """A query, its keys, its reranked keys, and its tally."""
    keys = key_bytes(index, request) + (8 * hits_kept(index, request) if reranks(index, request) else 0)
    return query_bytes(index) + round_up(keys, 64) + (tally_bytes(index) if tallies(index, request) else 0)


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
    return shared + request.count * query_stride(index, request)


@function
def probe_count(index: Struct, request: Struct) -> int:
    """How many partitions to read, or 0 for all. More hits need more, and so does a selective filter."""
    wanted = np.float64(request.probes)
    if request.probes == 0:
        wanted = index.probes * math.sqrt(_growth(request))
    eligible = index.live if is_null(request.filter) else filter_at(request.filter).allowed
    wanted *= max(np.int32(index.count) / max(np.float64(np.int32(eligible)), 1.0), 1.0)
    return whole(wanted + 0.5, index.partitions) if 2 * wanted < index.partitions else 0


@inline
def query_in(state: Struct, row: int) -> Struct:
    return query_at(state.queries + row * state.stride)
