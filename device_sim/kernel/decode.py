"""From an item's signs back to a vector, to search for the neighbours of a stored item.

The decoder gives b D. With regions, much of that point's error lies in directions that the region's
metric ignores, and a query should not have it. The signs were chosen so that `x @ fields` is about
`b @ couplings`, so the point is drawn toward the x nearest its region's centre for which that holds.
"""

import numpy as np

from device_sim.format import FLOAT_LANES
from device_sim.kernel.linear import add_scaled, assign, dot, padded
from device_sim.kernel.memory import Address, Pointer, Struct, address_of, clear, floats, function
from device_sim.kernel.quantise import (
    SHRINK,
    basis_address,
    centres_address,
    fields_address,
    matrix_bytes,
    matrix_row,
    multiply,
    nearest_region,
    widened,
)
from device_sim.kernel.simd import filled, lane_sum, load

SOLVER_STEPS = 8
RIDGE = np.float32(0.06)  # of the fields' mean squared length
PULL = np.float32(0.6)  # how far the point moves


@function
def _multiply_transposed(out: Pointer, matrix: Address, vector: Pointer, rows: int, columns: int) -> None:
    """out = matrix @ vector."""
    clear(address_of(out), 4 * padded(rows))
    for row in range(rows):
        values, total = matrix_row(matrix, rows, columns, row), filled(np.float32(0), FLOAT_LANES)
        for i in range(0, columns, FLOAT_LANES):
            total = total + widened(values + i) * load(vector + i, FLOAT_LANES)
        out[row] = lane_sum(total) * floats(matrix)[row]


@function
def _squared_norm(matrix: Address, rows: int, columns: int) -> float:
    totals = filled(np.float32(0), FLOAT_LANES)
    for row in range(rows):
        for i in range(0, columns, FLOAT_LANES):
            values = widened(matrix_row(matrix, rows, columns, row) + i) * floats(matrix)[row]
            totals = totals + values * values
    return lane_sum(totals)


@function
def _solve_in_region(
    model: Struct, parameters: Address, signs: Pointer, point: Pointer, scratch: Pointer
) -> None:
    """Replace the decoded point by the ridge solution, found by conjugate gradients."""
    count, rank, width = model.signs, model.rank, padded(model.rank)
    residual, direction, effect, pulls = scratch, scratch + width, scratch + 2 * width, scratch + 3 * width
    region, centres = nearest_region(model, parameters, point, pulls), centres_address(model, parameters)
    fields, wanted = fields_address(model, parameters, region), pulls + padded(count)
    for axis in range(rank):
        point[axis] = (
            np.float32(matrix_row(centres, rank, model.regions, axis)[region]) * floats(centres)[axis]
        )
    multiply(wanted, signs, fields + matrix_bytes(rank, count), count, count)
    multiply(pulls, point, fields, rank, count)
    add_scaled(wanted, pulls, np.float32(-1), padded(count))
    _multiply_transposed(residual, fields, wanted, rank, count)
    assign(direction, residual, np.float32(1), width)

    ridge, size = (
        RIDGE * _squared_norm(fields, rank, count) / np.float32(np.int32(count)),
        dot(residual, residual, width),
    )
    for _ in range(SOLVER_STEPS):
        multiply(pulls, direction, fields, rank, count)
        _multiply_transposed(effect, fields, pulls, rank, count)
        add_scaled(effect, direction, ridge, width)
        curvature = dot(direction, effect, width)
        if not curvature > 0:
            return
        add_scaled(point, direction, size / curvature, width)
        add_scaled(residual, effect, -size / curvature, width)
        last_size, size = size, dot(residual, residual, width)
        assign(direction, direction, size / last_size, width)
        add_scaled(direction, residual, np.float32(1), width)


@function
def decode_signs(
    model: Struct, parameters: Address, signs: Pointer, centred: Pointer, scratch: Pointer
) -> None:
    """Write the centred vector that the signs stand for, with zero padding."""
    features, rank, basis = model.features, model.rank, basis_address(model, parameters)
    point, solved = scratch, scratch + padded(rank)
    multiply(point, signs, basis + matrix_bytes(features, rank), model.signs, rank)
    if model.regions > 1:
        assign(solved, point, np.float32(1), padded(rank))
        _solve_in_region(model, parameters, signs, solved, solved + padded(rank))
        assign(point, point, np.float32(1) - PULL, padded(rank))
        add_scaled(point, solved, PULL, padded(rank))
    assign(point, point, np.float32(1) / floats(parameters)[SHRINK], padded(rank))
    _multiply_transposed(centred, basis, point, features, rank)
