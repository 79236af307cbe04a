"""From what a caller gives, a vector, a code or a stored item, to a query."""

import numpy as np

from device_sim.abi import CODES, ITEMS, Status
from device_sim.format import Section
from device_sim.kernel.encode import (
    add_compact,
    add_partition_centre,
    centre_features,
    pack_signs,
    project_centred,
    query_term,
    take_code,
)
from device_sim.kernel.handle import index_at, is_live, verified_section
from device_sim.kernel.linear import assign, padded
from device_sim.kernel.memory import (
    Address,
    Pointer,
    Struct,
    address_of,
    clear,
    copy,
    floats,
    function,
    has_bit,
    ints,
    is_null,
    words,
)
from device_sim.kernel.quantise import reconstruct
from device_sim.kernel.query import weigh
from device_sim.kernel.slots import partition_of, slot_of, vector_in, word_in


@function
def _aim(index: Struct, query: Struct, centred: Pointer, given: Address, scratch: Address) -> None:
    """The projections, `given` or not, are left at the start of `scratch`."""
    projections, magnitudes = floats(scratch), ints(scratch + 4 * 64 * index.words)
    if is_null(given):
        project_centred(index, centred, projections)
    else:
        clear(scratch, 4 * padded(index.signs))
        copy(scratch, given, 4 * index.signs)
    query.model, query.term = address_of(index), query_term(index, centred)
    pack_signs(index, projections, query.signs)
    if index.planes:
        weigh(index, query, projections, magnitudes)


@function
def take_residual(index: Struct, query: Struct, partition: int) -> Pointer:
    residual = floats(query.residual)
    assign(residual, floats(query.centred), np.float32(1), padded(index.features))
    add_partition_centre(index, residual, partition, np.float32(-1))
    return residual


@function
def aim_within(index: Struct, query: Struct, partition: int, scratch: Address) -> None:
    """Make the query fit one partition's residual codes."""
    _aim(index_at(index.coder), query, take_residual(index, query, partition), 0, scratch)


@function
def _take_stored(index: Struct, query: Struct, slot: int) -> None:
    for word in range(index.words):
        words(query.signs)[word] = word_in(index, slot, word)
    take_code(index_at(index.coder), query.signs, query.signs)


@function
def _decode(index: Struct, query: Struct, slot: int, scratch: Address) -> None:
    """Set the query's centred features to what a weighted code stands for."""
    coder, centred = index_at(index.coder), floats(query.centred)
    _take_stored(index, query, slot)
    clear(scratch, 4 * padded(coder.signs))
    for j in range(coder.signs):
        floats(scratch)[j] = 1 if has_bit(query.signs, j) else -1
    parameters, spare = verified_section(index, Section.QUANTISER), floats(scratch + 8 * 64 * index.words)
    reconstruct(coder, parameters, floats(scratch), centred, spare)
    if index.residual_planes:
        add_partition_centre(index, centred, partition_of(index, slot), np.float32(1))


@function
def _aim_at_item(index: Struct, query: Struct, item: int, scratch: Address) -> None:
    slot = slot_of(index, item)
    if index.shortlist:
        clear(query.centred, 4 * padded(index.features))
        add_compact(index, floats(query.centred), vector_in(index, slot), np.float32(1))
    elif index.planes:
        _decode(index, query, slot, scratch)
    if index.shortlist or index.planes:
        _aim(index, query, floats(query.centred), 0, scratch)
    if index.planes == 0:
        _take_stored(index, query, slot)


@function
def prepare(
    index: Struct, query: Struct, kind: int, rows: Address, given: Address, row: int, scratch: Address
) -> int:
    """Make row `row` of the caller's vectors, codes or items into a query."""
    if kind == ITEMS:
        if not is_live(index, ints(rows)[row]):
            return Status.UNKNOWN_ID.value
        _aim_at_item(index, query, ints(rows)[row], scratch)
    elif kind == CODES:
        if index.planes:
            return Status.NEEDS_VECTORS.value
        take_code(index, rows + 8 * index.words * row, query.signs)
    else:
        if index.dimensions == 0:
            return Status.NO_ENCODER.value
        spare = scratch + 8 * 64 * index.words
        status = centre_features(index, rows + 4 * index.dimensions * row, floats(query.centred), spare)
        if status < 0:
            return status
        _aim(
            index,
            query,
            floats(query.centred),
            0 if is_null(given) else given + 4 * index.signs * row,
            scratch,
        )
    return 0
