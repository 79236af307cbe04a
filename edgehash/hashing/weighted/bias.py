"""An item's bias: a blend of a few terms in its point x and its error e, rounded to a few bits.

The queries that matter to an item lie around some point m(x), where its score is off by m(x) . e. The bias
can cancel that. Along each principal axis, m is a line fitted to pairs of an item and a query that wants it.
"""

from dataclasses import dataclass

import numpy as np

from device_sim.encoder import Floats
from edgehash.flow.graph import Indices
from edgehash.hashing.sample import Sample
from edgehash.hashing.weighted.ranking import Queries

LINE_QUERIES = 4000
ROWS_PER_AXIS = 30
TAILS = (0.0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)  # shares of the items that may saturate at either end
OVERFLOW_COST = 3  # too little bias puts an item into the results of others, which is the worse fault


@dataclass(frozen=True)
class Polynomial:
    """linear . row + squares . x^2 + products . x e + errors . e + the terms in one number each."""

    linear: Floats  # (the sample's rank,)
    squares: Floats
    products: Floats
    errors: Floats
    outside: float
    squared_error: float
    error: float

    def gradient(self, points: Floats, errors: Floats) -> Floats:
        """The gradient in e."""
        lengths = np.linalg.norm(errors, axis=1, keepdims=True) + 1e-6
        return self.products * points + self.errors + (2 * self.squared_error + self.error / lengths) * errors


class Terms:
    """The terms to blend: `of` gives their values, and `polynomial` their blend as the device computes it."""

    def __init__(self, sample: Sample, points: Floats, queries: Queries, query_mean: Floats) -> None:
        rank, queries = points.shape[1], queries[:LINE_QUERIES]
        wanted, asking = points[queries.truth], queries.points[:, :rank]
        wanted_mean = wanted.mean(axis=(0, 1))
        wanted -= wanted_mean
        self.slopes = (wanted.mean(axis=1) * asking).mean(axis=0) / ((wanted**2).mean(axis=(0, 1)) + 1e-12)
        self.intercepts = asking.mean(axis=0) - self.slopes * wanted_mean
        is_dot = sample.metric == "dot"
        toward_origin = -sample.centre / sample.scale @ sample.basis * is_dot
        self.directions = np.array([toward_origin, np.r_[self.intercepts * 0, query_mean[rank:]]], np.float32)
        self.points = points
        self.outside = np.maximum(sample.squares - _dots(points, points), 0)
        squares = points**2 @ np.array([self.slopes**0, self.slopes, self.slopes**2]).T
        self._fixed = np.c_[sample.rows @ self.directions.T, self.outside, squares]
        # A first guess: the handicap, less m . e, with the lengths that no query shares counted by half.
        of_lengths = [1, 0, 0, 0, 0, 0] if is_dot else [0, 0, 0.35, 0.25, 0.25, 0]
        self.first_blend = np.array([*of_lengths, 0, -1, -1, 0.1, 0], np.float32)

    def of(self, errors: Floats, rows: slice | Indices) -> Floats:
        """(rows, terms)."""
        products = (self.points[rows] * errors) @ np.array([self.slopes**0, self.slopes]).T
        squared = _dots(errors, errors)
        return np.c_[self._fixed[rows], products, errors @ self.intercepts, squared, np.sqrt(squared)]

    def polynomial(self, blend: Floats) -> Polynomial:
        powers = np.array([self.slopes**power for power in range(3)])
        squares, products, errors = blend[3:6] @ powers, blend[6:8] @ powers[:2], blend[8] * self.intercepts
        return Polynomial(
            blend[:2] @ self.directions, squares, products, errors, blend[2], blend[9], blend[10]
        )


@dataclass(frozen=True)
class Levels:
    bits: int
    low: float
    step: float

    def rounded(self, bias: Floats) -> Floats:
        return self.low + np.clip(np.rint((bias - self.low) / self.step), 0, 2**self.bits - 1) * self.step


def fit_levels(bias: Floats, bits: int) -> Levels:
    """The even levels with the least squared error."""
    lows, highs = np.quantile(bias, [TAILS, 1 - np.array(TAILS)]).tolist()

    def cost(levels: Levels) -> float:
        errors = levels.rounded(bias) - bias
        overflows = np.minimum(errors + levels.step / 2, 0)
        return float(errors @ errors + OVERFLOW_COST * overflows @ overflows)

    choices = (Levels(bits, low, max(high - low, 1e-6) / (2**bits - 1)) for low in lows for high in highs)
    return min(choices, key=cost)


def linear_part(bias: Floats, codes: Floats) -> Floats:
    """The part of the bias that is linear in the signs. The query's offset carries it, at no cost in bits.

    Few rows get few of the codes' principal axes: a fit that memorised them would fail every new item.
    """
    mean = codes.mean(axis=0, dtype=np.float64)
    values, axes = np.linalg.eigh(codes.T @ codes - len(codes) * np.outer(mean, mean))
    values, axes = values[::-1], axes[:, ::-1][:, : len(codes) // ROWS_PER_AXIS]
    along = (bias - bias.mean()) @ codes @ axes / (values[: axes.shape[1]] + 1e-3 * len(codes))
    return (axes @ along).astype(np.float32)


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->i", left, right)
