"""A query in the form that is scored: sign words, bit planes of magnitude, and tables for the screen.

    cost  = sum over planes k of 2^k popcount((code XOR signs) AND plane k)
    score = (cost << FRACTION) + bias level * multiplier          estimate = offset + scale * score

Under Hamming scoring there are no planes, and the score is popcount(code XOR signs).
"""

import math

import numpy as np

from device_sim.abi import CODES, ITEMS, Status
from device_sim.format import BLOCK, COSINE, DOT, EUCLIDEAN, Section, fields
from device_sim.kernel.encode import (
    centre_features,
    encoder_scratch_bytes,
    expand,
    pack_signs,
    project_centred,
    query_term,
    take_code,
)
from device_sim.kernel.handle import is_live, verified_section
from device_sim.kernel.linear import dot, padded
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
    inline,
    ints,
    is_null,
    low_bits,
    octets,
    popcount,
    quotient,
    round_up,
    shift_down,
    structure,
    whole,
    words,
)
from device_sim.kernel.quantise import reconstruct
from device_sim.kernel.simd import bitmask, filled, lane_numbers, lane_popcounts, lane_sum, load
from device_sim.kernel.slots import BLOCK_WORD_BYTES, code_in, slot_of, vector_in

FRACTION = 8
MAX_MULTIPLIER = 1 << 22  # keeps a score within 31 bits
TABLE_FRACTION = 16  # bits after the point in the tables' scale
PLANE_LANES = 16  # a word's planes lie side by side, to be counted at once
NO_LIMIT = (1 << 31) - 1
TABLE_BYTES = 16 * 16  # for one word: 16 nibbles of 16 values
USUAL_TABLE_SUM = 200  # what the 8 entries that are summed in a byte may come to for an unrelated item

QUERY = np.dtype(
    [
        *fields("<i8", "signs planes tables centred keys reranked"),  # addresses
        *fields("<i8", "multiplier table_scale level_factor"),
        *fields("<f8", "term offset scale"),
        *fields("<i8", "keep found bound by_id by_slot filter group_table unfinished"),
    ]
)
QUERY_BYTES = QUERY.itemsize + -QUERY.itemsize % 64
query_at = structure(QUERY)


@function
def query_bytes(index: Struct) -> int:
    weights = (8 * PLANE_LANES + TABLE_BYTES) * index.words if index.planes else 0
    return QUERY_BYTES + round_up(8 * index.words, 64) + weights + 4 * padded(index.features)


@function
def query_scratch_bytes(index: Struct) -> int:
    return 2 * 4 * 64 * index.words + encoder_scratch_bytes(index)


@function
def new_query(index: Struct, memory: Address) -> Struct:
    clear(memory, QUERY_BYTES)
    query = query_at(memory)
    query.signs = memory + QUERY_BYTES
    query.planes = query.signs + round_up(8 * index.words, 64)
    query.tables = query.planes + 8 * PLANE_LANES * index.words
    query.centred = memory + query_bytes(index) - 4 * padded(index.features)
    query.scale = 1.0
    return query


@function
def _fill_tables(index: Struct, query: Struct, magnitudes: Pointer) -> None:
    """For each nibble of a code, the cost of each of its 16 values, scaled and rounded down to fit a byte."""
    heaviest = 0
    for first in range(0, 64 * index.words, 64):
        for half in (0, 4):
            total = 0
            for j in range(first + half, first + 64, 8):
                total += magnitudes[j] + magnitudes[j + 1] + magnitudes[j + 2] + magnitudes[j + 3]
            heaviest = max(heaviest, total)
    scale = quotient(2 * USUAL_TABLE_SUM << TABLE_FRACTION, max(heaviest, 25))
    for nibble in range(16 * index.words):
        signs = words(query.signs)[nibble >> 4] >> 4 * (nibble & 15)
        table, four = octets(query.tables + 16 * nibble), magnitudes + 4 * nibble
        a, b, c, d = four[0] * scale, four[1] * scale, four[2] * scale, four[3] * scale
        for flips in range(16):
            cost = (flips & 1) * a + (flips >> 1 & 1) * b + (flips >> 2 & 1) * c + (flips >> 3) * d
            table[(flips ^ signs) & 15] = min(cost >> TABLE_FRACTION, 255)
    query.table_scale = scale
    # The screen multiplies the level, shifted to the top of 16 bits, by this over 2^16.
    query.level_factor = min(query.multiplier * scale << index.bias_bits >> FRACTION + TABLE_FRACTION, 0xFFFF)


