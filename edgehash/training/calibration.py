"""What a bundle must know of its training items, to notice drift and turn Hamming counts into distances."""

import numpy as np

from device_sim.encoder import Encoder, Floats
from edgehash.data import Vectors, take
from edgehash.data.vectors import some_rows
from edgehash_export.index_file import Calibration

SAMPLE_ROWS = 4000
CURVE_QUERIES = 200


def calibrate(encoder: Encoder, vectors: Vectors) -> Calibration:
    encoder = encoder.for_other_items or encoder  # product codes make no use of the share
    sample = take(vectors, some_rows(len(vectors), SAMPLE_ROWS))
    with np.errstate(invalid="ignore"):  # a zero vector is refused, with its row, when it is encoded
        features, projections = encoder.features(sample), encoder.project(sample)
    lengths = np.linalg.norm(features - encoder.centre, axis=1)
    usable = lengths > 0
    if usable.sum() < 2:
        return Calibration()
    features, projections, lengths = features[usable], projections[usable], lengths[usable]
    shares = np.linalg.norm(projections, axis=1) / lengths
    # A spread can be next to nothing, as for unit vectors about the origin, and any change would look huge.
    (length, length_spread), (share, share_spread) = (
        (float(values.mean()), float(max(values.std(), 0.02 * values.mean()))) for values in (lengths, shares)
    )
    curve = None if encoder.quantiser else _distance_curve(encoder, features, projections)
    return Calibration((length, length_spread, share, share_spread), curve)


def _distance_curve(encoder: Encoder, features: Floats, margins: Floats) -> Floats:
    """The mean true distance of the pairs at each Hamming distance, made to rise."""
    from sklearn.isotonic import isotonic_regression

    signs = np.where(margins > 0, np.float32(1), np.float32(-1))
    differing = ((encoder.bits - signs[:CURVE_QUERIES] @ signs.T) / 2).astype(int).ravel()
    if encoder.metric == "dot":
        distances = -features[:CURVE_QUERIES] @ features.T
    else:
        centred = features - encoder.centre
        squares = np.einsum("ij,ij->i", centred, centred)
        squared = np.maximum(
            squares[:CURVE_QUERIES, None] + squares - 2 * centred[:CURVE_QUERIES] @ centred.T, 0
        )
        distances = squared / 2 if encoder.metric == "cosine" else np.sqrt(squared)
    pairs = np.bincount(differing)
    seen = np.flatnonzero(pairs)
    means = np.bincount(differing, distances.ravel())[seen] / pairs[seen]
    return np.interp(
        np.arange(encoder.bits + 1), seen, isotonic_regression(means, sample_weight=pairs[seen])
    ).astype(np.float32)
