"""Training product codes: split the features into a subspace for each byte, and run k-means in each.

They serve where signs cannot: heavy tails, sparse rows, or neighbours far closer than the data is wide.
"""

from concurrent.futures import Executor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.sparse import csr_array

from device_sim.encoder import Floats, ProductQuantiser
from device_sim.format import CENTROIDS
from edgehash.hashing.workers import spans
from edgehash.jit import kernel

Doubles = NDArray[np.float64]

OWN_BYTE_RATE = 6  # bits that a feature must deserve to get a byte to itself
MAX_STAGES = 3  # bytes for one feature: a float32 has no more
SEEDING_ROWS, ROW_TILE = 16_384, 256
STEP_GROWTH = 20  # from a refinement's middle steps to its outer ones


class Subspace(NamedTuple):
    features: NDArray[np.intp]
    stages: int = 1  # bytes; each after the first refines those before it


def even_subspaces(features: int, parts: int) -> list[Subspace]:
    return [Subspace(run) for run in np.array_split(np.arange(features), min(parts, features))]


def balanced_subspaces(variances: Floats, parts: int) -> list[Subspace]:
    """Runs of features that deserve equally many bits. One that deserves a byte or more stands alone."""
    rates, stages = _rates(variances, 8 * parts), np.zeros(len(variances), int)
    while (free := parts - stages.sum()) and stages.min() < MAX_STAGES:
        unmet = np.where(stages < MAX_STAGES, rates - 8 * stages, -np.inf)
        feature, sharing = unmet.argmax(), np.count_nonzero(stages == 0)
        takes_last_shared_byte = free == 1 and sharing > (stages[feature] == 0)
        if takes_last_shared_byte or (unmet[feature] < OWN_BYTE_RATE and sharing > free):
            break
        stages[feature] += 1
    alone = [
        Subspace(np.array([feature]), stages[feature]) for feature in np.argsort(-rates) if stages[feature]
    ]
    rest, runs = np.flatnonzero(stages == 0), list[Subspace]()
    for left in range(free if len(rest) else 0, 0, -1):
        totals = np.cumsum(rates[rest] + 1e-3)
        length = np.clip(np.abs(totals - totals[-1] / left).argmin() + 1, 1, len(rest) - left + 1)
        runs, rest = [*runs, Subspace(rest[:length])], rest[length:]
    return alone + runs


def _rates(variances: Floats, bits: int) -> Doubles:
    """Reverse water-filling: the bits for each feature that leave all the same error."""
    scales = np.log2(np.maximum(variances.astype(np.float64), 1e-300)) / 2
    level = brentq(
        lambda level: np.maximum(scales - level, 0).sum() - bits, scales.min() - bits - 1, scales.max()
    )
    return np.maximum(scales - level, 0)


