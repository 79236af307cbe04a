"""`train`, and turning any fitted hasher into a `Model`."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from device_sim.errors import InputError
from device_sim.values import pack_bits
from edgehash.data import Vectors, read_matrix, read_table, read_vectors
from edgehash.training.calibration import calibrate
from edgehash.training.model import Model, check_model_destination
from edgehash_export.index_file import Calibration

SUMMARY = ("recall", "sample_queries", "reproduced", "alpha", "balance_met")


def train(
    vectors: Any = None,
    output: str | PathLike[str] | None = None,
    *,
    embedder: str | None = None,
    column: Any = None,
    queries: Any = None,
    labels: Any = None,
    distances: Any = None,
    affinities: Any = None,
    seed: int | None = 0,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Learn a model from arrays or files and, given `output`, save it there.

    `embedder` names the embedding model that made the vectors. `options` are `FlowHasher`'s, such as
    `bits`, `metric`, `scoring` and `objective`; the other inputs are those of its `fit`.
    """
    from edgehash.hashing.hasher import FlowHasher

    if output is not None:
        check_model_destination(Path(output))
    features: tuple[str, ...] = ()
    if vectors is not None:
        table = read_table(vectors, column=column, labels=labels)
        vectors, labels, features = table.vectors, table.labels, table.features
    matrices = {
        name: read_matrix(source, items=None if vectors is None else len(vectors))
        for name, source in {"distances": distances, "affinities": affinities}.items()
        if source is not None
    }
    hasher = FlowHasher(random_state=seed, n_jobs=threads, **options)
    queries = None if queries is None else read_vectors(queries, features=features)
    hasher.fit(vectors, queries=queries, labels=labels, **matrices)
    model = replace(model_of(hasher, vectors), embedder=embedder, features=features)
    if output is not None:
        model.save(output)
    return model


def as_model(model: Any) -> Model:
    """From a model's file, a `Model`, or what `model_of` takes."""
    if isinstance(model, str | PathLike):
        return Model.load(model)
    return model if isinstance(model, Model) else model_of(model, None)


def model_of(estimator: Any, vectors: Vectors | None) -> Model:
    """From a fitted hasher, or a Pipeline that ends in one. `vectors` show what its items are like."""
    from edgehash.training.pipelines import flattened, fold

    steps: list[tuple[str, Any]] = list(flattened(estimator)) or [("", estimator)]
    *transformers, (_, hasher) = steps
    if not hasattr(hasher, "encoder_"):
        raise InputError(
            f"a model is a file, a Model, a fitted hasher or a Pipeline that ends in one, not {hasher!r}"
        )
    described: dict[str, Any] = {
        "features": tuple(getattr(steps[0][1], "feature_names_in_", ())),
        "summary": {name: getattr(hasher, f"{name}_") for name in SUMMARY if hasattr(hasher, f"{name}_")},
        "history": getattr(hasher, "history_", []),
    }
    if hasher.encoder_ is None:
        return Model(hasher.codes_.shape[1], codes=pack_bits(hasher.codes_), **described)
    encoder = fold(hasher.encoder_, transformers)
    calibration = Calibration() if vectors is None else calibrate(encoder, vectors)
    return Model(encoder.bits, encoder, calibration=calibration, **described)
