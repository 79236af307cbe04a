"""The target distances and the starting codes, from features, labels or a matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import issparse

from device_sim.encoder import Encoder, Floats
from edgehash.data.vectors import Vectors, batch_rows, some_rows, take
from edgehash.hashing.pairwise import labels, matrices, starts
from edgehash.hashing.pairwise.weights import Codes, Pairs
from edgehash.hashing.workers import spans

MAX_CUT_ROWS = 4096  # of features or labels; the classifiers code the rest
MAX_TEACHING_ROWS = 100_000

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Target:
    rows: Rows  # which of the input's rows the cuts work on, ascending
    pairs: Pairs
    start: Codes


@dataclass(frozen=True)
class Space:
    """The vectors, on their leading principal axes."""

    vectors: Vectors
    axes: Encoder

    def points(self, rows: Rows) -> Floats:
        batches = spans(len(rows), batch_rows(self.axes.dimensions))
        return np.vstack([self.axes.project(take(self.vectors, rows[span])) for span in batches])


def feature_target(space: Space, bits: int, scale: float | None, rng: Generator) -> Target:
    rows = some_rows(len(space.vectors), MAX_CUT_ROWS, rng)
    features = space.axes.features(take(space.vectors, rows)) - space.axes.centre
    peak = float(np.abs(features).max()) or 1.0  # so that float32 squares stay in range
    features /= peak
    products = features @ features.T
    distances = np.sqrt(np.maximum(products.diagonal()[:, None] + products.diagonal() - 2 * products, 0))
    pairs = matrices.complete_pairs(distances.__getitem__, len(rows), bits, scale and scale * peak)
    return Target(rows, pairs, starts.random_hyperplanes(features, bits, rng))


def label_target(
    space: Space, classes: labels.Classes, bits: int, scale: float | None, rng: Generator
) -> Target:
    taught = labels.rows_with_classmates(classes, MAX_TEACHING_ROWS, rng)
    soft_bits = labels.taught_points(space.points(taught), classes[taught], bits, rng)
    cut = labels.rows_with_classmates(classes[taught], MAX_CUT_ROWS, rng)
    distances = labels.label_distances(soft_bits[cut], classes[taught[cut]])
    pairs = matrices.complete_pairs(distances.__getitem__, len(cut), bits, scale)
    return Target(taught[cut], pairs, (soft_bits[cut] > 0).astype(np.uint8))


def matrix_target(
    space: Space | None, matrix: Any, name: str, bits: int, scale: float | None, rng: Generator
) -> Target:
    rows = np.arange(matrix.shape[0])
    start = starts.random_hyperplanes(space.points(rows), bits, rng) if space else None
    if issparse(matrix):
        distances = matrices.sparse_distances(matrix, name)
        start = starts.diffused_hyperplanes(distances, bits, rng) if start is None else start
        return Target(rows, matrices.known_pairs(distances, start, scale, rng), start)
    pairs = matrices.complete_pairs(
        matrices.dense_distances(matrix, name, bits, scale), len(rows), bits, scale
    )
    if start is None:
        start = starts.random_hyperplanes(starts.spectral_points(pairs, bits, rng), bits, rng)
    return Target(rows, pairs, start)
