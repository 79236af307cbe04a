"""Algorithms 1 and 2: sweeps over the bits at a fixed alpha, inside a search for the alpha that balances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgehash.hashing.pairwise.descent import descend
from edgehash.hashing.pairwise.energies import imbalance, loss
from edgehash.hashing.pairwise.starts import relaxed_codes
from edgehash.hashing.pairwise.weights import (
    REACH,
    UNIT,
    Codes,
    Norm,
    Pairs,
    error_counts,
    fixed_point_norm,
    pack,
    pull_on_rows,
    ssd_pull,
    target_products,
)
from edgehash.progress import task

MAX_SWEEPS = 100  # at one alpha
TOLERANCE = 1e-3  # a sweep that gains less than this share of the energy is the last...
SMALL = 2**25  # ...but below this many pairs x bits, sweeps go on until nothing moves
ALPHA_FACTOR, ALPHA_RAISES = 4, 10
CONTRAST, SHAKES = 3, 10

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

    A small problem is solved twice: by cuts alone, and with a restart from a relaxation. The lower one stays.

    Theorem 2 says that a higher alpha never worsens the balance, but only of exact minimisers. So the search
    is bounded, and the caller must check the outcome.
    """
    with task("Cutting each bit") as advance:
        runs = [settle(pairs, codes, p, alpha, advance, restart=lambda at: relaxed_codes(pairs, at, rng))]
        if pairs.size * codes.shape[1] <= SMALL:
            runs.insert(0, settle(pairs, shaken_codes(pairs, codes), p, alpha, advance))
        codes, history = min(runs, key=lambda run: run[1][-1]["energy"])
        for _ in range(ALPHA_RAISES):
            if is_balanced(codes, balance):
                break
            alpha = ALPHA_FACTOR * alpha or 0.1
            codes, later = settle(pairs, codes, p, alpha, advance)
            history += later
    return codes, [{"stage": "pairwise", "round": number, **row} for number, row in enumerate(history, 1)]


def settle(
    pairs: Pairs,
    codes: Codes,
    p: float,
    alpha: float,
    advance: Callable[[int], Any],
    restart: Callable[[Codes], Codes] | None = None,
) -> tuple[Codes, History]:
    """The sweeps at one alpha. The second is also run from `restart`, and the lower result is kept."""
    bits = codes.shape[1]
    norm, tolerance = fixed_point_norm(p, bits), TOLERANCE if pairs.size * bits > SMALL else 0
    energy = np.inf
    history: History = []
    for number in range(MAX_SWEEPS):
        starts = [codes, restart(codes)] if restart and number == 1 else [codes]
        results = [sweep(pairs, start, norm, p, alpha) for start in starts]
        swept = min(results, key=lambda result: result.energy)
        history.append(_record(swept, codes, alpha, is_restart=swept is not results[0]))
        advance(1)
        gain, codes, energy = energy - swept.energy, swept.codes, swept.energy
        if gain <= tolerance * max(energy - alpha * bits / 2, 0):
            break
    return codes, history


def sweep(pairs: Pairs, codes: Codes, norm: Norm, p: float, alpha: float) -> Swept:
    """Lower (16) for each bit in turn, with the other bits frozen."""
    words, signs = pack(codes), 2 * codes.T.astype(np.int32, order="C") - 1
    repulsion = alpha * norm.unit * pairs.size / pairs.rows**2  # alpha R(x), in the units of the cut weights
    repulsion = min(repulsion, 2.0**50 / pairs.rows)  # more would overflow QPBO's integers
    products = target_products(pairs, signs) if p == 2 and pairs.is_complete else None
    counts = np.zeros(2)
    for bit, own in enumerate(signs):
        word, shift = words[bit // 32], bit % 32
        word &= ~np.uint32(1 << shift)
        pull = pull_on_rows(pairs, words, norm, own) if products is None else ssd_pull(signs, bit, products)
        counts += descend(pairs, words, norm, repulsion, own, pull)
        word |= (own > 0).astype(np.uint32) << shift
    codes, (solved, labelled) = (signs.T > 0).astype(np.uint8, order="C"), counts
    return Swept(codes, total_energy(pairs, codes, p, alpha), float(labelled / solved))


def shaken_codes(pairs: Pairs, codes: Codes) -> Codes:
    """Sweep by turns on a target of exaggerated contrast and on the true one.

    Sweeps stall where bits cover for each other's mistakes. Against the exaggerated target the other bits
    explain little, so each cut follows the target itself, and the next sweep sorts out the overlaps.
    """
    bits = codes.shape[1]
    middle, reach, norm = bits * UNIT // 2, REACH * bits * UNIT, fixed_point_norm(2, bits)
    exaggerated = np.clip(middle + CONTRAST * (pairs.targets - middle), -reach, reach)
    for _ in range(SHAKES):
        for targets in exaggerated, pairs.targets:
            codes = sweep(pairs._replace(targets=targets), codes, norm, 2, 0).codes
    return codes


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


def _record(swept: Swept, before: Codes, alpha: float, *, is_restart: bool) -> dict[str, Any]:
    return {
        "energy": swept.energy,
        "labelled": swept.labelled,
        "alpha": alpha,
        "balance": float(smaller_sides(swept.codes).min() / len(before)),
        "flipped": float(np.mean(swept.codes != before)),
        "restarted": is_restart,
    }
