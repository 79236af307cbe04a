"""A trained model as plain arrays: all that training hands to export, and all that a device needs.

    features    = steps(vector)                               the space that the metric applies to
    projections = (features - centre) @ weights + offset      one for each sign of the code

Under Hamming scoring, bit j of a code is `projections[j] > 0`, for items and queries alike. Under weighted
scoring only queries are projected; the quantiser gives each item its signs b in {-1, +1} and its bias, and

    squared distance  ~  |features - centre|^2 + bias - projections . b      euclidean and cosine
    -(query . item)   ~  -(features . centre)  + bias - projections . b      dot
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Metric = Literal["euclidean", "cosine", "dot"]
Scoring = Literal["weighted", "hamming"]


@dataclass(frozen=True)
class Affine:
    """`x @ weights + offset`, or `x * weights + offset` when the weights are one-dimensional."""

    weights: Floats
    offset: Floats


@dataclass(frozen=True)
class Normalize:
    """Scaling to unit Euclidean length."""


Step = Affine | Normalize


@dataclass(frozen=True)
class Quantiser:
    """What weighted scoring needs to encode an item, and to turn a query into bit planes."""

    parameters: NDArray[np.uint8]  # kernel/quantise.py lays them out
    rank: int
    regions: int
    bias_bits: int
    bias_low: float  # bias = bias_low + level * bias_step
    bias_step: float
    planes: int  # bits of magnitude that a query keeps of each projection, beside its sign
    clip: float  # magnitudes above this many times their root mean square saturate


@dataclass(frozen=True)
class Encoder:
    metric: Metric
    centre: Floats  # (features,)
    weights: Floats  # (features, signs)
    offset: Floats  # (signs,)
    steps: tuple[Step, ...] = ()  # ends in Normalize under the cosine metric
    quantiser: Quantiser | None = None

    @property
    def scoring(self) -> Scoring:
        return "weighted" if self.quantiser else "hamming"

    @property
    def signs(self) -> int:
        return len(self.offset)

    @property
    def bits(self) -> int:
        return self.signs + (self.quantiser.bias_bits if self.quantiser else 0)

    @property
    def dimensions(self) -> int:
        """The length of an input vector."""
        return next((len(step.weights) for step in self.steps if isinstance(step, Affine)), len(self.centre))

    def features(self, vectors: Floats) -> Floats:
        for step in self.steps:
            if isinstance(step, Normalize):
                lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
                vectors = (vectors / lengths[:, None]).astype(np.float32)
            elif step.weights.ndim == 1:
                vectors = vectors * step.weights + step.offset
            else:
                vectors = vectors @ step.weights + step.offset
        return vectors

    def project(self, vectors: Floats) -> Floats:
        """(rows, dimensions) -> (rows, signs). The trainer's reference, which exports are checked against."""
        return (self.features(vectors) - self.centre) @ self.weights + self.offset
