"""The space that a metric applies to, and the encoder of a linear map from it."""

import numpy as np

from device_sim.encoder import Encoder, Floats, Metric, Normalize
from edgehash.data.vectors import Vectors, take


def unit_rows(rows: Floats) -> Floats:
    """A row of zeros stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return (rows / np.where(lengths > 0, lengths, 1)[:, None]).astype(np.float32)


def features_of(vectors: Floats, metric: Metric) -> Floats:
    return unit_rows(vectors) if metric == "cosine" else vectors


def take_features(vectors: Vectors, rows: np.ndarray, metric: Metric) -> Floats:
    return features_of(take(vectors, rows), metric)


def linear_encoder(metric: Metric, centre: Floats, weights: Floats, offset: Floats) -> Encoder:
    return Encoder(metric, centre, weights, offset, (Normalize(),) if metric == "cosine" else ())
