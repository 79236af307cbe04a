"""Outliers: items that the model does not suit. They get a code of the same size that needs no model.

It is a sketch of the vector: signs of fixed random projections, a byte of its hash, 24 bits of its length,
and OUTLIER_MARK in the last byte. A query is sketched alike, and with p its projections,

    1 - cos(angle)  ~  2 (sum of |p| where the signs differ) / (sum of |p|)

That is coarse, but a copy matches exactly, and the hash tells it from others that lie too close for the rest.
Vectors are taken from the centre or, under dot, from the origin.
"""

import math

import numpy as np

from device_sim.format import BLOCK, DOT, FLOAT_LANES, OUTLIER_MARK, fields
from device_sim.kernel.blocks import BLOCK_WORD_BYTES
from device_sim.kernel.checksum import xxh64
from device_sim.kernel.linear import add_scaled, assign, dot, padded, sizes
from device_sim.kernel.memory import (
    Address,
    Pointer,
    Struct,
    address_of,
    bits_float,
    clear,
    copy,
    float_bits,
    floats,
    function,
    has_bit,
    inline,
    octets,
    round_up,
    shift_down,
    shorts,
    structure,
    words,
)
from device_sim.kernel.simd import (
    Vector,
    bitmask,
    filled,
    lane_numbers,
    lane_sum,
    load,
    store,
    to_floats,
    where,
)

LENGTH_BITS = 24  # the first of a float32's, less its sign
HASH_BITS = 8
CAUTION = 3.0  # angles are widened by this over the root of the signs, or noise would make outliers hits
FINEST = 3.0  # signs that all agree still leave an angle of about this over their number
SCRAMBLERS = 0x1E3779B1, 0x05EBCA77, 0x2C1B3C6D, 0x297A2D39

# A query's sketch is this, then its code, then the size of each projection.
SKETCH = np.dtype([("is_ready", "<i8"), *fields("<f4", "length total")])
SKETCH_BYTES = SKETCH.itemsize
sketch_at = structure(SKETCH)


@inline
def _sign_count(index: Struct) -> int:
    """With the hash, whose bits have no weight."""
    return 64 * index.words - LENGTH_BITS - 8


@inline
def sketch_bytes(index: Struct) -> int:
    return (
        round_up(SKETCH_BYTES + 8 * index.words + 4 * _sign_count(index), 64) if index.codes_outliers else 0
    )


@inline
def sketch_code(query: Struct) -> Address:
    return query.sketch + SKETCH_BYTES


@inline
def _sketch_sizes(index: Struct, query: Struct) -> Pointer:
    return floats(sketch_code(query) + 8 * index.words)


@inline
def is_outlier(index: Struct, code: Address) -> bool:
    return index.codes_outliers != 0 and octets(code)[8 * index.words - 1] == OUTLIER_MARK


@inline
def outliers_in(index: Struct, codes: Address, block: int) -> int:
    """A bit for each of the block's slots."""
    last_bytes = codes + (block + 1) * index.words * BLOCK_WORD_BYTES - BLOCK
    return bitmask(load(octets(last_bytes), BLOCK) == OUTLIER_MARK)


@inline
def _length_of(index: Struct, code: Address) -> float:
    return bits_float(
        (shift_down(words(code)[index.words - 1], 32) & (1 << LENGTH_BITS) - 1) << 31 - LENGTH_BITS
    )


@inline
def _are_signs(index: Struct, first: int) -> Vector:
    return lane_numbers(filled(np.int32(0), FLOAT_LANES)) < _sign_count(index) - HASH_BITS - first


@inline
def _random_weights(feature: int, first_sign: int) -> Vector:
    """Sixteen entries of a row of the projection, which is a hash and takes no storage."""
    seeds = (lane_numbers(filled(np.int32(0), FLOAT_LANES)) + (first_sign + 1)) * SCRAMBLERS[0]
    seeds = seeds + feature * SCRAMBLERS[1]
    seeds = (seeds ^ seeds >> 15) * SCRAMBLERS[2]
    return to_floats((seeds ^ seeds >> 13) * SCRAMBLERS[3]) * np.float32(2.0**-31)


