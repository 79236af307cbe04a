"""Under weighted scoring: an item's signs and bias level from its centred vector.

The item is projected on `rank` principal axes, giving x. Its signs b minimise e M e, where e = x - b D, D is
the decoder, and M is the metric of the region that x lies in. Its bias is a small function of x, e and b.

The parameters are, in this order, with every length padded to a multiple of 16:

    floats     16 constants; bias terms in the centred vector, in x^2, in x e, and in b; -|centre|^2 / 2
    matrices   basis (features, rank), decoder (signs, rank), centres (rank, regions),
               and for each region its fields (rank, signs) and couplings (signs, signs)

A matrix is a float32 scale for each row, then int16 rows. With s the length of each row of D under M, the
fields are M D' / s and the couplings are D M D' / s, whose row scales are s / FULL_SCALE.
"""

import numpy as np

from device_sim.format import FLOAT_LANES
from device_sim.kernel.linear import add_scaled, assign, dot, padded
from device_sim.kernel.memory import (
    Address,
    Pointer,
    Struct,
    address_of,
    clear,
    float_bits,
    floats,
    function,
    inline,
    shorts,
    whole,
)
from device_sim.kernel.simd import (
    Vector,
    filled,
    lane_minimum,
    lane_sum,
    load,
    minimum,
    reinterpret,
    store,
    to_floats,
    where,
)

# The first floats. The bias terms are in levels, and lengths are those after shrinking.
SHRINK = 0  # scales a centred vector
RADIUS, MAX_RESIDUE, MAX_LEVEL = 1, 2, 3  # past any of these an item is far out
LEVEL = 4  # the bias's constant
OUTSIDE, USUAL_OUTSIDE = 5, 6  # its term in the squared length outside the basis, and that length's mean
SQUARED_ERROR, ERROR = 7, 8  # its terms in |e|^2 and |e|
MIN_LEVEL = 9  # below it, too, an item is an outlier

FULL_SCALE = 32767
BOOSTS = tuple(map(np.float32, (1.1, 1.3, 1.6, 2.2)))  # how far past its best value each sweep pushes a sign
OVERSHOOT = np.float32(1.2)
FLIPS_PER_SIGN, MAX_FLIPS = 3, 768
MAX_RETREATS, RETREAT = 24, np.float32(0.85)
INDEX_MASK = 1023
NEVER = np.float32(2.0**100)  # its lowest bits are zero, so as a key it names sign 0


@inline
def matrix_bytes(rows: int, columns: int) -> int:
    return 4 * padded(rows) + 2 * padded(rows) * padded(columns)


@inline
def float_count(features: int, signs: int, rank: int, regions: int) -> int:
    return FLOAT_LANES + padded(features) + 2 * padded(rank) + padded(signs) + padded(regions)


@function
def parameter_bytes(features: int, signs: int, rank: int, regions: int) -> int:
    shared = matrix_bytes(features, rank) + matrix_bytes(signs, rank) + matrix_bytes(rank, regions)
    regional = matrix_bytes(rank, signs) + matrix_bytes(signs, signs)
    return 4 * float_count(features, signs, rank, regions) + shared + regions * regional


@function
def scratch_floats(features: int, signs: int, rank: int) -> int:
    return padded(features) + 5 * padded(rank) + 4 * padded(max(signs, 64))


@inline
def matrix_row(matrix: Address, rows: int, columns: int, row: int) -> Pointer:
    return shorts(matrix + 4 * padded(rows)) + row * padded(columns)


@inline
def widened(row: Pointer) -> Vector:
    return to_floats(load(row, FLOAT_LANES))


@inline
def add_row(out: Pointer, row: Pointer, factor: float, columns: int) -> None:
    for i in range(0, columns, FLOAT_LANES):
        store(out + i, load(out + i, FLOAT_LANES) + widened(row + i) * factor)


@function
def multiply(out: Pointer, vector: Pointer, matrix: Address, rows: int, columns: int) -> None:
    """out = vector @ matrix."""
    clear(address_of(out), 4 * padded(columns))
    for row in range(rows):
        add_row(out, matrix_row(matrix, rows, columns, row), vector[row] * floats(matrix)[row], columns)


