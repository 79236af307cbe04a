"""The paper's planted test: random codes, and their Hamming matrix with Gaussian noise as the target."""

import numpy as np

from edgehash.hashing.pairwise.energies import cut_weights, hamming_matrix, loss
from edgehash.hashing.pairwise.matrices import complete_pairs
from edgehash.hashing.pairwise.starts import relaxed_codes
from edgehash.hashing.pairwise.sweeps import shaken_codes, sweep
from edgehash.hashing.pairwise.train import train_pairwise
from edgehash.hashing.pairwise.weights import fixed_point_norm

DRAWS = 20
METHODS = (
    "Planted",
    "edgehash",
    "Single flips",
    "Spectral",
    "Cuts with shakes",
    "Cuts without",
    "Relaxation, single flips",
)


def draws():
    """((rows, bits, noise), codes, target) for each draw."""
    rng = np.random.default_rng(2027)
    for _ in range(DRAWS):
        rows, bits = int(rng.choice([100, 200, 300, 500])), int(rng.choice([8, 16, 24, 32]))
        noise = rng.choice([0.1, 0.5, 1, 2])
        codes = rng.integers(0, 2, (rows, bits), np.uint8)
        errors = np.triu(rng.normal(0, noise, (rows, rows)), 1)
        yield (rows, bits, noise), codes, hamming_matrix(codes) + errors + errors.T


def mean_loss(target, codes, p):
    return loss(target - hamming_matrix(codes), p).sum() / (len(codes) * (len(codes) - 1))


def single_flips(target, codes, p):
    """For each bit in turn, make the best single flip until none gains; repeat until nothing moves."""
    signs, errors = 2.0 * codes.T - 1, hamming_matrix(codes) - target
    has_moved = True
    while has_moved:
        has_moved = False
        for bit in signs:
            errors -= bit[:, None] != bit
            weights = cut_weights(1 + errors, p)
            np.fill_diagonal(weights, 0)
            pull = weights @ bit
            while (costs := bit * pull)[row := costs.argmin()] < -1e-9:
                bit[row], has_moved = -bit[row], True
                pull += 2 * bit[row] * weights[row]
            errors += bit[:, None] != bit
    return (signs.T > 0).astype(np.uint8)


def spectral(target, bits):
    return (np.linalg.eigh(bits - 2 * target)[1][:, -bits:] > 0).astype(np.uint8)


def cuts_alone(pairs, codes, p):
    norm = fixed_point_norm(p, codes.shape[1])
    while ((moved := sweep(pairs, codes, norm, p, 0).codes) != codes).any():
        codes = moved
    return codes


def energies(truth, target, p, rng):
    """The mean loss of each of METHODS."""
    rows, bits = truth.shape
    ours = train_pairwise(None, bits=bits, p=p, distances=target, alpha=0, scale=1)
    pairs = complete_pairs(target.__getitem__, rows, bits, 1)
    found = (
        truth,
        ours.codes,
        single_flips(target, ours.start, p),
        spectral(target, bits),
        cuts_alone(pairs, shaken_codes(pairs, ours.start), p),
        cuts_alone(pairs, ours.start, p),
        single_flips(target, relaxed_codes(pairs, single_flips(target, ours.start, p), rng), p),
    )
    return [mean_loss(target, codes, p) for codes in found]


def run(bench):
    rng, settings, results = np.random.default_rng(0), [], {"SSD": [], "L1": []}
    for setting, truth, target in draws():
        settings.append(setting)
        for name, p in ("SSD", 2), ("L1", 1):
            results[name].append(energies(truth, target, p, rng))

    summary = []
    for name, values in results.items():
        for method, column in zip(METHODS, np.transpose(values), strict=True):
            gap, lead = (column - np.array(values)[:, other] for other in (0, 2))
            counts = (f"{np.sum(difference <= 1e-9)}/{DRAWS}" for difference in (gap, lead))
            summary.append((name, method, f"{column.mean():.3f}", f"{gap.mean():z.3f}", *counts))
    header = "Loss", "Codes", "Mean loss", "Gap to planted", "At or below planted", "At or below single flips"
    bench.table("planted", header, summary)
    header = "Rows", "Bits", "Noise", *(f"{name}: {method}" for name in results for method in METHODS[:4])
    rows = [
        (*draw, *(f"{energy:.3f}" for energy in ssd[:4] + l1[:4]))
        for draw, ssd, l1 in sorted(zip(settings, *results.values(), strict=True))
    ]
    bench.table("planted-draws", header, rows)
