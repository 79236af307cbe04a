"""From a float vector to its centred features, its projections, its code and its compact form."""

import math

import numpy as np

from device_sim.abi import Status
from device_sim.format import DOT, FLOAT_LANES, LARGEST_SQUARE, MATRIX, NORMALIZE, Section
from device_sim.kernel.handle import (
    compact_bytes,
    index_at,
    section,
    verified,
    verified_section,
    whole_section,
)
from device_sim.kernel.linear import add_product, add_scaled, assign, dot, padded
from device_sim.kernel.memory import (
    Address,
    Pointer,
    Struct,
    clear,
    copy,
    floats,
    function,
    inline,
    ints,
    low_bits,
    signed_octets,
    whole,
    words,
)
from device_sim.kernel.outliers import is_outlier
from device_sim.kernel.quantise import quantise, scratch_floats
from device_sim.kernel.simd import bitmask, filled, lane_sum, load, store, to_floats


@function
def encoder_scratch_bytes(index: Struct) -> int:
    for_quantiser = (
        scratch_floats(index.features, index.bits, index.rank) if index_at(index.coder).planes else 0
    )
    return 4 * max(2 * padded(index.widest), padded(for_quantiser))


@inline
def centre_of(index: Struct) -> Pointer:
    return floats(index.projection)


@function
def centre_features(index: Struct, vector: Address, centred: Pointer, scratch: Address) -> int:
    """Run the encoder's steps, and subtract the centre."""
    current, spare = floats(scratch), floats(scratch) + padded(index.widest)
    inputs = np.int64(index.dimensions)
    clear(scratch, 4 * padded(inputs))
    copy(scratch, vector, 4 * inputs)
    if not dot(current, current, padded(inputs)) < LARGEST_SQUARE:
        return Status.NOT_FINITE.value

    table, weights = ints(whole_section(index, Section.STEPS)), floats(whole_section(index, Section.WEIGHTS))
    for step in range(section(index, Section.STEPS).count >> 1):
        kind, outputs = table[2 * step], np.int64(table[2 * step + 1])
        width = padded(outputs)
        if kind == NORMALIZE:
            length = math.sqrt(dot(current, current, width))
            if length == 0:
                return Status.ZERO_VECTOR.value
            assign(current, current, np.float32(1) / length, width)
        elif kind == MATRIX:
            assign(spare, weights + inputs * width, np.float32(1), width)
            add_product(spare, current, weights, inputs, width)
            current, spare, weights = spare, current, weights + (inputs + 1) * width
        else:
            for i in range(0, width, FLOAT_LANES):
                scaled = load(current + i, FLOAT_LANES) * load(weights + i, FLOAT_LANES)
                store(current + i, scaled + load(weights + width + i, FLOAT_LANES))
            weights = weights + 2 * width
        inputs = outputs

    assign(centred, current, np.float32(1), padded(inputs))
    add_scaled(centred, centre_of(index), np.float32(-1), padded(inputs))
    return 0 if dot(centred, centred, padded(inputs)) < LARGEST_SQUARE else Status.NOT_FINITE.value


@function
def project_centred(index: Struct, centred: Pointer, projections: Pointer) -> None:
    weights, width = centre_of(index) + padded(index.features), padded(index.signs)
    assign(projections, weights + index.features * width, np.float32(1), width)
    add_product(projections, centred, weights, index.features, width)


@function
def pack_signs(index: Struct, values: Pointer, code: Address) -> None:
    """Set bit j of the code where value j is positive."""
    clear(code, 8 * index.words)
    for j in range(0, index.signs, FLOAT_LANES):
        positive = bitmask(load(values + j, FLOAT_LANES) > 0) & low_bits(index.signs - j)
        words(code)[j >> 6] |= positive << (j & 63)


@function
def encode_signs(index: Struct, centred: Pointer, code: Address, scratch: Address) -> bool:
    """Write a weighted code of signs, and return whether the item is far out."""
    coder, parameters = index_at(index.coder), verified_section(index, Section.QUANTISER)
    signs, spare = floats(scratch), floats(scratch + 8 * 64 * index.words)
    level, is_far = quantise(coder, parameters, centred, signs, spare)
    pack_signs(coder, signs, code)
    if coder.bias_bits:
        words(code)[index.words - 1] |= level << (64 - coder.bias_bits)
        if is_outlier(index, code):  # by chance, so it takes the level below
            words(code)[index.words - 1] ^= 1 << (64 - coder.bias_bits)
    return is_far


@function
def take_code(index: Struct, source: Address, code: Address) -> None:
    """Copy a code's signs, leaving its padding and its bias behind."""
    for word in range(index.words):
        words(code)[word] = words(source)[word] & low_bits(index.signs - 64 * word)


@function
def compress(index: Struct, centred: Pointer, compact: Address) -> None:
    """The compact form is a float32 scale, then an int8 a feature."""
    largest = np.float32(0)
    for i in range(index.features):
        largest = max(largest, abs(centred[i]))
    floats(compact)[0] = largest / 127
    for i in range(index.features):
        signed_octets(compact + 4)[i] = whole(centred[i] * (127 / largest) + 127.5, 254) - 127


@function
def add_compact(index: Struct, total: Pointer, compact: Address, factor: float) -> None:
    scale, values, done = (
        floats(compact)[0] * factor,
        signed_octets(compact + 4),
        index.features & -FLOAT_LANES,
    )
    for i in range(0, done, FLOAT_LANES):
        store(total + i, load(total + i, FLOAT_LANES) + to_floats(load(values + i, FLOAT_LANES)) * scale)
    for i in range(done, index.features):
        total[i] += np.float32(values[i]) * scale


@function
def add_partition_centre(index: Struct, total: Pointer, partition: int, factor: float) -> None:
    """With -1, from centred features to what the residuals' model takes; with +1, back."""
    offset = section(index, Section.CENTRE_VECTORS).offset + partition * compact_bytes(index)
    add_compact(index, total, verified(index, offset, compact_bytes(index)), factor)
    add_scaled(total, centre_of(index_at(index.coder)), factor, padded(index.features))


@function
def query_term(index: Struct, centred: Pointer) -> float:
    """The part of an estimate that depends on the query alone."""
    centre, width = centre_of(index), padded(index.features)
    if index.metric == DOT:
        return -dot(centred, centre, width) - dot(centre, centre, width)
    return dot(centred, centred, width)


@function
def compact_distance(index: Struct, centred: Pointer, term: float, compact: Address) -> float:
    """Squared distance, or minus the dot product, from a query to a compact vector."""
    scale, values, centre = floats(compact)[0], signed_octets(compact + 4), centre_of(index)
    total, rest, done = filled(np.float32(0), FLOAT_LANES), np.float32(0), index.features & -FLOAT_LANES
    for i in range(0, done, FLOAT_LANES):
        query, item = load(centred + i, FLOAT_LANES), to_floats(load(values + i, FLOAT_LANES)) * scale
        if index.metric == DOT:
            total = total - (query + load(centre + i, FLOAT_LANES)) * item
        else:
            total = total + (query - item) * (query - item)
    for i in range(done, index.features):
        value = np.float32(values[i]) * scale
        rest += -(centred[i] + centre[i]) * value if index.metric == DOT else (centred[i] - value) ** 2
    return lane_sum(total) + rest + (np.float32(term) if index.metric == DOT else np.float32(0))
