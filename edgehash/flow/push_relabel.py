"""Goldberg and Tarjan's push-relabel method: highest label first, with gap and global relabelling.

The terminals are implicit. A node with positive `excess` has that much from the source, and one with negative
excess can pass that much to the sink. A node's height is a lower bound on its distance to such a node; the
height `nodes` means that it can reach none. Only the first phase runs, because a cut needs no more.
"""

import numpy as np
from numpy.typing import NDArray

from edgehash.flow.graph import Indices, Integers
from edgehash.jit import kernel

NONE = -1
RELABEL_COST = 12  # in arcs scanned; a global relabelling is due when relabels have cost as much as one


@kernel
def push_relabel(
    first: Indices, head: Indices, reverse: Indices, residual: Integers, excess: Integers
) -> NDArray[np.bool_]:
    """Push a maximum preflow in place. Return the smallest sink side of any minimum cut."""
    height = np.empty(len(excess), np.int32)
    relabel_globally(first, head, reverse, residual, excess, height)
    is_done = False
    while not is_done:
        is_done = discharge(first, head, reverse, residual, excess, height)
        relabel_globally(first, head, reverse, residual, excess, height)
    return height < len(excess)


@kernel
def relabel_globally(
    first: Indices, head: Indices, reverse: Indices, residual: Integers, excess: Integers, height: Indices
) -> None:
    """Set every height to the exact distance, by a breadth-first search back from the sink."""
    nodes = len(excess)
    queue = np.empty(nodes + 1, np.int32)
    end = 0
    for node in range(nodes):
        height[node] = 0 if excess[node] < 0 else nodes
        queue[end] = node
        end += excess[node] < 0
    start = 0
    while start < end:
        node = queue[start]
        start += 1
        for arc in range(first[node], first[node + 1]):
            other = head[arc]
            if height[other] == nodes and residual[reverse[arc]] > 0:
                height[other] = height[node] + 1
                queue[end] = other
                end += 1


@kernel
def discharge(
    first: Indices, head: Indices, reverse: Indices, residual: Integers, excess: Integers, height: Indices
) -> bool:
    """Push and relabel until no excess can move (True) or a global relabelling is due (False)."""
    nodes = len(excess)
    current = first[:nodes].copy()
    # Each height has a stack of its active nodes, and a ring of all its nodes through slot `nodes + height`.
    active, below = np.full(nodes, NONE, np.int32), np.empty(nodes, np.int32)
    after = np.arange(2 * nodes + 1).astype(np.int32)
    before = after.copy()
    for node in range(nodes):
        if height[node] < nodes:
            link(after, before, nodes + height[node], node)
            if excess[node] > 0:
                below[node], active[height[node]] = active[height[node]], node

    budget = RELABEL_COST * nodes // 2 + len(head)
    level = nodes - 1
    while level >= 0:
        node = active[level]
        if node == NONE:
            level -= 1
            continue
        active[level] = below[node]

        for arc in range(current[node], first[node + 1]):
            other = head[arc]
            if residual[arc] > 0 and height[other] == level - 1:
                amount = min(excess[node], residual[arc])
                if excess[other] <= 0 < excess[other] + amount:
                    below[other], active[level - 1] = active[level - 1], other
                residual[arc] -= amount
                residual[reverse[arc]] += amount
                excess[other] += amount
                excess[node] -= amount
                if excess[node] == 0:
                    current[node] = arc
                    break
        if excess[node] == 0:
            continue

        after[before[node]], before[after[node]] = after[node], before[node]
        height[node] = nodes
        if after[nodes + level] == nodes + level:
            abandon_above(level, after, before, height)
            continue
        for arc in range(first[node], first[node + 1]):
            if residual[arc] > 0 and height[head[arc]] + 1 < height[node]:
                height[node] = height[head[arc]] + 1
                current[node] = arc
        if height[node] < nodes:
            level = height[node]
            link(after, before, nodes + level, node)
            below[node], active[level] = active[level], node
        budget -= RELABEL_COST + first[node + 1] - first[node]
        if budget < 0:
            return False
    return True


@kernel
def link(after: Indices, before: Indices, ring: int, node: int) -> None:
    after[node], before[node] = after[ring], ring
    before[after[ring]] = node
    after[ring] = node


@kernel
def abandon_above(gap: int, after: Indices, before: Indices, height: Indices) -> None:
    """No node is left at height `gap`, so none above it can reach the sink."""
    nodes = len(height)
    ring = nodes + gap + 1
    while after[ring] != ring:
        node = after[ring]
        while node != ring:
            height[node] = nodes
            node = after[node]
        after[ring] = before[ring] = ring
        ring += 1
