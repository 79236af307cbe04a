"""The graph of one bit, never stored: its cut weights come from the target and the other bits' popcounts.

All is in fixed point, so sums are exact, they vectorise, and QPBO gets the integer capacities that it needs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_sim.values import pack_bits
from edgehash.hashing.pairwise.energies import cut_weights
from edgehash.hashing.workers import spans
from edgehash.jit import kernel, popcount

Codes = NDArray[np.uint8]  # (rows, bits) of 0 and 1
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Words = NDArray[np.uint32]  # (words, rows): bit b of a row is in word b // 32, at b % 32

UNIT = 256  # one bit of Hamming distance
REACH = 4  # targets are clipped to this many code lengths
LARGEST_WEIGHT = 2**30


class Pairs(NamedTuple):
    """A symmetric CSR matrix of target distances. A complete one has its diagonal, and lists no partners."""

    starts: Int64s
    partners: Int32s
    targets: Int32s  # in UNITs

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    @property
    def is_complete(self) -> bool:
        return len(self.partners) == 0

    @property
    def size(self) -> int:
        """The number of ordered pairs."""
        return len(self.partners) or self.rows * (self.rows - 1)


class Norm(NamedTuple):
    """`energies.cut_weights` in fixed point: 2g - 1 at p = 2, the same clipped at p = 1, else a table."""

    limit: int
    table: Int32s  # centred on g = 1
    unit: float  # what a weight of 1 becomes


def fixed_point_norm(p: float, bits: int) -> Norm:
    if p in (1, 2):
        return Norm(UNIT if p == 1 else LARGEST_WEIGHT, np.empty(0, np.int32), float(UNIT))
    reach = (REACH + 1) * bits * UNIT
    weights = cut_weights(1 + np.arange(-reach, reach + 1) / UNIT, p)
    unit = float(LARGEST_WEIGHT / np.abs(weights).max())
    return Norm(LARGEST_WEIGHT, np.rint(weights * unit).astype(np.int32), unit)


def pack(codes: Codes) -> Words:
    return pack_bits(codes).view("<u4")[:, : -(-codes.shape[1] // 32)].T.copy()


@kernel
def row_errors(pairs: Pairs, words: Words, row: int, skip: int, space: Int32s) -> Int32s:
    """H - A between a row and its partners after the first `skip`, as a view of `space`."""
    begin, end = pairs.starts[row] + skip, pairs.starts[row + 1]
    errors, targets, partners = space[: end - begin], pairs.targets[begin:end], pairs.partners[begin:end]
    for k in range(len(errors)):
        errors[k] = -targets[k]
    for word in range(len(words)):
        own, others = words[word, row], words[word, skip:]
        if len(pairs.partners):
            for k in range(len(errors)):
                errors[k] += UNIT * popcount(np.uint32(own ^ words[word, np.uint32(partners[k])]))
        else:
            for k in range(len(errors)):
                errors[k] += UNIT * popcount(np.uint32(own ^ others[k]))
    return errors


@kernel
def weigh(errors: Int32s, norm: Norm) -> None:
    """Turn H - A, with one bit left out of H, into that bit's cut weights."""
    if len(norm.table):
        for k in range(len(errors)):
            errors[k] = norm.table[len(norm.table) // 2 + errors[k]]
    else:
        low, high = np.int32(-norm.limit), np.int32(norm.limit)
        for k in range(len(errors)):
            errors[k] = min(max(np.int32(2 * errors[k] + UNIT), low), high)


@kernel
def row_weights(pairs: Pairs, words: Words, norm: Norm, row: int, space: Int32s) -> Int32s:
    """The cut weights between a row and its partners. The bit must be cleared in `words`."""
    weights = row_errors(pairs, words, row, 0, space)
    weigh(weights, norm)
    if len(pairs.partners) == 0:
        weights[row] = 0
    return weights


@kernel
def block_weights(pairs: Pairs, words: Words, norm: Norm, block: Int64s, place: Int32s) -> Int32s:
    """The (block, block) cut weights. `place` is scratch, one for each row, and is left at -1."""
    size = len(block)
    weights, is_known = np.zeros(size * size, np.int32), np.zeros(size * size, np.bool_)
    place[block] = np.arange(size)
    for a, row in enumerate(block):
        start = pairs.starts[row]
        if len(pairs.partners):
            for arc in range(start, pairs.starts[row + 1]):
                b = place[pairs.partners[arc]]
                if b >= 0:
                    weights[a * size + b], is_known[a * size + b] = -pairs.targets[arc], True
        else:
            for b in range(a):
                weights[a * size + b] = weights[b * size + a] = -pairs.targets[start + block[b]]
                is_known[a * size + b] = is_known[b * size + a] = True
    place[block] = -1
    for word in range(len(words)):
        members = words[word][block]
        for a in range(size):
            errors, own = weights[a * size :], members[a]
            for b in range(size):
                errors[b] += UNIT * popcount(np.uint32(own ^ members[b]))
    weigh(weights, norm)
    weights *= is_known
    return weights.reshape(size, size)


@kernel
def pull_on_rows(pairs: Pairs, words: Words, norm: Norm, signs: Int32s) -> Int64s:
    """weights @ signs. Flipping row i alone raises the cut by signs[i] times its pull."""
    pull, space = np.zeros(len(signs), np.int64), np.empty(len(signs), np.int32)
    for row in range(len(signs)):
        total = np.int64(0)
        if len(pairs.partners):
            partners = pairs.partners[pairs.starts[row] :]
            for k, weight in enumerate(row_weights(pairs, words, norm, row, space)):
                total += weight * signs[np.uint32(partners[k])]
        else:  # by symmetry, half the matrix is enough
            weights = row_errors(pairs, words, row, row + 1, space)
            weigh(weights, norm)
            later_signs, later_pull, sign = signs[row + 1 :], pull[row + 1 :], signs[row]
            for k in range(len(weights)):
                total += np.int32(weights[k] * later_signs[k])
                later_pull[k] += np.int32(weights[k] * sign)
        pull[row] += total
    return pull


def target_products(pairs: Pairs, signs: Int32s) -> Int64s:
    """`signs @ A` for all the (bits, rows) signs and a complete target. float64 holds these sums exactly."""
    targets, factors = pairs.targets.reshape(pairs.rows, -1), signs.astype(np.float64)
    return np.hstack([factors @ targets[span].astype(np.float64).T for span in spans(pairs.rows, 64)]).astype(
        np.int64
    )


@kernel
def ssd_pull(signs: Int32s, bit: int, products: Int64s) -> Int64s:
    """`pull_on_rows` at p = 2 on all pairs, without a pass over them: the weights are linear in A and H.

    A's share is in `products`, and 2 H = bits - S S' has low rank.
    """
    own = signs[bit]
    total = (len(signs) * own.sum() - own).astype(np.int32)
    for other in range(len(signs)):
        if other != bit:
            column, overlap = signs[other], np.int32(0)
            for row in range(len(own)):
                overlap += column[row] * own[row]
            for row in range(len(own)):
                total[row] -= np.int32(overlap) * column[row]
    return UNIT * total.astype(np.int64) - 2 * products[bit]


@kernel
def flip(
    pairs: Pairs, words: Words, norm: Norm, row: int, signs: Int32s, pull: Int64s, space: Int32s
) -> None:
    """Flip one row's sign, and keep `pull` up to date."""
    signs[row] = -signs[row]
    weights, change = row_weights(pairs, words, norm, row, space), 2 * signs[row]
    if len(pairs.partners):
        partners = pairs.partners[pairs.starts[row] :]
        for k in range(len(weights)):
            pull[np.uint32(partners[k])] += change * weights[k]
    else:
        for k in range(len(weights)):
            pull[k] += change * weights[k]


@kernel
def error_counts(pairs: Pairs, words: Words, bits: int) -> Int64s:
    """How many ordered pairs have each value of |H - A|, in UNITs."""
    counts, space = np.zeros((REACH + 1) * bits * UNIT + 1, np.int64), np.empty(words.shape[1], np.int32)
    is_complete = len(pairs.partners) == 0
    for row in range(len(space)):
        for error in row_errors(pairs, words, row, is_complete * (row + 1), space):
            counts[np.uint32(abs(error))] += 1 + is_complete
    return counts
