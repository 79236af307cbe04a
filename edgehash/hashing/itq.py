"""Iterative quantisation (ITQ): the classifiers that training starts from."""

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Floats


def itq(rows: Floats, bits: int, rounds: int, rng: Generator) -> Floats:
    """(rank, bits) weights that turn the leading principal axes of `rows` toward the corners of the cube.

    With more bits than axes, the rotation becomes a tight frame.
    """
    leading = np.ascontiguousarray(rows[:, :bits])
    rotation = _nearest_orthogonal(rng.standard_normal((leading.shape[1], bits), np.float32))
    for _ in range(rounds):
        rotation = _nearest_orthogonal(leading.T @ np.sign(leading @ rotation))
    return np.pad(rotation, ((0, rows.shape[1] - len(rotation)), (0, 0)))


def _nearest_orthogonal(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
