"""A trained model as plain arrays: all that training hands to export, and all that a device needs.

    features    = steps(vector)                               the space that the metric applies to
    projections = (features - centre) @ weights + offset      one for each sign of the code

Under Hamming scoring, bit j of a code is `projections[j] > 0`, for items and queries alike. Under weighted
scoring only queries are projected; the quantiser gives each item its signs b in {-1, +1} and its bias, and

    squared distance  ~  |features - centre|^2 + bias - projections . b      euclidean and cosine
    -(query . item)   ~  -(features . centre)  + bias - projections . b      dot

These are raw estimates, which a `DistanceCalibration` corrects. Product codes are the other kind of weighted
code: they have no weights, and a query's projections are its centred features.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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
    codes_outliers: bool = False  # whether far-out items get the codes of kernel/outliers.py


@dataclass(frozen=True)
class ProductQuantiser:
    """A centroid for each byte of a code; kernel/product.py explains the arrays."""

    bits: int
    centroids: Floats  # (rows, 256)
    penalties: Floats  # (parts, 256)
    first_rows: NDArray[np.int32]  # (parts + 1,)
    refiners: NDArray[np.int32]  # (parts,)
    features: NDArray[np.int32]  # (rows,)
    # An outlier's squared error is above the first, or above that share of its squared length and the last.
    max_error: float = 3e38
    max_error_share: float = 0.0
    harmless_error: float = 3e38
    familiar_error: float = 0.0  # the median error of the training rows is less, and that of others more
    codes_outliers: bool = True


class DistanceCalibration(NamedTuple):
    """The header's fields that kernel/distances.py reads. Zeros leave raw estimates as they are."""

    gain: float = 0.0
    far_gain: float = 0.0
    usual_error: float = 0.0
    own: float = 0.0
    own_per_term: float = 0.0
    own_per_response: float = 0.0
    least_term: float = 0.0
    most_term: float = 0.0
    least_share: float = 0.0
    most_share: float = 0.0
    usual_term: float = 0.0
    copy_margin: float = 0.0
    copy_gap: float = 0.0


@dataclass(frozen=True)
class Encoder:
    metric: Metric
    centre: Floats  # (features,)
    weights: Floats  # (features, signs)
    offset: Floats  # (signs,)
    steps: tuple[Step, ...] = ()  # ends in Normalize under the cosine metric
    quantiser: Quantiser | ProductQuantiser | None = None
    calibration: DistanceCalibration = field(default_factory=DistanceCalibration)
    # Where product codes won only by fitting their own few rows: signs, which follow the same steps.
    for_other_items: "Encoder | None" = None

    @property
    def product(self) -> ProductQuantiser | None:
        return self.quantiser if isinstance(self.quantiser, ProductQuantiser) else None

    @property
    def scoring(self) -> Scoring:
        return "weighted" if self.quantiser else "hamming"

    @property
    def coding(self) -> str:
        return "product" if self.product else "signs"

    @property
    def outputs(self) -> int:
        """The number of projections."""
        return len(self.centre if self.product else self.offset)

    @property
    def bits(self) -> int:
        if isinstance(self.quantiser, ProductQuantiser):
            return self.quantiser.bits
        return self.outputs + (self.quantiser.bias_bits if self.quantiser else 0)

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
        """(rows, dimensions) -> (rows, outputs). The trainer's reference, to check exports against."""
        centred = self.features(vectors) - self.centre
        return centred if self.product else centred @ self.weights + self.offset
