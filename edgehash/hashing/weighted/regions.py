"""Regions of the data, each with the metric under which its items are encoded.

An error matters only along the directions in which nearby queries differ. Those change from place to place,
so an item that knows its region can push its error into directions that no query there looks along.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from device_sim.encoder import Floats
from edgehash.flow.graph import Indices

CLUSTERING_ROWS, CLUSTERING_ROUNDS = 20_000, 8
FLOOR = 0.3  # no direction counts as quieter than this share of the average
POWER = 0.8
WHITENING = 0.6  # how much of what all metrics share is taken out again


@dataclass(frozen=True)
class Regions:
    centres: Floats  # (regions, rank)
    metrics: Floats  # (regions, rank, rank)

    def members(self, rows: Floats) -> list[NDArray[np.intp]]:
        cells = _cells(rows, self.centres)
        return [np.flatnonzero(cells == region) for region in range(len(self.centres))]


def plain_region(rank: int) -> Regions:
    """One region with the Euclidean metric."""
    return Regions(np.zeros((1, rank), np.float32), np.eye(rank, dtype=np.float32)[None])


def query_region(queries: Floats) -> Regions:
    """One region whose metric follows the spread of sample queries."""
    return Regions(np.zeros_like(queries[:1]), _metric(queries - queries.mean(axis=0))[None])


def local_regions(rows: Floats, neighbors: Indices, count: int) -> Regions:
    """k-means cells, whose metrics follow the differences between the `neighbors` of their first rows."""
    centres = _cluster(rows[:CLUSTERING_ROWS], count)
    cells = _cells(rows[: len(neighbors)], centres)
    halves = (np.split(neighbors[cells == cell], 2, axis=1) for cell in range(count))
    metrics = np.array([_metric(rows[near.ravel()] - rows[far.ravel()]) for near, far in halves])
    values, axes = np.linalg.eigh(metrics.mean(axis=0))
    whitening = axes * values ** (-WHITENING / 2) @ axes.T
    return Regions(centres, whitening @ metrics @ whitening)


def _metric(differences: Floats) -> Floats:
    values, axes = np.linalg.eigh(differences.T @ differences)
    values = (values / (values.mean() + 1e-30) + FLOOR) ** POWER
    return axes * (values / values.mean()) @ axes.T


def _cells(rows: Floats, centres: Floats) -> NDArray[np.intp]:
    return (rows @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)


def _cluster(rows: Floats, count: int) -> Floats:
    """Lloyd's algorithm from the first rows, which are in random order. An empty cell moves to the origin."""
    centres = rows[:count]
    for _ in range(CLUSTERING_ROUNDS):
        places = _cells(rows, centres), np.arange(len(rows))
        membership = csr_array((np.ones(len(rows), np.float32), places), (count, len(rows)))
        centres = membership @ rows / np.maximum(membership.sum(axis=1), 1)[:, None]
    return centres