@inline
def bound_of(couplings: Address, sign: int) -> float:
    return floats(couplings)[sign] * np.float32(FULL_SCALE)


@inline
def move(couplings: Address, count: int, pull: Pointer, values: Pointer, sign: int, value: float) -> None:
    if value != values[sign]:
        change = (values[sign] - value) * np.float32(1 / FULL_SCALE)
        add_row(pull, matrix_row(couplings, count, count, sign), change, count)
        values[sign] = value


@function
def search_signs(couplings: Address, count: int, flips: int, pull: Pointer, signs: Pointer) -> None:
    """Minimise v C v - 2 v . pull over v = signs * s. `pull` is overwritten, and so are three rows after it.

    A relaxation to the box is hardened sweep by sweep. Then a tabu search takes the cheapest flip that was
    not made just now, even uphill, and the best signs that it passed are kept.
    """
    width = padded(count)
    values, barred_until, indices = pull + width, pull + 2 * width, pull + 3 * width
    for j in range(width):
        values[j] = np.float32(0)
        barred_until[j] = np.float32(0) if j < count else NEVER
        indices[j] = np.float32(np.int32(2**23 + j))  # j is then in the lowest bits
    for sweep in range(len(BOOSTS)):
        boost = BOOSTS[sweep % len(BOOSTS)]  # so that the compiler can rule out an IndexError
        for j in range(count):
            bound = bound_of(couplings, j)
            wanted = values[j] + OVERSHOOT * (boost * (values[j] + pull[j]) - values[j])
            move(couplings, count, pull, values, j, min(max(wanted, -bound), bound))
    for j in range(count):
        bound = bound_of(couplings, j)
        move(couplings, count, pull, values, j, bound if values[j] + pull[j] > 0 else -bound)
    assign(signs, values, np.float32(1), width)

    cost = lowest = change = np.float32(0)
    flipped = 0
    for turn in range(1, flips + 1):
        row, now = matrix_row(couplings, count, count, flipped), np.float32(np.int32(turn))
        keys = filled(NEVER, FLOAT_LANES)
        for i in range(0, width, FLOAT_LANES):
            pulls, own = (
                load(pull + i, FLOAT_LANES) + widened(row + i) * change,
                load(values + i, FLOAT_LANES),
            )
            store(pull + i, pulls)
            # Each cost carries its index in its lowest bits, so that one minimum finds both.
            costs = reinterpret(own * (own + pulls), np.int32) & ~INDEX_MASK
            costs = costs | reinterpret(load(indices + i, FLOAT_LANES), np.int32) & INDEX_MASK
            is_free = load(barred_until + i, FLOAT_LANES) < now
            keys = minimum(where(is_free, reinterpret(costs, np.float32), NEVER), keys)
        flipped = float_bits(lane_minimum(keys)) & INDEX_MASK
        value = values[flipped]
        cost += value * (value + pull[flipped])
        change = value * np.float32(2 / FULL_SCALE)
        values[flipped], barred_until[flipped] = -value, now + np.float32(np.int32(2 + (turn & 3)))
        if cost < lowest:
            lowest = cost
            assign(signs, values, np.float32(1), width)
    for j in range(count):
        signs[j] = np.float32(1 if signs[j] > 0 else -1)


@inline
def basis_address(model: Struct, parameters: Address) -> Address:
    return parameters + 4 * float_count(
        model.features, model.bits - model.bias_bits, model.rank, model.regions
    )


@inline
def centres_address(model: Struct, parameters: Address) -> Address:
    decoder = basis_address(model, parameters) + matrix_bytes(model.features, model.rank)
    return decoder + matrix_bytes(model.signs, model.rank)


@inline
def fields_address(model: Struct, parameters: Address, region: int) -> Address:
    """The region's couplings follow them."""
    region_bytes = matrix_bytes(model.rank, model.signs) + matrix_bytes(model.signs, model.signs)
    return (
        centres_address(model, parameters) + matrix_bytes(model.rank, model.regions) + region * region_bytes
    )


