"""The true neighbours that recall is measured against, ties included."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from device_sim.encoder import Floats, Metric
from edgehash.data.vectors import Vectors, batch_rows
from edgehash.exact import Distances, Doubles, Rows, blocks, exact_search

TIE = 1e-12  # distances this close, relative to the terms that they were summed from, are equal


@dataclass(frozen=True)
class Truth:
    """Each query's true neighbours: its k nearest, and every other item that is as near as the k-th."""

    vectors: Vectors
    measure: Distances
    nearest: Rows  # (queries, k)
    distances: Doubles  # (queries, k)
    limits: Doubles  # the distance up to which an item is a true neighbour
    counts: Rows  # true neighbours: k, or more when there is a tie

    def holds(self, query: int, rows: Rows) -> NDArray[np.bool_]:
        """Which of `rows` are true neighbours of the query."""
        if self.counts[query] == self.nearest.shape[1]:
            return np.isin(rows, self.nearest[query])
        parts = np.array_split(rows, 1 + len(rows) // batch_rows(self.vectors.shape[1]))
        distances = [self.measure.to(self.vectors, part, slice(query, query + 1))[0] for part in parts]
        return np.concatenate(distances) <= self.limits[query]


def find_truth(
    vectors: Vectors, queries: Floats, k: int, metric: Metric, *, among: Rows, own_rows: Rows | None = None
) -> Truth:
    """Queries drawn from the vectors give `own_rows`, so that none is its own neighbour."""
    is_drawn = own_rows is not None
    rows, distances = exact_search(vectors, queries, k + 1 + is_drawn, metric, among=among)
    if own_rows is not None:
        others = np.argsort(rows == own_rows[:, None], axis=1, kind="stable")[:, :-1]
        rows = np.take_along_axis(rows, others, axis=1)
        distances = np.take_along_axis(distances, others, axis=1)
    measure = Distances(queries, metric)
    limits = distances[:, k - 1] + TIE * (np.abs(distances[:, k - 1]) + measure.squares)
    counts = np.full(len(queries), k)
    if len(tied := np.flatnonzero((distances[:, k:] <= limits[:, None]).any(axis=1))):
        counts[tied] = 0
        for block in blocks(among, vectors.shape[1], len(tied), "Counting ties"):
            is_near = measure.to(vectors, block, tied) <= limits[tied, None]
            if own_rows is not None:
                is_near &= block != own_rows[tied, None]
            counts[tied] += is_near.sum(axis=1)
    return Truth(vectors, measure, rows[:, :k], distances[:, :k], limits, counts)
