"""Lowering one bit's energy (16) by QPBO on blocks of rows, with the other rows held fixed.

On all rows at once QPBO labels nothing: flipping every row changes no energy, and half the edges repel. The
fixed rows give a block the unary terms that break this symmetry. The block's variables say which rows flip,
and an unlabelled row stays as it is, so by persistency no step raises the energy.

The balance term is one more complete graph, whose edges all have the weight `-repulsion`. Its pull on a row
follows from the sum of the signs, so only its edges inside a block are ever formed.
"""

import numpy as np
from numpy.typing import NDArray

from edgehash.flow.roof_duality import UNLABELLED, label
from edgehash.hashing.pairwise.weights import (
    Int32s,
    Int64s,
    Norm,
    Pairs,
    Words,
    block_weights,
    flip,
    row_weights,
)
from edgehash.jit import kernel

BLOCK = 16
ROWS_PER_PROBE = 256
PRECISION = 64  # the balance term is no whole number, so QPBO's capacities get six more bits


@kernel
def descend(
    pairs: Pairs, words: Words, norm: Norm, repulsion: float, signs: Int32s, pull: Int64s
) -> tuple[int, int]:
    """Move `signs`, and their `pull`, to a local minimum. Returns how many variables QPBO (got, labelled).

    Every row that gains by flipping alone seeds a block. So do a few of those that lose least by it, since
    they may gain together.
    """
    rows = len(signs)
    space, place = np.empty(rows, np.int32), np.full(rows, -1, np.int32)
    surplus = signs.sum()
    solved = labelled = 0
    for is_probing in (False, True, False):
        threshold, is_settled = -1.0, False
        if is_probing:
            costs = signs * pull - repulsion * (signs * surplus - 1)
            threshold = np.partition(costs, rows // ROWS_PER_PROBE)[rows // ROWS_PER_PROBE]
        while not is_settled:
            is_settled = True
            for seed in range(rows):
                cost = flip_cost(seed, signs, pull, repulsion, surplus)
                if cost > threshold:
                    continue
                block = block_around(pairs, words, norm, seed, signs, pull, repulsion, surplus, space)
                weights = block_weights(pairs, words, norm, block, place)
                while True:
                    labels = solve_block(block, weights, signs, pull, repulsion, surplus)
                    solved += len(block)
                    labelled += (labels != UNLABELLED).sum()
                    if cost > -1 or len(block) == 1 or (labels == 1).any():
                        break
                    block = block[: len(block) // 2]  # a smaller block has stronger unary terms
                for row in block[labels == 1]:
                    flip(pairs, words, norm, row, signs, pull, space)
                    surplus += 2 * signs[row]
                    is_settled = is_probing
    return solved, labelled


@kernel
def flip_cost(row: int, signs: Int32s, pull: Int64s, repulsion: float, surplus: int) -> float:
    """How much the cut rises if this row alone flips. `surplus` is the sum of the signs."""
    return signs[row] * pull[row] - repulsion * (signs[row] * surplus - 1)


@kernel
def block_around(
    pairs: Pairs,
    words: Words,
    norm: Norm,
    seed: int,
    signs: Int32s,
    pull: Int64s,
    repulsion: float,
    surplus: int,
    space: Int32s,
) -> Int64s:
    """The seed, then its partners that would most readily follow its flip, readiest first."""
    weights = row_weights(pairs, words, norm, seed, space)
    partners, following = pairs.partners[pairs.starts[seed] :], np.empty(len(weights))
    twice = 2.0 * signs[seed]
    if len(pairs.partners):
        for k in range(len(weights)):
            row = partners[k]
            following[k] = signs[row] * (pull[row] - twice * weights[k] - repulsion * (surplus - twice))
    else:  # the same, in a loop that vectorises
        for k in range(len(weights)):
            following[k] = signs[k] * (pull[k] - twice * weights[k] - repulsion * (surplus - twice))
        following[seed] = np.inf

    block, costs = np.full(BLOCK, seed), np.full(BLOCK, np.inf)
    costs[0], worst = -np.inf, np.inf
    for k, cost in enumerate(following):
        if cost < worst:
            slot = BLOCK - 1
            while cost < costs[slot - 1]:
                block[slot], costs[slot] = block[slot - 1], costs[slot - 1]
                slot -= 1
            block[slot], costs[slot] = partners[k] if len(pairs.partners) else k, cost
            worst = costs[-1]
    return block[costs < np.inf]


@kernel
def solve_block(
    block: Int64s, weights: Int32s, signs: Int32s, pull: Int64s, repulsion: float, surplus: int
) -> NDArray[np.int8]:
    """Equations (17) and (18) on a block: 1 for the rows to flip, 0 or UNLABELLED for those that stay."""
    size = len(block)
    first = np.arange(size + 1).astype(np.int32) * np.int32(size - 1)
    head, capacity = np.empty(first[-1], np.int32), np.empty(first[-1], np.int64)
    unary = np.empty(size, np.int64)
    for a, row in enumerate(block):
        # The extra cost of a flip outweighs the rounding, so ties stay put and every move is a true gain.
        unary[a] = np.rint(PRECISION * flip_cost(row, signs, pull, repulsion, surplus)) + size
        for arc in range(first[a], first[a + 1]):
            b = arc - first[a] + (arc - first[a] >= a)
            head[arc] = b
            capacity[arc] = np.rint(PRECISION * (weights[a, b] - repulsion)) * signs[row] * signs[block[b]]
            unary[a] -= capacity[arc]
    return label(first, head, capacity, unary)