@function
def sketch(index: Struct, query: Struct) -> None:
    """Of the query's own vector. Its residual is overwritten."""
    vector, width, state = floats(query.residual), padded(index.features), sketch_at(query.sketch)
    code, magnitudes = sketch_code(query), _sketch_sizes(index, query)
    clear(query.residual, 4 * width)
    add_scaled(vector, floats(query.centred), np.float32(1), width)  # a sum, so that -0.0 hashes as 0.0
    if index.metric == DOT:
        add_scaled(vector, floats(index.projection), np.float32(1), width)
    totals = filled(np.float32(0), FLOAT_LANES)
    for first in range(0, _sign_count(index), FLOAT_LANES):
        projections = filled(np.float32(0), FLOAT_LANES)
        for feature in range(index.features):
            projections = projections + _random_weights(feature, first) * vector[feature]
        projections = where(_are_signs(index, first), projections, 0)
        shorts(code)[first >> 4] = bitmask(projections > 0)
        store(magnitudes + first, sizes(projections))
        totals = totals + sizes(projections)
    length = float_bits(np.float32(math.sqrt(dot(vector, vector, width)))) >> 31 - LENGTH_BITS
    octets(code)[8 * index.words - 5] = xxh64(query.residual, 4 * index.features, 0)
    last = words(code) + (index.words - 1)
    last[0] = last[0] & 0xFFFFFFFF | length << 32 | OUTLIER_MARK << 56
    state.is_ready, state.length, state.total = 1, _length_of(index, code), lane_sum(totals)


@function
def outlier_distance(index: Struct, query: Struct, code: Address) -> float:
    """The squared distance, or minus the dot product."""
    state = sketch_at(query.sketch)
    if not state.is_ready:
        sketch(index, query)
    lane_bits = filled(np.int32(1), FLOAT_LANES) << lane_numbers(filled(np.int32(0), FLOAT_LANES))
    costs = filled(np.float32(0), FLOAT_LANES)
    for first in range(0, _sign_count(index), FLOAT_LANES):
        differing = shorts(code)[first >> 4] ^ shorts(sketch_code(query))[first >> 4]
        magnitudes = load(_sketch_sizes(index, query) + first, FLOAT_LANES)
        costs = costs + where(lane_bits & differing > 0, magnitudes, 0)
    signs = np.float64(np.int32(_sign_count(index) - HASH_BITS))
    versine = 2 * lane_sum(costs) / state.total if state.total > 0 else 0.0
    own, other = np.float64(state.length), np.float64(_length_of(index, code))
    if versine > 0 or words(code)[index.words - 1] != words(sketch_code(query))[index.words - 1]:
        versine = min(versine * (1 + CAUTION / math.sqrt(signs)) + (FINEST / signs) * (FINEST / signs), 2.0)
    if index.metric == DOT:
        return own * other * (versine - 1)
    return (own - other) * (own - other) + 2 * own * other * versine


@function
def decode_outlier(index: Struct, query: Struct, code: Address) -> None:
    """Give the query the vector that the code stands for."""
    centred, width = floats(query.centred), padded(index.features)
    signs = _sketch_sizes(index, query)
    for sign in range(_sign_count(index)):
        signs[sign] = 0 if sign >= _sign_count(index) - HASH_BITS else 1 if has_bit(code, sign) else -1
    clear(address_of(centred), 4 * width)
    for feature in range(index.features):
        sums = filled(np.float32(0), FLOAT_LANES)
        for first in range(0, _sign_count(index), FLOAT_LANES):
            sums = sums + _random_weights(feature, first) * load(signs + first, FLOAT_LANES)
        centred[feature] = lane_sum(sums)
    length = _length_of(index, code)
    assign(centred, centred, length / np.float32(math.sqrt(dot(centred, centred, width))), width)
    if index.metric == DOT:
        add_scaled(centred, floats(index.projection), np.float32(-1), width)


@function
def use_as_sketch(index: Struct, query: Struct, code: Address) -> None:
    """For a search by an outlier's id, whose vector is known too roughly to give its own code again."""
    sketch(index, query)
    copy(sketch_code(query), code, 8 * index.words)
    sketch_at(query.sketch).length = _length_of(index, code)
