"""From the keys that a search has collected to the caller's hits."""

import numpy as np

from device_sim.abi import (
    HIT,
    IDS,
    NUMBER,
)
from device_sim.format import Section
from device_sim.kernel.columns import value_of
from device_sim.kernel.copies import best_is_copy
from device_sim.kernel.distances import calibrated, to_distance
from device_sim.kernel.handle import index_at, section, unless_damaged, whole_section
from device_sim.kernel.heap import ITEM_BITS, sort
from device_sim.kernel.memory import (
    Address,
    Struct,
    bits_float,
    floats,
    function,
    round_up,
    sortable,
    structure,
    words,
)
from device_sim.kernel.query import (
    estimate_of,
)
from device_sim.kernel.scan import (
    item_of,
    keep_best_of_groups,
)
from device_sim.kernel.tally import end_tally
from device_sim.kernel.workspace import DONE, query_in, request_at, state_at

HIT_BYTES = HIT.itemsize
_hit_at = structure(HIT)


@function
def _write_hit(index: Struct, query: Struct, key: int, reranked: bool, hit: Struct) -> None:
    score, curve = np.int32(key >> 32), section(index, Section.CURVE)
    hit.item = key & ITEM_BITS
    if reranked:
        hit.distance = hit.estimate = bits_float(sortable(key >> 32))
    elif index.weighted:
        hit.distance = hit.estimate = to_distance(index, calibrated(query, estimate_of(query, key >> 32)))
    else:
        hit.distance = hit.estimate = score
        if score < curve.count:
            hit.estimate = floats(whole_section(index, Section.CURVE))[score]
    number, length = value_of(index, IDS, key & ITEM_BITS)
    hit.id = number if length == NUMBER else 0


@function
def finish_search(handle: Address, asked: Address, workspace: Address) -> int:
    """Write the best hits so far, query after query with no gaps, and return how many there are."""
    index, request, state = index_at(handle), request_at(asked), state_at(round_up(workspace, 64))
    request.partial = state.phase != DONE
    reranked, written = state.reranks != 0 and state.phase == DONE, 0
    for row in range(request.count):
        query = query_in(state, row)
        end_tally(index, query)
        if query.group_table and not reranked:
            keep_best_of_groups(index, query)
        keys = words(query.reranked if reranked else query.keys)
        for position in range(0 if reranked else query.found):
            keys[position] = keys[position] & ~ITEM_BITS | item_of(index, query, keys[position])
        sort(index, keys, query.found, index.journal_count > 0)
        has_copy = not reranked and query.found > 1 and best_is_copy(index, query, keys[1] >> 32)
        for position in range(min(query.found, request.k)):
            hit = _hit_at(request.hits + HIT_BYTES * written)
            _write_hit(index, query, keys[position], reranked, hit)
            if has_copy and keys[position] >> 32 == query.best >> 32:
                hit.distance = hit.estimate = 0
            if request.use_radius and not hit.distance <= request.radius:
                break
            hit.query = row
            written += 1
    return unless_damaged(index, written)
