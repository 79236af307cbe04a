"""A query in the form that is scored: sign words, bit planes of magnitude, and tables for the screen.

    cost  = sum over planes k of 2^k popcount((code XOR signs) AND plane k)
    score = (cost << FRACTION) + bias level * multiplier          estimate = offset + scale * score

Under Hamming scoring there are no planes, and the score is popcount(code XOR signs). Product codes have
tables and a score of their own. Under the dot metric a raw estimate leaves out the query's `term`.
"""

import math

import numpy as np

from device_sim.format import BLOCK, COSINE, FLOAT_LANES, fields
from device_sim.kernel.blocks import block_offset, read_word
from device_sim.kernel.distances import from_distance, uncalibrated
from device_sim.kernel.encode import encoder_scratch_bytes
from device_sim.kernel.handle import index_at
from device_sim.kernel.instructions import table_width
from device_sim.kernel.linear import dot, padded, sizes
from device_sim.kernel.memory import (
    INFINITY,
    Address,
    Pointer,
    Struct,
    address_of,
    bits_float,
    clear,
    float_bits,
    function,
    inline,
    low_bits,
    octets,
    popcount,
    quotient,
    round_up,
    shift_down,
    sortable,
    structure,
    whole,
    words,
)
from device_sim.kernel.outliers import sketch_bytes
from device_sim.kernel.product import product_score, product_table_bytes
from device_sim.kernel.simd import (
    Vector,
    bitmask,
    filled,
    lane_minimum,
    lane_numbers,
    lane_popcounts,
    lane_sum,
    load,
    low_octets,
    minimum,
    store,
    to_ints,
    where,
)

FRACTION = 8
MAX_MULTIPLIER = 1 << 22  # keeps a score within 31 bits
TABLE_FRACTION = 16  # bits after the point in the tables' scale
PLANE_LANES = 16  # a word's planes lie side by side, to be counted at once
IN_ONE_PIECE = -1  # in place of a slot
CROWD = 10  # see copies.py
NO_LIMIT = (1 << 31) - 1
TABLE_WIDTH = table_width()
TABLE_BYTES = 16 * TABLE_WIDTH  # for one word's nibbles
USUAL_TABLE_SUM = 200  # what the 8 entries that are summed in a byte may come to for an unrelated item

QUERY = np.dtype(
    [
        *fields(
            "<i8", "model signs planes tables sketch code own_code near centred residual keys reranked"
        ),  # addresses
        *fields("<i8", "multiplier table_scale level_factor"),
        *fields("<f8", "term offset scale gain zero far_gain far_shift"),
        *fields("<i8", "scratch copy_score near_count best"),
        *fields("<i8", "keep found bound limit by_estimate by_id by_slot filter group_table"),
        *fields("<i8", "counts edge within"),
    ]
)
QUERY_BYTES = QUERY.itemsize + -QUERY.itemsize % 64
query_at = structure(QUERY)


@function
def query_bytes(index: Struct) -> int:
    tables = max(TABLE_BYTES * index.words, product_table_bytes(index))
    scoring = 8 * PLANE_LANES * index.words + tables + sketch_bytes(index) if index.weighted else 0
    vectors = (8 if index.weighted else 4) * padded(index.features)
    return QUERY_BYTES + round_up(8 * (3 * index.words + CROWD), 64) + scoring + vectors


@function
def query_scratch_bytes(index: Struct) -> int:
    return 2 * 4 * 64 * index.words + encoder_scratch_bytes(index)


@function
def new_query(index: Struct, memory: Address) -> Struct:
    clear(memory, QUERY_BYTES)
    query = query_at(memory)
    query.signs = memory + QUERY_BYTES
    query.code = query.signs + 8 * index.words  # room for one stored code
    query.own_code = query.code + 8 * index.words
    query.near = query.own_code + 8 * index.words
    query.planes = query.signs + round_up(8 * (3 * index.words + CROWD), 64)
    query.tables = query.planes + 8 * PLANE_LANES * index.words
    query.centred = memory + query_bytes(index) - 4 * padded(index.features)
    query.residual = query.centred - 4 * padded(index.features)
    query.sketch = query.residual - sketch_bytes(index)
    query.model, query.scale = address_of(index), 1.0
    return query


@function
def _fill_tables(index: Struct, query: Struct, magnitudes: Pointer) -> None:
    """For each nibble of a code, the cost of each of its 16 values, scaled and rounded down to fit a byte."""
    nibble_values, heaviest = lane_numbers(load(magnitudes, 16)), 25
    for first in range(0, 64 * index.words, 64):
        sums = load(magnitudes + first, 32) + load(magnitudes + first + 32, 32)
        of_odd_bytes = lane_sum(where(lane_numbers(sums) & 8 > 0, sums, 0))
        heaviest = max(heaviest, of_odd_bytes, lane_sum(sums) - of_odd_bytes)
    scale = quotient(2 * USUAL_TABLE_SUM << TABLE_FRACTION, heaviest)
    for nibble in range(16 * index.words):
        flips = nibble_values ^ words(query.signs)[nibble >> 4] >> 4 * (nibble & 15)
        costs = nibble_values ^ nibble_values
        for bit in range(4):
            costs = where(flips & 1 << bit > 0, costs + magnitudes[4 * nibble + bit] * scale, costs)
        for at in range(TABLE_WIDTH * nibble, TABLE_WIDTH * (nibble + 1), 16):
            store(octets(query.tables + at), low_octets(minimum(costs >> TABLE_FRACTION, 255)))
    query.table_scale = scale
    # The screen multiplies the level, shifted to the top of 16 bits, by this over 2^16.
    query.level_factor = min(query.multiplier * scale << index.bias_bits >> FRACTION + TABLE_FRACTION, 0xFFFF)


