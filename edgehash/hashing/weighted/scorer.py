"""A codebook with all that scores its codes, and the choices about it that validation makes."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from device_sim.encoder import Floats
from edgehash.hashing.nearest import nearest
from edgehash.hashing.weighted.bias import Levels, fit_levels, linear_part
from edgehash.hashing.weighted.codes import Codebook
from edgehash.hashing.weighted.ranking import CONSTANT, Lists, products

BIAS_BITS = range(3, 9)
RECALL_PER_LOG_SIGNS = 0.2  # recall rises by about this times the logarithm of the number of signs
LEVEL_ROWS = 20_000


@dataclass(frozen=True)
class Scorer:
    """Query q scores row i `q @ weights . codes[i] - bias[i]`, an estimate of `q . row - handicap[i]`."""

    codebook: Codebook
    codes: Floats  # (rows, signs)
    terms: Floats  # (rows, terms)
    weights: Floats  # (rank + 1, signs)
    blend: Floats
    sharpness: float

    @property
    def bias(self) -> Floats:
        return self.terms @ self.blend

    def products(self, lists: Lists) -> Floats:
        return products(lists.queries.points @ self.weights, self.codes.astype(np.int8), lists.items)

    def recall(self, lists: Lists) -> float:
        return lists.recall(self.products(lists) - self.bias[lists.items])


class Rounding:
    """A scorer as the device runs it, with its bias in levels."""

    def __init__(self, scorer: Scorer, lists: Lists) -> None:
        self.lists, self.codes = lists, scorer.codes
        self.absorbed = linear_part(scorer.bias, scorer.codes)
        self.bias = scorer.bias - scorer.codes @ self.absorbed
        self.weights = np.vstack([scorer.weights[:-1], scorer.weights[-1] - self.absorbed / CONSTANT])
        self.projections = lists.queries.points @ self.weights

    def levels(self, bits: int) -> Levels:
        """Fitted to the first rows, so that no item is lost, and to the listed ones, which count most."""
        listed = self.lists.items[:, : 2 * self.lists.queries.truth.shape[1]].ravel()
        return fit_levels(np.r_[self.bias[:LEVEL_ROWS], self.bias[listed[:LEVEL_ROWS]]], bits)

    def scores(self, levels: Levels) -> Floats:
        items = self.lists.items
        return (
            products(self.projections, self.codes.astype(np.int8), items) - levels.rounded(self.bias)[items]
        )

    def best_bias_bits(self, bits: int, pool: Executor) -> int:
        """Each bit of bias costs a sign. All rows are ranked: rounding can promote one that is on no list."""
        truth = self.lists.queries.truth

        def worth(bias_bits: int) -> float:
            rounded = self.levels(bias_bits).rounded(self.bias)
            found = nearest(self.projections, self.codes, rounded, truth.shape[1], pool)
            recall = (found[:, :, None] == truth[:, None]).any(axis=2).mean()
            return recall + RECALL_PER_LOG_SIGNS * np.log(bits - bias_bits)

        return max((count for count in reversed(BIAS_BITS) if count <= bits // 3), key=worth)
