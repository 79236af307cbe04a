"""Exact nearest neighbours, found in one streaming pass."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from device_sim.encoder import Encoder, Floats, Metric
from device_sim.errors import InputError
from edgehash.data import Vectors, take
from edgehash.data.vectors import batch_rows
from edgehash.progress import task

Doubles = NDArray[np.float64]
Rows = NDArray[np.int64]

BLOCK_PAIRS = 1 << 21  # distances held at one time


class Features:
    """Vectors as the metric sees them, after the encoder's steps, computed as they are read."""

    def __init__(self, vectors: Vectors, encoder: Encoder) -> None:
        self._vectors, self._encoder, self.shape = vectors, encoder, (len(vectors), len(encoder.centre))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Rows) -> Floats:
        return self._encoder.features(take(self._vectors, rows))


class Distances:
    """Squared Euclidean distance, 1 - cosine or minus the dot product, from fixed queries, in float64."""

    def __init__(self, queries: Floats, metric: Metric) -> None:
        self.metric = metric
        # Far from the origin, |x|^2 - 2 x.q + |q|^2 would cancel to noise.
        self.origin = queries[0].astype(np.float64) if metric == "euclidean" else 0.0
        self.queries = self._placed(queries, np.arange(len(queries)), "query")
        self.squares = np.einsum("ij,ij->i", self.queries, self.queries)

    def to(self, vectors: Vectors, rows: Rows, queries: Rows | slice = slice(None)) -> Doubles:
        """(queries, rows)."""
        items = self._placed(take(vectors, rows), rows, "row")
        distances = self.queries[queries] @ items.T
        if self.metric != "euclidean":
            return np.subtract(1.0 if self.metric == "cosine" else 0.0, distances, out=distances)
        distances *= -2
        distances += np.einsum("ij,ij->i", items, items)
        distances += self.squares[queries, None]
        return distances

    def _placed(self, vectors: Floats, rows: Rows, noun: str) -> Doubles:
        placed = np.subtract(vectors, self.origin, dtype=np.float64)
        if self.metric == "cosine":
            lengths = np.linalg.norm(placed, axis=1, keepdims=True)
            if not lengths.all():
                raise InputError(f"{noun} {rows[lengths.argmin()]} is all zeros, so it has no cosine")
            placed /= lengths
        return placed


def exact_search(
    vectors: Vectors, queries: Floats, k: int, metric: Metric, *, among: Rows | None = None
) -> tuple[Rows, Doubles]:
    """The rows and `Distances` of each query's k nearest, nearest first. `among` limits it to those rows."""
    among = np.arange(len(vectors)) if among is None else among
    measure, k = Distances(queries, metric), min(k, len(among))
    rows, best = np.zeros((len(queries), k), np.int64), np.full((len(queries), k), np.inf)
    for block in blocks(among, vectors.shape[1], len(queries), "Exact search"):
        distances = measure.to(vectors, block)
        improved = np.flatnonzero(distances.min(axis=1) < best.max(axis=1))
        merged = np.hstack([best[improved], distances[improved]])
        kept = np.argpartition(merged, k - 1, axis=1)[:, :k]
        old_rows = np.take_along_axis(rows[improved], np.minimum(kept, k - 1), axis=1)
        rows[improved] = np.where(kept < k, old_rows, block[np.maximum(kept - k, 0)])
        best[improved] = np.take_along_axis(merged, kept, axis=1)
    order = np.lexsort((rows, best))
    return np.take_along_axis(rows, order, axis=1), np.take_along_axis(best, order, axis=1)


def blocks(rows: Rows, dimensions: int, queries: int, description: str) -> Iterator[Rows]:
    step = max(1, min(batch_rows(dimensions), BLOCK_PAIRS // queries))
    with task(description, len(rows)) as advance:
        for start in range(0, len(rows), step):
            yield rows[start : start + step]
            advance(step)