@function
def _weigh(index: Struct, query: Struct, projections: Pointer, magnitudes: Pointer) -> None:
    largest = total = np.float32(0)
    for j in range(index.signs):
        largest, total = max(largest, abs(projections[j])), total + abs(projections[j])
    typical = math.sqrt(
        dot(projections, projections, padded(index.signs)) / np.float32(np.int32(index.signs))
    )
    top = low_bits(index.planes)
    unit = min(largest, index.clip * typical) / np.float64(np.int32(top))
    unit = max(unit, index.bias_step * ((1 << FRACTION) / 2 / MAX_MULTIPLIER), 1e-38)

    clear(address_of(magnitudes), 4 * 64 * index.words)
    inverse = 1 / unit
    for j in range(index.signs):
        magnitudes[j] = whole(abs(projections[j]) * inverse + 0.5, top)
    clear(query.planes, 8 * PLANE_LANES * index.words)
    for plane in range(index.planes):
        for j in range(0, index.signs, 16):
            bits = bitmask(load(magnitudes + j, 16) & 1 << plane > 0)
            words(query.planes)[PLANE_LANES * (j >> 6) + plane] |= bits << (j & 63)

    query.scale = 2 * unit / (1 << FRACTION)
    query.offset = query.term + index.bias_low - total
    query.multiplier = whole(index.bias_step / query.scale + 0.5, MAX_MULTIPLIER) if index.bias_bits else 0
    _fill_tables(index, query, magnitudes)


@function
def aim(index: Struct, query: Struct, given: Address, scratch: Address) -> None:
    """Finish a query whose centred features are set. Its projections, `given` or not, are left in scratch."""
    projections, magnitudes = floats(scratch), ints(scratch + 4 * 64 * index.words)
    if is_null(given):
        project_centred(index, floats(query.centred), projections)
    else:
        clear(scratch, 4 * padded(index.signs))
        copy(scratch, given, 4 * index.signs)
    query.term = query_term(index, floats(query.centred))
    pack_signs(index, projections, query.signs)
    if index.planes:
        _weigh(index, query, projections, magnitudes)


@function
def _aim_at_item(index: Struct, query: Struct, item: int, scratch: Address) -> None:
    slot = slot_of(index, item)
    if index.shortlist:
        expand(index, vector_in(index, slot), floats(query.centred))
        aim(index, query, 0, scratch)
        if index.planes:
            return
    take_code(index, code_in(index, slot), BLOCK_WORD_BYTES, query.signs)
    if index.planes:
        clear(scratch, 4 * padded(index.signs))
        for j in range(index.signs):
            floats(scratch)[j] = 1 if has_bit(query.signs, j) else -1
        parameters, spare = verified_section(index, Section.QUANTISER), floats(scratch + 8 * 64 * index.words)
        reconstruct(index, parameters, floats(scratch), floats(query.centred), spare)
        aim(index, query, 0, scratch)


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
        take_code(index, rows + 8 * index.words * row, 8, query.signs)
    else:
        if index.dimensions == 0:
            return Status.NO_ENCODER.value
        spare = scratch + 8 * 64 * index.words
        status = centre_features(index, rows + 4 * index.dimensions * row, floats(query.centred), spare)
        if status < 0:
            return status
        aim(index, query, 0 if is_null(given) else given + 4 * index.signs * row, scratch)
    return 0


@inline
def score_of(index: Struct, query: Struct, code: Address) -> int:
    cost, signs = 0, words(query.signs)
    if index.planes == 0:
        for word in range(index.words):
            cost += popcount(words(code)[BLOCK * word] ^ signs[word])
        return cost
    for first in range(0, index.planes, 8):
        counts = filled(0, 8)
        for word in range(index.words):
            planes = load(words(query.planes) + (PLANE_LANES * word + first), 8)
            counts = counts + lane_popcounts(planes & (words(code)[BLOCK * word] ^ signs[word]))
        cost += lane_sum(counts << lane_numbers(counts)) << first
    stored = words(code)[BLOCK * (index.words - 1)]
    return (cost << FRACTION) + shift_down(shift_down(stored, 56), 8 - index.bias_bits) * query.multiplier


@function
def to_distance(index: Struct, estimate: float) -> np.float32:
    if index.metric == DOT:
        return np.float32(estimate)
    squared = max(estimate, 0.0)
    return np.float32(min(squared / 2, 2.0) if index.metric == COSINE else math.sqrt(squared))


@function
def score_limit(index: Struct, query: Struct, radius: float) -> int:
    """A score that nothing within the radius exceeds."""
    if index.planes == 0:
        return whole(radius, NO_LIMIT - 1)
    if index.metric == COSINE and radius >= 2:
        return NO_LIMIT - 1
    estimate = (
        radius * radius if index.metric == EUCLIDEAN else 2 * radius if index.metric == COSINE else radius
    )
    estimate += abs(estimate) * 1e-6  # distances are rounded to float32 before they meet the radius
    return whole((estimate - query.offset) / query.scale + 1, NO_LIMIT - 1)
