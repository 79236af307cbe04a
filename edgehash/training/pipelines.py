"""Folding a scikit-learn Pipeline's affine and normalising steps into its hasher's encoder."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import decomposition, feature_selection, preprocessing, random_projection
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import Pipeline

from device_sim.encoder import Affine, Encoder, Normalize, Step
from device_sim.errors import InputError

SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
PROJECTIONS = (
    decomposition.PCA,
    decomposition.IncrementalPCA,
    decomposition.TruncatedSVD,
    decomposition.FastICA,
    decomposition.FactorAnalysis,
    random_projection.BaseRandomProjection,
    feature_selection.SelectorMixin,
    LinearDiscriminantAnalysis,
)
# A unit step would vanish in the rounding of a large offset. A power of two divides out exactly.
PROBE = 2.0**20


def flattened(estimator: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(estimator, Pipeline):
        for inner_name, step in estimator.steps:
            yield from flattened(step, inner_name)
    elif estimator not in (None, "passthrough"):
        yield name, estimator


def fold(encoder: Encoder, transformers: list[tuple[str, Any]]) -> Encoder:
    steps = (*(_step(name, transformer) for name, transformer in transformers), *encoder.steps)
    other = encoder.for_other_items and replace(encoder.for_other_items, steps=steps)
    return replace(encoder, steps=steps, for_other_items=other)


def _step(name: str, transformer: Any) -> Step:
    if type(transformer) is preprocessing.Normalizer and transformer.norm == "l2":
        return Normalize()
    is_known = type(transformer).__module__.startswith("sklearn.") and isinstance(
        transformer, SCALERS + PROJECTIONS
    )
    if not is_known or getattr(transformer, "clip", False):
        raise InputError(
            f"the pipeline step {name!r}, {clone(transformer)!r}, is neither affine nor a Euclidean "
            "normalisation, so a bundle cannot hold it; apply it to the vectors first"
        )
    width = transformer.n_features_in_
    offset = _transform(transformer, np.zeros((1, width)))[0]
    if isinstance(transformer, SCALERS):
        moved = _transform(transformer, np.full((1, width), PROBE))[0]
    else:
        blocks = (PROBE * np.eye(min(1024, width - row), width, row) for row in range(0, width, 1024))
        moved = np.vstack([_transform(transformer, block) for block in blocks])
    return Affine(((moved - offset) / PROBE).astype(np.float32), offset.astype(np.float32))


def _transform(transformer: Any, rows: Any) -> np.ndarray:
    if hasattr(transformer, "feature_names_in_"):
        import pandas as pd

        rows = pd.DataFrame(rows, columns=transformer.feature_names_in_)
    return np.asarray(transformer.transform(rows), np.float64)