class Recipe(NamedTuple):
    subspaces: list[Subspace]
    spreads_seeds: bool = False  # k-means++ serves the tails; the first rows serve where the rows are dense
    restored: float = 0.0  # how much of the squared length that centroids lose is added to their scores

    def fit(
        self,
        centred: Floats,
        origin: Floats | None,
        bits: int,
        rounds: int,
        share: float,
        rng: Generator,
        pool: Executor,
    ) -> ProductQuantiser:
        """The rows are in random order and, unless `origin` is None, all lie at a distance of 1 from it.

        Only this `share` of the centroids is used.
        """
        draws, shuffles = rng.random((2, len(self.subspaces), CENTROIDS))

        def fit_part(part: int) -> tuple[Doubles, Doubles, list[Doubles]]:
            features, stages = self.subspaces[part]
            count = int(share * (CENTROIDS - (part == bits // 8 - 1)))  # the last byte also marks outliers
            points = centred[:, features].astype(np.float64, order="C")
            seeds = _seeds(points[:SEEDING_ROWS], draws[part, :count], self.spreads_seeds)
            centroids = _k_means(points, seeds, rounds)
            cells = _assign(points, centroids)
            errors = points - centroids[cells]
            if origin is None:
                lost = _means(cells, (errors**2).sum(axis=1, keepdims=True), len(centroids))[0][:, 0]
            else:
                lost = 1 / len(self.subspaces) - ((centroids - origin[features]) ** 2).sum(axis=1)
            # Shuffled, or the parts of a row that has centroids to itself could be read off together.
            slots = np.resize(shuffles[part, : len(centroids)].argsort(), CENTROIDS)
            return (
                centroids[slots].T,
                self.restored * lost[slots],
                _refinements(errors, centroids, stages - 1),
            )

        matrices, penalties, refinements = map(
            list, zip(*pool.map(fit_part, range(len(self.subspaces))), strict=True)
        )
        features = [subspace.features for subspace in self.subspaces]
        refiners = np.zeros(sum(subspace.stages for subspace in self.subspaces), np.int32)
        for first, stages in enumerate(refinements):
            refined = first
            for steps in stages:
                refiners[refined] = len(matrices)
                refined = len(matrices)
                matrices.append(steps[None])
                penalties.append(np.zeros(CENTROIDS))
                features.append(features[first])
        return ProductQuantiser(
            bits=bits,
            centroids=np.vstack(matrices, dtype=np.float32),
            penalties=np.array(penalties, np.float32),
            first_rows=np.cumsum([0, *map(len, matrices)], dtype=np.int32),
            refiners=refiners,
            features=np.concatenate(features, dtype=np.int32),
        )


def coding_errors(quantiser: ProductQuantiser, centred: Floats) -> Doubles:
    """Each row's squared distance from what its code stands for."""
    left = centred.astype(np.float64)
    for start, stop in pairwise(quantiser.first_rows):
        features, centroids = (
            quantiser.features[start:stop],
            quantiser.centroids[start:stop].T.astype(np.float64),
        )
        left[:, features] -= centroids[_assign(left[:, features], centroids)]
    return (left**2).sum(axis=1)


def _assign(points: Doubles, centroids: Doubles) -> NDArray[np.intp]:
    """In float64: these products cancel, and in float32 would not tell the rows of a tight cluster apart."""
    weights = np.vstack([centroids.T, -(centroids**2).sum(axis=1) / 2])
    extended = np.pad(points, ((0, 0), (0, 1)), constant_values=1)
    return np.concatenate(
        [(extended[span] @ weights).argmax(axis=1) for span in spans(len(points), ROW_TILE)]
    )


def _means(cells: NDArray[np.intp], values: Doubles, count: int) -> tuple[Doubles, NDArray[np.bool_]]:
    """Of the rows in each cell, and whether it has any."""
    members = csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))), (count, len(cells)))
    counts = members.sum(axis=1)[:, None]
    return members @ values / np.maximum(counts, 1), counts > 0


def _k_means(points: Doubles, centroids: Doubles, rounds: int) -> Doubles:
    """Lloyd's algorithm. A centroid with no points stays where it is."""
    for _ in range(rounds):
        means, is_used = _means(_assign(points, centroids), points, len(centroids))
        centroids = np.where(is_used, means, centroids)
    return centroids


@kernel
def _seeds(points: Doubles, draws: Doubles, spreads: bool) -> Doubles:
    """A distinct point for each draw, while there are any. To spread them, the far ones are likelier.

    Otherwise they are the first rows. Every subspace then codes the same rows well, which ranks better than
    spreading the error over all.
    """
    columns, chosen = np.ascontiguousarray(points.T), [0]
    nearest, squares = np.full(len(points), np.inf), np.empty(len(points))
    for draw in draws[1:]:
        squares[:] = 0
        for column in columns:
            seed = column[chosen[-1]]
            for row in range(len(column)):
                squares[row] += (column[row] - seed) ** 2
        np.minimum(nearest, squares, nearest)
        totals = np.cumsum(nearest)
        if totals[-1] == 0:
            break
        seeded = np.searchsorted(totals, (1 - draw) * totals[-1]) if spreads else np.argmax(nearest > 0)
        chosen.append(int(seeded))
    return points[np.array(chosen)]


def _refinements(errors: Doubles, centroids: Doubles, count: int) -> list[Doubles]:
    """Grids for what is left over. They also span the usual gap between centroids, where new items fall."""
    if count == 0:
        return []
    gaps = np.diff(np.sort(centroids[:, 0]))
    reach = max(np.quantile(np.abs(errors), 0.999), np.quantile(gaps, 0.9) if len(gaps) else 0)
    grid = np.sinh(np.arccosh(STEP_GROWTH) * np.linspace(-1, 1, CENTROIDS - 1))
    grid = np.append(grid / grid[-1], 0)
    return [reach * grid * np.diff(grid).max() ** stage for stage in range(count)]
