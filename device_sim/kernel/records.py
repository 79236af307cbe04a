"""Encoding new items, and building the journal record that adds, replaces or removes a batch of them."""

import math

import numpy as np

from device_sim.abi import ADD, BATCH, CODES, NUMBER, REMOVE, VECTORS, Status
from device_sim.format import DOT, ENCODED_BYTES, ENTRY_BYTES, MAX_ITEMS, RECORD_BYTES, RECORD_MAGIC
from device_sim.kernel.aiming import prepare, take_residual
from device_sim.kernel.columns import Value, entry_at, find, given_slot, is_value, value_in
from device_sim.kernel.copies import margin_needed, matches_copies
from device_sim.kernel.encode import compress, encode_signs
from device_sim.kernel.handle import index_at, unless_damaged
from device_sim.kernel.heap import ITEM_BITS
from device_sim.kernel.linear import assign, dot, padded
from device_sim.kernel.memory import (
    Address,
    Struct,
    address_of,
    clear,
    copy,
    floats,
    function,
    ints,
    is_null,
    round_up,
    structure,
    words,
)
from device_sim.kernel.outliers import sketch, sketch_code
from device_sim.kernel.product import encode_product, is_badly_coded
from device_sim.kernel.query import new_query, query_bytes
from device_sim.kernel.replay import (
    SMALLEST_RECORD,
    body_checksum,
    encoded_at,
    entry_bytes,
    head_checksum,
    record_at,
)
from device_sim.kernel.scan import nearest_partitions
from device_sim.kernel.workspace import workspace_size

LAST_ID = -1  # 2^64 - 1. The counter stops there, and never hands it out.
USUAL_SPREADS = 4  # a Hamming model suits the items whose length and share lie within this many of the usual

_batch_at = structure(BATCH)


@function
def _is_unusual(index: Struct, encoded: Struct) -> bool:
    return index.usual_length_spread > 0 and (
        abs(encoded.length - index.usual_length) > USUAL_SPREADS * index.usual_length_spread
        or abs(encoded.share - index.usual_share) > USUAL_SPREADS * index.usual_share_spread
    )


@function
def _encode_vector(index: Struct, query: Struct, encoded: Struct, scratch: Address) -> None:
    """Fill in what needs the vector itself, which was prepared as a query in this `scratch`."""
    centred, code, width = floats(query.centred), address_of(encoded) + ENCODED_BYTES, padded(index.features)
    projections, to_keep = floats(scratch), centred
    encoded.length = math.sqrt(dot(centred, centred, width))
    if index.parts:
        encoded.share = index.usual_share  # a product code has no directions of its own
    elif encoded.length > 0:
        encoded.share = math.sqrt(dot(projections, projections, padded(index.signs))) / encoded.length
    if index_at(index.coder).parts:
        error = floats(query.residual)
        if index.metric == DOT:
            assign(error, centred, np.float32(1), width)
            encode_product(index, error, query.own_code, query.tables)
        copy(code, query.own_code, 8 * index.words)
        is_unsuited = is_badly_coded(index, query)
        to_keep = centred if is_unsuited else error
    elif index.weighted:
        coded = take_residual(index, query, encoded.partition) if index.residual_planes else centred
        is_unsuited = encode_signs(index, coded, code, scratch)
    else:
        is_unsuited = _is_unusual(index, encoded)
    if index.shortlist:
        compress(index, to_keep, code + 8 * index.words)
    if is_unsuited:
        encoded.misfit = np.inf
    elif index.planes and matches_copies(index):
        encoded.misfit = margin_needed(index, query, code)
    if is_unsuited and index.codes_outliers:
        sketch(index, query)
        copy(code, sketch_code(query), 8 * index.words)


@function
def encode_items(
    handle: Address,
    kind: int,
    rows: Address,
    count: int,
    out: Address,
    workspace: Address,
    size: int,
    failed_row: Address,
) -> int:
    index = index_at(handle)
    if kind != VECTORS and kind != CODES:
        return Status.BAD_ARGUMENT.value
    if kind == CODES and index.shortlist:
        return Status.NEEDS_VECTORS.value
    if size < workspace_size(handle, 0):
        return Status.SMALL_BUFFER.value
    nearest = round_up(workspace, 64)
    query = new_query(index, nearest + 64)
    scratch = address_of(query) + query_bytes(index)
    for row in range(count):
        status = prepare(index, query, kind, rows, 0, row, scratch)
        if status < 0:
            if not is_null(failed_row):
                ints(failed_row)[0] = row
            return status
        encoded = encoded_at(out + row * index.encoded_bytes)
        clear(address_of(encoded), index.encoded_bytes)
        copy(address_of(encoded) + ENCODED_BYTES, query.signs, 8 * index.words)
        if index.partitions:
            nearest_partitions(index, query, nearest, 1)
            encoded.partition = words(nearest)[0] & ITEM_BITS
        if kind == VECTORS:
            _encode_vector(index, query, encoded, scratch)
        else:
            encoded.length, encoded.share = index.usual_length, index.usual_share
    return unless_damaged(index, 0)


