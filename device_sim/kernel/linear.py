"""Float32 linear algebra. Lengths are multiples of 16 and the padding is zero, so there are no tails."""

import numpy as np

from device_sim.format import FLOAT_LANES
from device_sim.kernel.machine import WIDTH
from device_sim.kernel.memory import Pointer, function, inline, round_up
from device_sim.kernel.simd import Vector, filled, lane_sum, load, reinterpret, store


@inline
def padded(length: int) -> int:
    return round_up(length, FLOAT_LANES)


@inline
def sizes(values: Vector) -> Vector:
    """Absolute values."""
    return reinterpret(reinterpret(values, np.int32) & 0x7FFFFFFF, np.float32)


@function
def dot(left: Pointer, right: Pointer, length: int) -> float:
    total = filled(np.float32(0), FLOAT_LANES)
    for i in range(0, length, FLOAT_LANES):
        total = total + load(left + i, FLOAT_LANES) * load(right + i, FLOAT_LANES)
    return lane_sum(total)


@function
def add_product(out: Pointer, vector: Pointer, matrix: Pointer, rows: int, columns: int) -> None:
    """out += vector @ matrix. Only `columns` must be padded."""
    done = columns & -WIDTH  # WIDTH floats fill four registers, enough to hide the adder's latency
    for column in range(0, done, WIDTH):
        wide = load(out + column, WIDTH)
        for row in range(rows):
            wide = wide + load(matrix + (row * columns + column), WIDTH) * vector[row]
        store(out + column, wide)
    for column in range(done, columns, FLOAT_LANES):
        narrow = load(out + column, FLOAT_LANES)
        for row in range(rows):
            narrow = narrow + load(matrix + (row * columns + column), FLOAT_LANES) * vector[row]
        store(out + column, narrow)


@function
def assign(out: Pointer, source: Pointer, scale: float, length: int) -> None:
    """out = source * scale."""
    for i in range(0, length, FLOAT_LANES):
        store(out + i, load(source + i, FLOAT_LANES) * scale)


@function
def add_scaled(out: Pointer, source: Pointer, scale: float, length: int) -> None:
    """out += source * scale."""
    for i in range(0, length, FLOAT_LANES):
        store(out + i, load(out + i, FLOAT_LANES) + load(source + i, FLOAT_LANES) * scale)
