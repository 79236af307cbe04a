"""The paper's energies, with its equation numbers.

`x` is one bit of all n rows, as 0 and 1. `g` is the paper's G, (n, n): how much each pair should agree on
that bit, given the others. Training never forms `g`; `weights` gives its cut weights a row at a time.
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def loss(errors: Array, p: float) -> Array:
    """Equation (1) for each entry of A - H: the squared distance at p = 2, the l1 distance at p = 1."""
    return np.abs(errors) ** p


def hamming_matrix(codes: NDArray) -> Array:
    """Equation (2): H = X (1 - X)' + (1 - X) X'."""
    ones = codes.astype(np.float64)
    return ones @ (1 - ones).T + (1 - ones) @ ones.T


def wanted_agreement(target: Array, codes: NDArray, bit: int) -> Array:
    """G of equation (7), which simplifies to 1 - (A - H) with this bit left out of H."""
    return 1 - target + hamming_matrix(np.delete(codes, bit, axis=1))


def cut_weights(g: Array, p: float) -> Array:
    """What it costs to separate each pair: the paper's G-hat at p = 2, and its G-tilde at p = 1."""
    return loss(g, p) - loss(g - 1, p)


def cut_value(weights: Array, x: NDArray) -> float:
    """The weight of the edges from the ones to the zeros."""
    return float(weights[np.ix_(x == 1, x == 0)].sum())


def p_norm_energy(g: Array, x: NDArray, p: float) -> float:
    """G(x) for any p: a constant, plus twice a cut."""
    return float(loss(g - 1, p).sum()) + 2 * cut_value(cut_weights(g, p), x)


def ssd_energy(g: Array, x: NDArray) -> float:
    """Equation (9)."""
    return p_norm_energy(g, x, 2)


def l1_energy(g: Array, x: NDArray) -> float:
    """Equation (12)."""
    return p_norm_energy(g, x, 1)


def imbalance(x: NDArray) -> Array:
    """R(x) of equation (15), for each column: 1/2 for an even split, 1 for a constant bit."""
    share = x.mean(axis=0)
    return share**2 + (1 - share) ** 2


def bit_energy(g: Array, x: NDArray, p: float, alpha: float) -> float:
    """Equation (16). G(x) is a mean over the pairs, as R(x) is, so that alpha means the same for any n."""
    return p_norm_energy(g, x, p) / (len(x) * (len(x) - 1)) + alpha * float(imbalance(x))
