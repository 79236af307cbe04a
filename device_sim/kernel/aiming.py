"""From what a caller gives, a vector, a code or a stored item, to a query."""

import numpy as np

from device_sim.abi import CODES, ITEMS, Status
from device_sim.format import DOT, Section
from device_sim.kernel.copies import expect_copies, matches_copies, use_own_code
from device_sim.kernel.decode import decode_signs
from device_sim.kernel.distances import calibrate
from device_sim.kernel.encode import (
    add_compact,
    add_partition_centre,
    centre_features,
    centre_of,
    compact_distance,
    pack_signs,
    project_centred,
    query_term,
    take_code,
)
from device_sim.kernel.handle import index_at, is_live, verified_section
from device_sim.kernel.linear import add_scaled, assign, dot, padded
from device_sim.kernel.memory import (
    Address,
    Pointer,
    Struct,
    address_of,
    bits_float,
    clear,
    copy,
    floats,
    function,
    has_bit,
    inline,
    ints,
    is_null,
    words,
)
from device_sim.kernel.outliers import decode_outlier, is_outlier, sketch_at, use_as_sketch
from device_sim.kernel.product import add_decoded, fill_product_tables, is_badly_coded
from device_sim.kernel.query import update_limit, weigh
from device_sim.kernel.slots import partition_of, slot_of, vector_in, word_in


@inline
def projections_of(index: Struct, query: Struct, scratch: Address) -> Pointer:
    """Where `prepare` leaves them. Product codes are searched with the centred features as they are."""
    return floats(query.centred if index.parts else scratch)


@function
def _aim_signs(index: Struct, query: Struct, centred: Pointer, given: Address, scratch: Address) -> None:
    projections, magnitudes = floats(scratch), ints(scratch + 4 * 64 * index.words)
    if is_null(given):
        project_centred(index, centred, projections)
    else:
        clear(scratch, 4 * padded(index.signs))
        copy(scratch, given, 4 * index.signs)
    query.model = address_of(index)
    pack_signs(index, projections, query.signs)
    if index.planes:
        weigh(index, query, projections, magnitudes)


@function
def _aim(index: Struct, query: Struct, given: Address, scratch: Address) -> None:
    """From the query's centred features and, unless 0, their `given` projections."""
    centred = floats(query.centred)
    if index.parts and not is_null(given):
        copy(query.centred, given, 4 * index.signs)
    query.term = query_term(index, centred)
    query.near_count, query.copy_score, response = 0, -1, 0.0
    if index.parts:
        query.model, query.offset = address_of(index), fill_product_tables(index, query)
        if matches_copies(index):
            use_own_code(index, query)
            response = np.inf if is_badly_coded(index, query) else query.offset + bits_float(query.copy_score)
        if response == np.inf:  # its copy would be an outlier
            query.copy_score = -1
    else:
        _aim_signs(index, query, centred, given, scratch)
    if index.planes:
        query.offset += 0.0 if index.metric == DOT else query.term
        response = np.float64(dot(floats(scratch), floats(scratch), padded(index.signs)))
    calibrate(index, query, response)
    if index.planes and matches_copies(index):
        expect_copies(index, query, response)


@function
def take_residual(index: Struct, query: Struct, partition: int) -> Pointer:
    residual = floats(query.residual)
    assign(residual, floats(query.centred), np.float32(1), padded(index.features))
    add_partition_centre(index, residual, partition, np.float32(-1))
    return residual


@function
def aim_within(index: Struct, query: Struct, partition: int, scratch: Address) -> None:
    """Make the query fit one partition's residual codes."""
    residual = take_residual(index, query, partition)
    _aim_signs(index_at(index.coder), query, residual, 0, scratch)
    query.offset += dot(residual, residual, padded(index.features))
    update_limit(query)


@function
def _read_stored(index: Struct, query: Struct, slot: int) -> None:
    for word in range(index.words):
        words(query.code)[word] = word_in(index, slot, word)


@function
def _stored_vector(index: Struct, query: Struct, slot: int, centred: Pointer) -> None:
    """In a bundle that reranks. Beside a product code, the compact vector holds only that code's error."""
    clear(address_of(centred), 4 * padded(index.features))
    add_compact(index, centred, vector_in(index, slot), np.float32(1))
    if index_at(index.coder).parts:
        _read_stored(index, query, slot)
        if not is_outlier(index, query.code):
            add_decoded(index, centred, query.code)


@function
def stored_distance(index: Struct, query: Struct, slot: int) -> float:
    """Squared distance, or minus the dot product, to an item of a bundle that reranks."""
    centred, item, width = floats(query.centred), floats(query.residual), padded(index.features)
    if index_at(index.coder).parts == 0:
        return np.float64(compact_distance(index, centred, query.term, vector_in(index, slot)))
    _stored_vector(index, query, slot, item)
    if index.metric == DOT:
        return query.term - dot(centred, item, width) - dot(centre_of(index), item, width)
    add_scaled(item, centred, np.float32(-1), width)
    return np.float64(dot(item, item, width))


@function
def _decode(index: Struct, query: Struct, slot: int, scratch: Address) -> None:
    """Set the query's centred features to what its weighted `code` stands for."""
    coder, centred = index_at(index.coder), floats(query.centred)
    if is_outlier(index, query.code):
        decode_outlier(index, query, query.code)
    elif coder.parts:
        clear(query.centred, 4 * padded(index.features))
        add_decoded(index, centred, query.code)
    else:
        clear(scratch, 4 * padded(coder.signs))
        for j in range(coder.signs):
            floats(scratch)[j] = 1 if has_bit(query.code, j) else -1
        parameters, spare = verified_section(index, Section.QUANTISER), floats(scratch + 8 * 64 * index.words)
        decode_signs(coder, parameters, floats(scratch), centred, spare)
        if index.residual_planes:
            add_partition_centre(index, centred, partition_of(index, slot), np.float32(1))


@function
def _aim_at_item(index: Struct, query: Struct, item: int, scratch: Address) -> None:
    slot = slot_of(index, item)
    _read_stored(index, query, slot)
    if index.shortlist:
        _stored_vector(index, query, slot, floats(query.centred))
    elif index.weighted:
        _decode(index, query, slot, scratch)
    if index.shortlist or index.weighted:
        _aim(index, query, 0, scratch)
    if is_outlier(index, query.code):
        use_as_sketch(index, query, query.code)
    elif matches_copies(index):
        copy(query.own_code, query.code, 8 * index.words)
        use_own_code(index, query)
    if not index.weighted:
        take_code(index, query.code, query.signs)


@function
def prepare(
    index: Struct, query: Struct, kind: int, rows: Address, given: Address, row: int, scratch: Address
) -> int:
    """Make row `row` of the caller's vectors, codes or items into a query."""
    if index.codes_outliers:
        sketch_at(query.sketch).is_ready = 0
    if kind == ITEMS:
        if not is_live(index, ints(rows)[row]):
            return Status.UNKNOWN_ID.value
        _aim_at_item(index, query, ints(rows)[row], scratch)
    elif kind == CODES:
        if index.weighted:
            return Status.NEEDS_VECTORS.value
        take_code(index, rows + 8 * index.words * row, query.signs)
    else:
        if index.dimensions == 0:
            return Status.NO_ENCODER.value
        spare = scratch + 8 * 64 * index.words
        status = centre_features(index, rows + 4 * index.dimensions * row, floats(query.centred), spare)
        if status < 0:
            return status
        _aim(index, query, 0 if is_null(given) else given + 4 * index.signs * row, scratch)
    return 0