@function
def _texts(batch: Struct, row: int) -> tuple[Value, Value, Value]:
    """A row's id, group and payload. An id that the counter will give counts as an integer."""
    adds = batch.action != REMOVE
    return (
        (0, NUMBER) if is_null(batch.ids) else value_in(batch.ids, row),
        value_in(batch.groups, row) if adds and not is_null(batch.groups) else (0, 0),
        value_in(batch.payloads, row) if adds and not is_null(batch.payloads) else (0, 0),
    )


@function
def record_size(handle: Address, given: Address) -> int:
    index, batch, size = index_at(handle), _batch_at(given), SMALLEST_RECORD
    if batch.count <= 0 or not ADD <= batch.action <= REMOVE:
        return Status.BAD_ARGUMENT.value
    if (batch.action != ADD and is_null(batch.ids)) or (batch.action != REMOVE and is_null(batch.encoded)):
        return Status.BAD_ARGUMENT.value
    for row in range(batch.count):
        key, group, payload = _texts(batch, row)
        batch.failed_row = row
        if not (is_value(key) and is_value(group) and is_value(payload)):
            return Status.LONG_TEXT.value
        if group[1] == NUMBER or payload[1] == NUMBER:
            return Status.BAD_ARGUMENT.value
        size += entry_bytes(index, batch.action == REMOVE, max(key[1], 0) + group[1] + payload[1])
    return size


@function
def _check_ids(index: Struct, batch: Struct, table: Address) -> int:
    count = batch.count
    wants_text = index.text_ids != 0 if index.live else _texts(batch, 0)[0][1] != NUMBER
    if batch.action != REMOVE and index.live + count > MAX_ITEMS:
        return Status.FULL.value
    if is_null(batch.ids):
        if np.uint64(~index.next_id) < np.uint64(count):
            return Status.FULL.value
        return Status.WRONG_ID_KIND.value if wants_text else 0
    clear(table, 8 * count)
    for row in range(count):
        key, batch.failed_row = value_in(batch.ids, row), row
        slot = given_slot(index, table, 2 * count, batch.ids, key)
        if batch.action == REMOVE:
            if find(index, key) < 0:
                return Status.UNKNOWN_ID.value
        elif (key[1] != NUMBER) != wants_text:
            return Status.WRONG_ID_KIND.value
        elif ints(table)[slot] or (batch.action == ADD and find(index, key) >= 0):
            return Status.REPEATED_ID.value
        ints(table)[slot] = row + 1
    return 0


@function
def make_record(handle: Address, given: Address, out: Address, room: int) -> int:
    """Write the record that belongs at the attached journal's valid length, and return its size."""
    index, batch, size = index_at(handle), _batch_at(given), record_size(handle, given)
    if size < 0 or room < size:
        return min(size, 0) or Status.SMALL_BUFFER.value
    status = _check_ids(index, batch, out)
    if status < 0:
        return unless_damaged(index, status)

    clear(out, size)
    at, next_id = out + RECORD_BYTES, np.uint64(index.next_id)
    for row in range(batch.count):
        key, group, payload = _texts(batch, row)
        entry, text = entry_at(at), at + ENTRY_BYTES
        entry.is_removal = batch.action == REMOVE
        entry.id_length, entry.group_length, entry.payload_length = key[1], group[1], payload[1]
        if key[1] == NUMBER:
            entry.number = np.int64(next_id) if is_null(batch.ids) else key[0]
            next_id = max(next_id, np.uint64(entry.number) + np.uint64(entry.number != LAST_ID))
        if not entry.is_removal:
            copy(text, batch.encoded + row * index.encoded_bytes, index.encoded_bytes)
            if not 0 <= encoded_at(text).partition < max(index.partitions, 1):
                return Status.BAD_ARGUMENT.value
            text += index.encoded_bytes
        for source, length in (key, group, payload):
            copy(text, source, max(length, 0))
            text += max(length, 0)
        at += round_up(text - at, 8)

    record = record_at(out)
    record.magic, record.base, record.size = RECORD_MAGIC, index.identity, size
    record.next_id, record.count = np.int64(next_id), batch.count
    record.body_checksum = body_checksum(record)
    record.head_checksum = head_checksum(out, index.journal_length)
    words(at)[0] = ~index.journal_length
    return unless_damaged(index, size)
