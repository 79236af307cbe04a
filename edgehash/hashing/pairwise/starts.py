"""Codes for the cuts to start from: random hyperplanes, and one rival that moves all the bits at once."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array
from scipy.special import expit

from device_sim.encoder import Floats
from edgehash.hashing.pairwise.weights import UNIT, Codes, Pairs
from edgehash.hashing.workers import spans
from edgehash.jit import kernel

POWER_STEPS, OVERSAMPLING = 3, 16
DIFFUSION_STEPS = 16
RELAXATION_WORK, MOMENTUM, STEP = 2**31, 0.98, 0.7


def random_hyperplanes(points: Floats, bits: int, rng: Generator) -> Codes:
    """The paper's start: the sides of random hyperplanes through the points' mean."""
    normals = rng.standard_normal((points.shape[1], bits), np.float32)
    return ((points - points.mean(axis=0)) @ normals > 0).astype(np.uint8)


def spectral_points(pairs: Pairs, bits: int, rng: Generator) -> Floats:
    """Z, of at most `bits` columns, with Z Z' near bits - 2A: the products that exact codes' signs have."""
    rows, targets = pairs.rows, pairs.targets.reshape(pairs.rows, -1)

    def multiply(columns: Floats) -> Floats:
        products = np.vstack([targets[span].astype(np.float32) @ columns for span in spans(rows, 256)])
        return bits * columns.sum(axis=0) - 2 / UNIT * products

    basis = rng.standard_normal((rows, min(rows, bits + OVERSAMPLING)), np.float32)
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(multiply(basis))[0]
    values, vectors = np.linalg.eigh(basis.T @ multiply(basis))
    return basis @ vectors[:, -bits:] * np.sqrt(np.maximum(values[-bits:], 1e-6))


def diffused_hyperplanes(distances: csr_array, bits: int, rng: Generator) -> Codes:
    """Random hyperplanes in a graph's diffusion space: noise, averaged along its shorter edges."""
    walk, lengths = distances.astype(np.float32), distances.data
    walk.data = expit((lengths.mean() - lengths) / (lengths.std() or 1)).astype(np.float32) + 1e-6
    degrees = np.maximum(walk.sum(axis=1), 1e-6)[:, None]
    heights = rng.standard_normal((distances.shape[0], bits), np.float32)
    for _ in range(DIFFUSION_STEPS):
        heights = (heights + walk @ heights / degrees) / 2
    return (heights > np.median(heights, axis=0)).astype(np.uint8)


def relaxed_codes(pairs: Pairs, codes: Codes, rng: Generator) -> Codes:
    """The signs of S after descending |bits - 2A - S S'|^2 from `codes`, with S anywhere in [-1, 1].

    Bit-by-bit moves stall where several bits each hold a mixture of the right ones, since mending one alone
    raises the energy. Inside the box they can turn together.
    """
    bits = codes.shape[1]
    if pairs.is_complete:
        downhill, work = _low_rank_downhill(spectral_points(pairs, bits, rng), bits), codes.size * bits
    else:
        downhill, work = partial(_known_pairs_downhill, pairs), pairs.size * bits
    signs, velocity = codes - np.float32(0.5), np.zeros(codes.shape, np.float32)
    for _ in range(np.clip(RELAXATION_WORK // work, 30, 1000)):
        moved = np.clip(signs + MOMENTUM * velocity + STEP * downhill(signs), -1, 1)
        signs, velocity = moved, moved - signs
    return (signs > 0).astype(np.uint8)


def _low_rank_downhill(points: Floats, bits: int) -> Callable[[Floats], Floats]:
    points = points * np.sqrt(bits * len(points) / np.sum(points**2))  # as long as a code, on average
    curvature = np.linalg.norm(points.T @ points, 2)
    return lambda signs: points @ (points.T @ signs / curvature) - signs @ (signs.T @ signs / curvature)


@kernel
def _known_pairs_downhill(pairs: Pairs, signs: Floats) -> Floats:
    downhill, bits = np.zeros_like(signs), signs.shape[1]
    for row in range(len(signs)):
        curvature, own, total = 1.0, signs[row], downhill[row]
        for arc in range(pairs.starts[row], pairs.starts[row + 1]):
            wanted, other = bits - 2 / UNIT * pairs.targets[arc], signs[pairs.partners[arc]]
            error = np.float32(wanted - np.dot(own, other))
            for bit in range(bits):
                total[bit] += error * other[bit]
            curvature += 1 + wanted**2 / bits
        total /= curvature
    return downhill
