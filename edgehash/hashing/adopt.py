"""An encoder for codes that already exist, fitted to the vectors of a sample of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.linear_model import RidgeCV

from device_sim.encoder import Encoder, Floats, Metric
from device_sim.errors import InputError
from edgehash.data.vectors import Vectors, take
from edgehash.hashing.continuous import Codes, ContinuousHasher, check_codes
from edgehash.hashing.features import features_of, linear_encoder
from edgehash.hashing.inputs import check_rows, seeded
from edgehash.progress import task

MIN_ROWS, MAX_ROWS, MAX_VALUES = 100, 20_000, 2**25
MAX_QUERIES = 1000
DEPTHS = (10, 6, 4, 3, 2, 1)

Method = Literal["crh", "ridge"]


@dataclass(frozen=True)
class Adoption:
    encoder: Encoder
    method: Method
    recall: float  # recall@10 to expect from the whole index
    recalls: dict[str, float]  # each method's recall@10 within the sample, for rows that it was not fitted to


def fit_adopted_encoder(
    vectors: Vectors, codes: Any, *, items: int | None = None, metric: Metric = "euclidean", seed: int = 0
) -> Adoption:
    """Fit CRH and ridge regression to a random sample's vectors and 0/1 codes, and keep the better one.

    `items` is the size of the whole index, by default that of the sample.
    """
    codes = check_codes(codes, len(vectors))
    if len(vectors) < MIN_ROWS:
        raise InputError(f"adopting codes needs the vectors of at least {MIN_ROWS} items, not {len(vectors)}")
    if (codes == codes[0]).all():
        raise InputError("the sample's codes are all the same")
    check_rows(vectors, metric)
    limit = np.clip(MAX_VALUES // vectors.shape[1], MIN_ROWS, MAX_ROWS)
    rows = seeded(seed).permutation(len(vectors))[:limit]
    sample, codes = take(vectors, rows), codes[rows]
    held_out = min(len(rows) // 5, MAX_QUERIES)

    fits: dict[Method, Callable[[Floats, Codes], Encoder]] = {
        "crh": lambda x, y: ContinuousHasher(metric=metric, random_state=seed).fit(x, y).encoder_,
        "ridge": lambda x, y: ridge_encoder(x, y, metric),
    }
    with task("Fitting an encoder to the codes"):
        encoders = {method: fit(sample[held_out:], codes[held_out:]) for method, fit in fits.items()}
        curves = {
            method: recall_curve(encoder, sample[:held_out], sample[held_out:], codes[held_out:])
            for method, encoder in encoders.items()
        }
        best = max(curves, key=lambda method: curves[method][0])
        return Adoption(
            fits[best](sample, codes),
            best,
            expected_recall(curves[best], max(items or 0, len(vectors)) / (len(rows) - held_out)),
            {method: curve[0] for method, curve in curves.items()},
        )


def ridge_encoder(vectors: Floats, codes: Codes, metric: Metric) -> Encoder:
    """Regress each bit's sign on the features, with the penalty that leave-one-out prefers."""
    features = features_of(vectors, metric)
    centre = features.mean(axis=0, dtype=np.float64)
    centred = features - centre
    scale = np.sqrt(np.mean(centred**2)) or 1.0
    ridge = RidgeCV(len(vectors) * np.logspace(-4, 1, 6)).fit(centred / scale, 2.0 * codes - 1)
    arrays = centre, ridge.coef_.T / scale, ridge.intercept_
    return linear_encoder(metric, *(np.ascontiguousarray(array, np.float32) for array in arrays))


def recall_curve(encoder: Encoder, queries: Floats, vectors: Floats, codes: Codes) -> list[float]:
    """Recall@k for each k of DEPTHS, of newly encoded queries among the existing codes."""
    items, asked = encoder.features(vectors).astype(np.float64), encoder.features(queries).astype(np.float64)
    exact = (encoder.metric != "dot") * np.einsum("ij,ij->i", items, items) / 2 - asked @ items.T
    signs = np.where(encoder.project(queries) > 0, np.float32(1), np.float32(-1))
    hamming = np.arange(len(codes)) / len(codes) - signs @ codes.T.astype(np.float32)  # ties go by row
    ranks = np.arange(DEPTHS[0])
    found = np.take_along_axis(exact, np.argpartition(hamming, ranks)[:, ranks], axis=1)
    best = np.partition(exact, ranks)[:, ranks]
    return [float(np.mean(found[:, :k] <= best[:, k - 1, None])) for k in DEPTHS]


def expected_recall(curve: list[float], growth: float) -> float:
    """Recall@10 in an index `growth` times as large as the sample, whose true neighbours are unknown.

    Its nearest 10 reach as far as the sample's nearest 10 / growth, so follow the curve there as a power law.
    """
    slope = np.polyfit(np.log(DEPTHS), np.log(np.maximum(curve, 1e-3)), 1)[0]
    return float(curve[0] / growth ** max(slope, 0))