@inline
def _sizes(values: Pointer) -> Vector:
    return sizes(load(values, FLOAT_LANES))


@function
def weigh(index: Struct, query: Struct, projections: Pointer, magnitudes: Pointer) -> None:
    """Turn the projections' sizes into planes and tables."""
    width = padded(index.signs)
    for j in range(index.signs, width):
        projections[j] = 0
    totals = least = filled(np.float32(0), FLOAT_LANES)
    for j in range(0, width, FLOAT_LANES):
        totals, least = totals + _sizes(projections + j), minimum(least, _sizes(projections + j) * -1)
    total, top = lane_sum(totals), np.float32(np.int32(low_bits(index.planes)))
    typical = math.sqrt(dot(projections, projections, width) / np.float32(np.int32(index.signs)))
    unit = min(-lane_minimum(least), index.clip * typical) / top
    unit = max(unit, index.bias_step * ((1 << FRACTION) / 2 / MAX_MULTIPLIER), 1e-38)

    clear(address_of(magnitudes + width), 4 * (64 * index.words - width))
    for j in range(0, width, FLOAT_LANES):
        rounded = minimum(_sizes(projections + j) * np.float32(1 / unit) + 0.5, top)
        store(magnitudes + j, to_ints(where(rounded > 0, rounded, 0)))
    clear(query.planes, 8 * PLANE_LANES * index.words)
    for word in range(index.words):
        for plane in range(index.planes):
            bits = bitmask(load(magnitudes + 64 * word, 64) & 1 << plane > 0)
            words(query.planes)[PLANE_LANES * word + plane] = bits

    query.scale = 2 * unit / (1 << FRACTION)
    query.offset = index.bias_low - total
    query.multiplier = whole(index.bias_step / query.scale + 0.5, MAX_MULTIPLIER) if index.bias_bits else 0
    _fill_tables(index, query, magnitudes)


@inline
def score_of(index: Struct, query: Struct, codes: Address, slot: int) -> int:
    """Of the code in a slot of these blocks or, for IN_ONE_PIECE, of the words at `codes`."""
    if index.parts:
        if slot == IN_ONE_PIECE:
            return product_score(index, query, codes, 1)
        return product_score(index, query, codes + block_offset(index, slot) + (slot & 63), BLOCK)
    cost, stored, counts = 0, 0, filled(0, 8)
    for word in range(index.words):
        stored = words(codes)[word] if slot == IN_ONE_PIECE else read_word(index, codes, slot, word)
        differing, planes = stored ^ words(query.signs)[word], words(query.planes) + PLANE_LANES * word
        if index.planes == 0:
            cost += popcount(differing)
            continue
        counts = counts + lane_popcounts(load(planes, 8) & differing)
        for plane in range(8, index.planes):
            cost += popcount(planes[plane] & differing) << plane
    if index.planes == 0:
        return cost
    cost += lane_sum(counts << lane_numbers(counts))
    return (cost << FRACTION) + shift_down(shift_down(stored, 56), 8 - index.bias_bits) * query.multiplier


@inline
def raw_estimate(query: Struct, score: int) -> float:
    if index_at(query.model).parts:
        return query.offset + bits_float(score)
    return query.offset + query.scale * np.int32(score)


@inline
def merit_of(query: Struct, score: int) -> int:
    """What orders hits. Outliers and each partition of residuals have scales of their own, so where there
    can be any it is the raw estimate."""
    return sortable(float_bits(raw_estimate(query, score))) if query.by_estimate else score


@inline
def estimate_of(query: Struct, merit: int) -> float:
    return bits_float(sortable(merit)) if query.by_estimate else raw_estimate(query, merit)


@inline
def _with_margin(estimate: float) -> float:
    """Estimates are rounded to float32 before they are compared."""
    return estimate + abs(estimate) * 1e-6


@inline
def highest_score(query: Struct, estimate: float) -> int:
    above_offset = _with_margin(estimate) - query.offset
    if index_at(query.model).parts:
        return min(float_bits(above_offset), INFINITY) + 1 if above_offset >= 0 else 0
    return whole(above_offset / query.scale + 1, NO_LIMIT - 1)


@function
def update_limit(query: Struct) -> None:
    """Its `limit` is a score that nothing which can still be a hit, or a copy, exceeds."""
    merit = query.bound >> 32
    if not query.by_estimate:
        query.limit = merit
    elif merit >= INFINITY:
        query.limit = NO_LIMIT
    else:
        query.limit = max(highest_score(query, estimate_of(query, merit)), query.copy_score + 1)


@function
def radius_merit(index: Struct, query: Struct, radius: float) -> int:
    """A merit that nothing within the radius exceeds."""
    if not index.weighted:
        return whole(radius, NO_LIMIT - 1)
    if index.metric == COSINE and radius >= 2:
        return NO_LIMIT - 1
    raw = uncalibrated(query, _with_margin(from_distance(index, radius)))
    if query.by_estimate:
        return min(sortable(float_bits(_with_margin(raw))), INFINITY)
    return highest_score(query, raw)
