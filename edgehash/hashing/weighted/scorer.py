"""A codebook with all that scores its codes, and the choices about it that validation makes."""

from dataclasses import dataclass

import numpy as np

from device_sim.encoder import Floats
from edgehash.hashing.weighted.bias import Levels, fit_levels, linear_part
from edgehash.hashing.weighted.codes import Codebook
from edgehash.hashing.weighted.ranking import CONSTANT, Lists, products

BIAS_BITS = range(3, 9)
RECALL_PER_LOG_SIGNS = 0.2  # recall rises by about this times the logarithm of the number of signs
CLIPS = (32.0, 4.0, 3.0)  # no magnitude exceeds 32 times the root mean square
PLANE_LOSSES = {5: 0.001, 6: 0.001, 7: 0.01, 8: 0.005, 9: 0.005, 10: 1}  # the recall that each may lose
TRUSTED_QUERIES = 1000  # fewer cannot show that a saving is harmless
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
    """A scorer as the device runs it, with its bias in levels and its projections in bit planes."""

    def __init__(self, scorer: Scorer, lists: Lists) -> None:
        self.lists, self.codes = lists, scorer.codes.astype(np.int8)
        self.absorbed = linear_part(scorer.bias, scorer.codes)
        self.bias = scorer.bias - scorer.codes @ self.absorbed
        self.weights = np.vstack([scorer.weights[:-1], scorer.weights[-1] - self.absorbed / CONSTANT])
        self.projections = lists.queries.points @ self.weights
        self.trust = min(1.0, len(lists.items) / TRUSTED_QUERIES)

    def levels(self, bits: int) -> Levels:
        """Fitted to the first rows, so that no item is lost, and to the listed ones, which count most."""
        listed = self.lists.items[:, : 2 * self.lists.queries.truth.shape[1]].ravel()
        return fit_levels(np.r_[self.bias[:LEVEL_ROWS], self.bias[listed[:LEVEL_ROWS]]], bits)

    def scores(self, levels: Levels, projections: Floats) -> Floats:
        return (
            products(projections, self.codes, self.lists.items) - levels.rounded(self.bias)[self.lists.items]
        )

    def best_bias_bits(self, bits: int) -> int:
        """Each bit of bias costs a sign."""

        def worth(bias_bits: int) -> float:
            recall = self.lists.recall(self.scores(self.levels(bias_bits), self.projections))
            return recall + RECALL_PER_LOG_SIGNS * np.log(bits - bias_bits)

        return max((count for count in reversed(BIAS_BITS) if count <= bits // 3), key=worth)

    def best_planes(self, levels: Levels) -> tuple[int, float, float]:
        """(planes, clip, recall): the fewest planes that lose next to nothing."""
        unrounded = self.lists.recall(self.scores(levels, self.projections))
        for planes in PLANE_LOSSES if self.trust == 1 else [max(PLANE_LOSSES)]:
            rounded = {clip: in_planes(self.projections, planes, clip) for clip in CLIPS}
            recalls = {clip: self.lists.recall(self.scores(levels, rounded[clip])) for clip in CLIPS}
            clip = max(CLIPS, key=recalls.__getitem__)
            if recalls[clip] >= unrounded - PLANE_LOSSES[planes]:
                break
        return planes, clip, recalls[clip]


def in_planes(projections: Floats, planes: int, clip: float) -> Floats:
    """Projections as the scan keeps them."""
    top, spread = 2**planes - 1, np.sqrt((projections**2).mean(axis=1, keepdims=True))
    unit = np.minimum(np.abs(projections).max(axis=1, keepdims=True), clip * spread) / top + 1e-30
    return np.clip(np.rint(projections / unit), -top, top) * unit
