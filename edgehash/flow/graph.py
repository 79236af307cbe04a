"""The adjacency layout that the kernels share.

Every edge becomes two arcs, one each way. The arcs that leave node v are `first[v]` to `first[v + 1] - 1`,
and arc a ends at `head[a]`.
"""

import numpy as np
from numpy.typing import NDArray

from edgehash.jit import kernel

Indices = NDArray[np.int32]
Integers = NDArray[np.int64]


@kernel
def adjacency(nodes: int, pairs: Indices) -> tuple[Indices, Indices, Indices]:
    """(first, head, arcs) of an (edges, 2) list. `arcs[e, end]` is the arc that leaves `pairs[e, end]`."""
    first = np.zeros(nodes + 1, np.int32)
    for edge in range(len(pairs)):
        first[pairs[edge, 0] + 1] += 1
        first[pairs[edge, 1] + 1] += 1
    for node in range(nodes):
        first[node + 1] += first[node]

    vacant = first.copy()
    head = np.empty(2 * len(pairs), np.int32)
    arcs = np.empty((len(pairs), 2), np.int32)
    for edge in range(len(pairs)):
        for end in range(2):
            arc = vacant[pairs[edge, end]]
            vacant[pairs[edge, end]] += 1
            head[arc] = pairs[edge, 1 - end]
            arcs[edge, end] = arc
    return first, head, arcs


@kernel
def signed_graph(nodes: int, pairs: Indices, weights: Integers) -> tuple[Indices, Indices, Integers]:
    """(first, head, weight), where both arcs of an edge carry its weight: a symmetric CSR matrix."""
    first, head, arcs = adjacency(nodes, pairs)
    weight = np.empty(len(head), weights.dtype)
    for edge in range(len(pairs)):
        weight[arcs[edge, 0]] = weight[arcs[edge, 1]] = weights[edge]
    return first, head, weight


@kernel
def network(nodes: int, pairs: Indices, forward: Integers, backward: Integers) -> tuple[np.ndarray, ...]:
    """(first, head, reverse, residual) of a flow network that carries no flow yet."""
    first, head, arcs = adjacency(nodes, pairs)
    reverse = np.empty(len(head), np.int32)
    residual = np.empty(len(head), np.int64)
    for edge in range(len(pairs)):
        there, back = arcs[edge, 0], arcs[edge, 1]
        reverse[there], reverse[back] = back, there
        residual[there], residual[back] = forward[edge], backward[edge]
    return first, head, reverse, residual