@function
def nearest_region(model: Struct, parameters: Address, point: Pointer, scratch: Pointer) -> int:
    regions, nearest = model.regions, 0
    multiply(scratch, point, centres_address(model, parameters), model.rank, regions)
    add_scaled(
        scratch,
        floats(basis_address(model, parameters) - 4 * padded(regions)),
        np.float32(1),
        padded(regions),
    )
    for region in range(regions):
        if scratch[region] > scratch[nearest]:
            nearest = region
    return nearest


@function
def choose_signs(
    model: Struct, parameters: Address, point: Pointer, signs: Pointer, scratch: Pointer
) -> None:
    count, fields = (
        model.signs,
        fields_address(model, parameters, nearest_region(model, parameters, point, scratch)),
    )
    multiply(scratch, point, fields, model.rank, count)
    couplings = fields + matrix_bytes(model.rank, count)
    search_signs(couplings, count, min(FLIPS_PER_SIGN * count, MAX_FLIPS), scratch, signs)


@function
def level_within_rank(
    model: Struct, parameters: Address, point: Pointer, signs: Pointer, errors: Pointer
) -> float:
    """The terms of the bias that are made of x, e and b, in levels."""
    count, rank, constants = model.bits - model.bias_bits, padded(model.rank), floats(parameters)
    squares = constants + FLOAT_LANES + padded(model.features)
    products, of_signs = squares + rank, squares + 2 * rank
    decoder = basis_address(model, parameters) + matrix_bytes(model.features, rank)
    multiply(errors, signs, decoder, count, rank)
    total = filled(np.float32(0), FLOAT_LANES)
    for i in range(0, rank, FLOAT_LANES):
        x = load(point + i, FLOAT_LANES)
        e = x - load(errors + i, FLOAT_LANES)
        store(errors + i, e)
        total = total + x * (x * load(squares + i, FLOAT_LANES) + e * load(products + i, FLOAT_LANES))
    squared_error = dot(errors, errors, rank)
    of_error = constants[SQUARED_ERROR] * squared_error + constants[ERROR] * np.sqrt(squared_error)
    return constants[LEVEL] + lane_sum(total) + of_error + dot(signs, of_signs, padded(count))


@function
def quantise(
    model: Struct, parameters: Address, centred: Pointer, signs: Pointer, scratch: Pointer
) -> tuple[int, bool]:
    """Write the item's signs as -1.0 or +1.0. Return its bias level, and whether it is far out.

    Signs that call for much more bias than the top level would be near every query on their side. So where
    it cannot be coded as an outlier, as a partition's centre or in a model of format 1, a far-out item
    retreats toward the centre until its bias fits, and then takes the top level.
    """
    features, rank, constants = padded(model.features), padded(model.rank), floats(parameters)
    vector, point, errors = scratch, scratch + features, scratch + features + rank
    top = (1 << model.bias_bits) - 1

    largest = np.float32(0)
    for i in range(model.features):
        largest = max(largest, abs(centred[i]))
    is_far = largest * constants[SHRINK] > constants[RADIUS]
    assign(vector, centred, constants[RADIUS] / largest if is_far else constants[SHRINK], features)
    multiply(point, vector, basis_address(model, parameters), model.features, rank)
    outside = dot(vector, vector, features) - dot(point, point, rank)
    extra = constants[OUTSIDE] * (outside - constants[USUAL_OUTSIDE])
    linear = dot(vector, constants + FLOAT_LANES, features)

    factor = min(np.float32(1), constants[RADIUS] / np.sqrt(dot(point, point, rank)))
    for _ in range(1 if model.codes_outliers else MAX_RETREATS):
        if factor < 1:
            assign(point, point, factor, rank)
            linear, is_far = linear * factor, True
        choose_signs(model, parameters, point, signs, errors + rank)
        level = linear + level_within_rank(model, parameters, point, signs, errors)
        if min(level, level + extra) <= constants[MAX_LEVEL]:
            is_far |= outside + dot(errors, errors, rank) > constants[MAX_RESIDUE]
            is_far |= model.codes_outliers != 0 and level + extra < constants[MIN_LEVEL]
            return top if is_far else whole(level + extra + np.float32(0.5), top), is_far
        factor = RETREAT
    return top, True
