"""Projecting one vector, and checking on the device itself that the encoder and the scan are right."""

import math

import numpy as np

from device_sim.abi import CODES, VECTORS, Status
from device_sim.format import Section
from device_sim.kernel.aiming import prepare, projections_of
from device_sim.kernel.handle import index_at, is_dead, section, unless_damaged, whole_section
from device_sim.kernel.memory import Address, Struct, address_of, copy, floats, function, round_up, words
from device_sim.kernel.query import NO_LIMIT, new_query, query_bytes, score_of
from device_sim.kernel.scan import FILE, scan, start_collecting
from device_sim.kernel.slots import item_in, verified_codes
from device_sim.kernel.workspace import workspace_size

SCANNED_SLOTS = 1024
TOLERANCE = 1e-3  # of the projections' length: the expected ones were summed in another order


@function
def project(handle: Address, vector: Address, out: Address, workspace: Address, size: int) -> int:
    index = index_at(handle)
    if size < workspace_size(handle, 0):
        return Status.SMALL_BUFFER.value
    query = new_query(index, round_up(workspace, 64))
    scratch = address_of(query) + query_bytes(index)
    status = prepare(index, query, VECTORS, vector, 0, 0, scratch)
    if status == 0:
        copy(out, address_of(projections_of(index, query, scratch)), 4 * index.signs)
    return status


@function
def _scan_finds_best(index: Struct, query: Struct, key: Address) -> bool:
    """The vector screen must lead to the hit that scoring each code in turn finds."""
    stop = min(index.count, SCANNED_SLOTS)
    codes, best = verified_codes(index, 0, stop), NO_LIMIT << 32
    for slot in range(stop):
        if not is_dead(index, item_in(index, slot)):
            best = min(best, score_of(index, query, codes, slot) << 32 | item_in(index, slot))
    start_collecting(query, key, 1, NO_LIMIT - 1)
    scan(index, query, FILE, codes, 0, stop, 0)
    return best == (words(key)[0] if query.found else NO_LIMIT << 32)


@function
def _agree(found: Address, expected: Address, count: int) -> bool:
    error = length = 0.0
    for j in range(count):
        error += np.float64(floats(found)[j] - floats(expected)[j]) ** 2
        length += np.float64(floats(expected)[j]) ** 2
    return math.sqrt(error) <= TOLERANCE * math.sqrt(length)


@function
def self_test(handle: Address, workspace: Address, size: int) -> int:
    """Each stored case is a synthetic vector, then the projections that the trainer gave it."""
    index = index_at(handle)
    if size < workspace_size(handle, 0):
        return Status.SMALL_BUFFER.value
    key = round_up(workspace, 64)
    query = new_query(index, key + 64)
    scratch, passed = address_of(query) + query_bytes(index), True
    if index.dimensions == 0:
        prepare(index, query, CODES, index.file, 0, 0, scratch)  # any bytes will do as a code
        passed = _scan_finds_best(index, query, key)
    else:
        used, each = 0, index.dimensions + index.signs
        while passed and used + each <= section(index, Section.SELF_TEST).count:
            case, used = whole_section(index, Section.SELF_TEST) + 4 * used, used + each
            passed = (
                prepare(index, query, VECTORS, case, 0, 0, scratch) == 0
                and _agree(
                    address_of(projections_of(index, query, scratch)),
                    case + 4 * index.dimensions,
                    index.signs,
                )
                and _scan_finds_best(index, query, key)
            )
    return unless_damaged(index, 0 if passed else Status.SELF_TEST_FAILED.value)
