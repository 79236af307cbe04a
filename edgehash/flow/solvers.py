"""The checked entry points: `min_cut` and `qpbo`."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from device_sim.errors import InputError
from edgehash.flow.graph import Indices, Integers, network, signed_graph
from edgehash.flow.push_relabel import push_relabel
from edgehash.flow.roof_duality import Labels, label

MAX_SIZE = 2**28  # nodes or edges: the doubled network's arcs are numbered in int32
TOTAL_BITS = 58  # all costs together stay below 2**58, so no sum in a kernel overflows int64


class Cut(NamedTuple):
    value: int
    is_sink_side: NDArray[np.bool_]


def min_cut(nodes: int, arcs: ArrayLike, capacities: ArrayLike, source: int, sink: int) -> Cut:
    """The minimum cut of the directed (tail, head) `arcs` that has the smallest sink side.

    >>> min_cut(3, [(0, 1), (1, 2)], [5, 2], source=0, sink=2)
    Cut(value=2, is_sink_side=array([False, False,  True]))
    """
    arcs = _checked_pairs(arcs, nodes, "arcs")
    capacities = _checked_costs(capacities, "capacities", (len(arcs),))
    if source == sink or not (0 <= source < nodes and 0 <= sink < nodes):
        raise InputError(f"source and sink must be two of the {nodes} nodes, not {source} and {sink}")
    if len(wrong := np.flatnonzero((capacities < 0) | (capacities != np.round(capacities)))):
        raise InputError(f"capacity {wrong[0]} is {capacities[wrong[0]]}, not a whole number of 0 or more")
    [capacities] = _whole_numbers(capacities)
    capacities[arcs[:, 0] == arcs[:, 1]] = 0

    # More than the source's arcs can carry, so that neither terminal is ever the bottleneck.
    supply = capacities[arcs[:, 0] == source].sum() + 1
    excess = np.zeros(nodes, np.int64)
    excess[source], excess[sink] = supply, -supply
    is_sink_side = push_relabel(*network(nodes, arcs, capacities, np.zeros_like(capacities)), excess)
    return Cut(int(excess[sink] + supply), is_sink_side)


def qpbo(unary: ArrayLike, pairs: ArrayLike, weights: ArrayLike) -> Labels:
    """Label what can be proved of a minimiser of a binary energy: 0, 1 or UNLABELLED for each variable.

    Variable i costs `unary[i]` when it is 1. Pair e = (i, j) costs `weights[e]`, of either sign, when its two
    variables differ; or `weights[e, x[i], x[j]]`, when `weights` has the shape (pairs, 2, 2).

    Writing the labels over any assignment never raises its energy, so some minimiser agrees with them all.
    Without a frustrated cycle, every variable is labelled. Integer costs are exact; floats are first rounded
    to a grid no coarser than 2**-56 of their total magnitude.

    >>> qpbo([-3, 0, 0], [(0, 1), (1, 2)], [2, -1])
    array([1, 1, 0], dtype=int8)
    """
    unary = _checked_costs(unary, "unary", (np.size(unary),))
    pairs = _checked_pairs(pairs, len(unary), "pairs")
    weights = _checked_costs(weights, "weights", (len(pairs),), (len(pairs), 2, 2))
    if len(loops := np.flatnonzero(pairs[:, 0] == pairs[:, 1])):
        raise InputError(f"pair {loops[0]} joins variable {pairs[loops[0], 0]} to itself")
    is_real = any(costs.dtype.kind == "f" and costs.size for costs in (unary, weights))
    unary, weights = (_on_a_grid if is_real else _whole_numbers)(unary, weights)
    if weights.ndim == 3:
        unary, weights = _without_tables(unary, pairs, weights)
    return label(*signed_graph(len(unary), *_merged(pairs, weights)), unary)


def _without_tables(unary: Integers, pairs: Indices, tables: Integers) -> tuple[Integers, Integers]:
    """Twice the same energy, up to a constant, with one weight for each pair."""
    neither, second, first, both = tables.reshape(-1, 4).T
    unary = 2 * unary
    np.add.at(unary, pairs[:, 0], first + both - neither - second)
    np.add.at(unary, pairs[:, 1], second + both - neither - first)
    return unary, first + second - neither - both


def _merged(pairs: Indices, weights: Integers) -> tuple[Indices, Integers]:
    """Add up repeated pairs: two of opposite sign would look like a frustrated cycle."""
    keys = np.sort(pairs, axis=1).view(np.int64).ravel()
    _, kept, group = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.zeros(len(kept), np.int64)
    np.add.at(totals, group, weights)
    return pairs[kept], totals


def _checked_pairs(pairs: ArrayLike, nodes: int, name: str) -> Indices:
    pairs = np.asarray(pairs) if np.size(pairs) else np.empty((0, 2), np.int32)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise InputError(f"{name} must be integers of shape (n, 2), not {pairs.dtype} of shape {pairs.shape}")
    if max(nodes, len(pairs)) > MAX_SIZE:
        raise InputError(f"{nodes:,} nodes and {len(pairs):,} {name}: the limit for each is {MAX_SIZE:,}")
    if len(wrong := np.flatnonzero(((pairs < 0) | (pairs >= nodes)).any(axis=1))):
        raise InputError(
            f"row {wrong[0]} of {name} is {pairs[wrong[0]].tolist()}, but there are {nodes} nodes"
        )
    return np.ascontiguousarray(pairs, np.int32)


def _checked_costs(costs: ArrayLike, name: str, *shapes: tuple[int, ...]) -> np.ndarray:
    costs = np.asarray(costs)
    if costs.shape not in shapes or costs.dtype.kind not in "iuf":
        wanted = " or ".join(map(str, shapes))
        raise InputError(
            f"{name} must be numbers of shape {wanted}, not {costs.dtype} of shape {costs.shape}"
        )
    if len(wrong := np.argwhere(~np.isfinite(costs))):
        raise InputError(f"{name} holds NaN or infinity in row {wrong[0, 0]}")
    return costs


def _whole_numbers(*costs: np.ndarray) -> list[Integers]:
    total = sum(np.abs(part, dtype=np.float64).sum() for part in costs)
    if total >= 2**TOTAL_BITS:
        raise InputError(f"the costs add up to {total:.3g}; integer costs must stay below 2**{TOTAL_BITS}")
    return [part.astype(np.int64) for part in costs]


def _on_a_grid(*costs: np.ndarray) -> list[Integers]:
    """Scale by a power of two, which loses nothing, and round."""
    largest = max(float(np.abs(part, dtype=np.float64).max(initial=0)) for part in costs)
    scaled = [np.ldexp(part.astype(np.float64), -math.frexp(largest)[1]) for part in costs]  # a finite total
    shift = TOTAL_BITS - math.frexp(sum(np.abs(part).sum() for part in scaled))[1]
    return [np.rint(np.ldexp(part, shift)).astype(np.int64) for part in scaled]
