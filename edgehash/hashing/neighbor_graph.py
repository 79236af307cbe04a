"""The signed graph of one training step: anchors attract a true neighbour and repel its rivals.

An anchor's loss is that of a softmax over Hamming distances, which should single out its true neighbour:

    loss = log(1 + crowding * sum over rivals of exp((d(anchor, neighbour) - d(anchor, rival)) / temperature))

The weight of an edge is the loss's slope in that edge's distance. Distances are sums over bits, so to first
order the loss falls apart into one binary energy for each bit, all on the same graph.
"""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgehash.flow.graph import Indices, signed_graph
from edgehash.hashing.hamming import Codes, measure
from edgehash.hashing.workers import spans
from edgehash.jit import kernel

RIVALS = 16
TEMPERATURE = 0.25  # times the square root of the bits, as the spread of Hamming distances is
CROWDING = 0.4  # times the rows that each sampled node stands for
FAR = 2**14  # beyond any Hamming distance


class Graph(NamedTuple):
    first: Indices
    head: Indices
    weight: Indices


class Batch(NamedTuple):
    """Node i < len(neighbors) is an anchor, and node len(neighbors) + i is one of its true neighbours."""

    points: Indices  # the point at each node; those from `items` on are sample queries, which are not rivals
    neighbors: Indices  # all of each anchor's true neighbours, which are not its rivals either
    items: int


def neighbor_graph(batch: Batch, codes: Codes, bits: int, strength: float, pool: Executor) -> Graph:
    """The integer weights are scaled so that a node's edges weigh `strength` in all, on average."""
    anchors, nodes = len(batch.neighbors), len(batch.points)
    pairs, slopes = np.empty((anchors, 1 + RIVALS, 2), np.int32), np.empty((anchors, 1 + RIVALS), np.float32)
    likelihood = np.exp(-np.arange(bits + 1) / (TEMPERATURE * np.sqrt(bits)))
    crowding = CROWDING * batch.items / nodes

    def join(span: slice) -> None:
        _join(span.start, *batch, codes, likelihood, crowding, pairs[span], slopes[span])

    list(pool.map(join, spans(anchors, 256)))
    mean_degree = 2 * np.abs(slopes).sum() / nodes
    weights = np.rint(slopes.ravel() * (strength / max(mean_degree, 1e-9))).astype(np.int32)
    edges = np.flatnonzero(weights)
    return Graph(*signed_graph(nodes, pairs.reshape(-1, 2).take(edges, axis=0), weights[edges]))


@kernel
def _join(
    first_anchor: int,
    points: Indices,
    neighbors: Indices,
    items: int,
    codes: Codes,
    likelihood: NDArray[np.float64],
    crowding: float,
    pairs: Indices,
    slopes: NDArray[np.float32],
) -> None:
    """Fill in each anchor's edge to its neighbour, then those to its rivals.

    The nodes are in random order, so the nearest of each of RIVALS stretches are nearly the nearest of all.
    """
    nodes = len(points)
    distances, odds = np.empty(nodes, np.int16), np.empty(1 + RIVALS)
    queries = np.flatnonzero(points >= items)
    for place in range(len(pairs)):
        anchor = first_anchor + place
        neighbor = len(neighbors) + anchor
        measure(codes[:, anchor], codes, distances)
        pairs[place, :, 0], pairs[place, 0, 1] = anchor, neighbor
        odds[0] = likelihood[distances[neighbor]]
        distances[anchor] = distances[neighbor] = FAR
        distances[queries] = FAR

        for stretch in range(RIVALS):
            start = stretch * nodes // RIVALS
            distance, rival = _least(distances[start : (stretch + 1) * nodes // RIVALS])
            rival += start
            is_rival = distance < FAR and points[rival] != points[anchor]
            for point in neighbors[anchor]:
                is_rival &= point != points[rival]
            pairs[place, 1 + stretch, 1] = rival
            odds[1 + stretch] = crowding * likelihood[distance] if is_rival else 0.0

        total = odds.sum()
        for edge in range(1 + RIVALS):
            slopes[place, edge] = (edge == 0) - odds[edge] / total


@kernel
def _least(distances: NDArray[np.int16]) -> tuple[int, int]:
    """(the least distance, its place). Sharing one integer lets the loop vectorise."""
    least = np.int32(FAR << 16)
    for place in range(len(distances)):
        least = min(least, np.int32(distances[place] << 16 | place))
    return int(least >> 16), int(least & 0xFFFF)
