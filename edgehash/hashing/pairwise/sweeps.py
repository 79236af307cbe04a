"""Algorithms 1 and 2: sweeps over the bits at a fixed alpha, inside a search for the alpha that balances."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgehash.hashing.pairwise.descent import descend
from edgehash.hashing.pairwise.energies import imbalance, loss
from edgehash.hashing.pairwise.starts import relaxed_codes
from edgehash.hashing.pairwise.weights import UNIT, Codes, Norm, Pairs, error_counts, fixed_point_norm, pack
from edgehash.progress import task

MAX_SWEEPS = 100  # at one alpha
TOLERANCE = 1e-3  # a sweep that gains less than this share of the energy is the last...
SMALL = 2**25  # ...but below this many pairs x bits, sweeps go on until nothing moves
ALPHA_FACTOR, ALPHA_RAISES = 4, 10

History = list[dict[str, Any]]


@dataclass(frozen=True)
class Swept:
    codes: Codes
    energy: float
    labelled: float  # the share of the blocks' variables that QPBO labelled


def minimise(
    pairs: Pairs, codes: Codes, p: float, alpha: float, balance: float | None, rng: np.random.Generator
) -> tuple[Codes, History]:
    """Sweep until the energy stops falling; while a bit is less even than `balance`, raise alpha and go on.

    Theorem 2 says that a higher alpha never worsens the balance, but only of exact minimisers. So the search
    is bounded, and the caller must check the outcome.
    """
    bits = codes.shape[1]
    norm = fixed_point_norm(p, bits)
    tolerance = TOLERANCE if pairs.size * bits > SMALL else 0
    history: History = []
    with task("Cutting each bit") as advance:
        for _ in range(1 + ALPHA_RAISES):
            energy = total_energy(pairs, codes, p, alpha)
            for _ in range(MAX_SWEEPS):
                swept = sweep(pairs, codes, norm, p, alpha)
                is_restart = False
                if len(history) == 1:
                    rival = sweep(pairs, relaxed_codes(pairs, codes, rng), norm, p, alpha)
                    if is_restart := rival.energy < swept.energy:
                        swept = rival
                history.append(_record(len(history), swept, codes, alpha, is_restart))
                advance(1)
                gain, codes, energy = energy - swept.energy, swept.codes, swept.energy
                if len(history) > 1 and gain <= tolerance * max(energy - alpha * bits / 2, 0):
                    break
            if is_balanced(codes, balance):
                break
            alpha = ALPHA_FACTOR * alpha or 0.1
    return codes, history


def sweep(pairs: Pairs, codes: Codes, norm: Norm, p: float, alpha: float) -> Swept:
    """Lower (16) for each bit in turn, with the other bits frozen."""
    codes, words = codes.copy(), pack(codes)
    repulsion = alpha * norm.unit * pairs.size / pairs.rows**2  # alpha R(x), in the units of the cut weights
    repulsion = min(repulsion, 2.0**50 / pairs.rows)  # more would overflow QPBO's integers
    counts = np.zeros(2)
    for bit in range(codes.shape[1]):
        word, shift = words[bit // 32], bit % 32
        word &= ~np.uint32(1 << shift)
        signs = 2 * codes[:, bit].astype(np.int32) - 1
        counts += descend(pairs, words, norm, repulsion, signs)
        codes[:, bit] = signs > 0
        word |= codes[:, bit].astype(np.uint32) << shift
    solved, labelled = counts
    return Swept(codes, total_energy(pairs, codes, p, alpha), float(labelled / solved))


def total_energy(pairs: Pairs, codes: Codes, p: float, alpha: float) -> float:
    """The mean loss over the pairs, plus every bit's balance term. For one bit, (16) plus a constant."""
    counts = error_counts(pairs, pack(codes), codes.shape[1])
    errors = np.flatnonzero(counts)
    return float(counts[errors] @ loss(errors / UNIT, p) / pairs.size + alpha * imbalance(codes).sum())


def smaller_sides(codes: Codes) -> NDArray[np.int64]:
    ones = codes.sum(axis=0, dtype=np.int64)
    return np.minimum(ones, len(codes) - ones)


def is_balanced(codes: Codes, balance: float | None) -> bool:
    """An odd number of rows counts as evenly split when the sides differ by one."""
    return balance is None or bool(smaller_sides(codes).min() >= min(balance * len(codes), len(codes) // 2))


def _record(sweeps_done: int, swept: Swept, before: Codes, alpha: float, is_restart: bool) -> dict[str, Any]:
    return {
        "stage": "pairwise",
        "round": sweeps_done + 1,
        "energy": swept.energy,
        "labelled": swept.labelled,
        "alpha": alpha,
        "balance": float(smaller_sides(swept.codes).min() / len(before)),
        "flipped": float(np.mean(swept.codes != before)),
        "restarted": is_restart,
    }
