"""The per-bit energies and the cuts, against the paper's matrix formulas."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array

from edgehash.hashing.pairwise import energies, weights
from edgehash.hashing.pairwise.descent import descend, solve_block
from edgehash.hashing.pairwise.matrices import complete_pairs, known_pairs
from edgehash.hashing.pairwise.sweeps import sweep, total_energy

NORMS = (0.5, 1, 2, 3)


def problem(seed, rows=12, bits=5):
    """A target that fixed point holds exactly, and random codes."""
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(1, 8 * bits, (rows, rows)) / 8, 1)
    return upper + upper.T, rng.integers(0, 2, (rows, bits), np.uint8), rng


def as_pairs(target, codes, is_sparse, rng):
    """(pairs, the mask of those that are known)."""
    known = np.triu(rng.random(target.shape) < (0.5 if is_sparse else 1), 1)
    known |= known.T
    if is_sparse:
        return known_pairs(csr_array(target * known), codes, 1, rng), known
    return complete_pairs(target.__getitem__, len(target), codes.shape[1], 1), known


def agreement(codes):
    return codes @ codes.T + (1 - codes) @ (1 - codes).T


def objective(target, codes, p, alpha, known):
    errors = target - (codes[:, None] != codes).sum(axis=2)
    ones = codes.sum(axis=0, dtype=float)
    balance = np.sum(ones**2 + (len(codes) - ones) ** 2) / len(codes) ** 2
    return np.mean(np.abs(errors[known]) ** p) + alpha * balance


@pytest.mark.parametrize("seed", range(10))
def test_energies_equal_the_matrix_formulas(seed):
    target, codes, _ = problem(seed)
    x, everything = codes[:, 2], np.ones((12, 12))
    g = 5 - target - agreement(np.delete(codes, 2, axis=1))
    residual = g - agreement(x[:, None])
    balance = (x @ everything @ x + (1 - x) @ everything @ (1 - x)) / 12**2

    assert np.array_equal(energies.hamming_matrix(codes), (codes[:, None] != codes).sum(axis=2))
    assert np.allclose(energies.wanted_agreement(target, codes, 2), g)
    assert energies.ssd_energy(g, x) == pytest.approx(np.sum(residual**2))
    assert energies.l1_energy(g, x) == pytest.approx(np.abs(residual).sum())
    assert energies.imbalance(x) == pytest.approx(balance)
    for p in NORMS:
        expected = np.sum(np.abs(residual) ** p) / (12 * 11) + 0.7 * balance
        assert energies.bit_energy(g, x, p, 0.7) == pytest.approx(expected)


@pytest.mark.parametrize(("p", "is_sparse", "bits"), list(product(NORMS, (False, True), (5, 70))))
def test_a_change_of_loss_is_twice_the_change_of_the_trainers_cut(p, is_sparse, bits):
    target, codes, rng = problem(0, bits=bits)
    pairs, known = as_pairs(target, codes, is_sparse, rng)
    changed, cleared, norm = codes.copy(), codes.copy(), weights.fixed_point_norm(p, bits)
    changed[:, -1], cleared[:, -1] = rng.integers(0, 2, 12), 0
    words = weights.pack(cleared)
    graph = weights.block_weights(pairs, words, norm, np.arange(12), np.full(12, -1, np.int32))
    signs = 2 * codes[:, -1].astype(np.int32) - 1

    before, after = (objective(target, each, p, 0, known) * known.sum() for each in (codes, changed))
    cut_before, cut_after = (energies.cut_value(graph, each[:, -1]) / norm.unit for each in (codes, changed))
    assert after - before == pytest.approx(2 * (cut_after - cut_before), rel=1e-4)
    assert np.array_equal(weights.pull_on_rows(pairs, words, norm, signs), graph.astype(np.int64) @ signs)
    assert total_energy(pairs, codes, p, 0.3) == pytest.approx(objective(target, codes, p, 0.3, known))


@pytest.mark.parametrize(("p", "is_sparse", "alpha"), list(product(NORMS, (False, True), (0, 3))))
def test_sweeps_never_raise_the_energy_and_end_where_no_flip_gains(p, is_sparse, alpha):
    target, codes, rng = problem(1, rows=30)
    pairs, known = as_pairs(target, codes, is_sparse, rng)
    norm, energy = weights.fixed_point_norm(p, 5), objective(target, codes, p, alpha, known)
    while ((swept := sweep(pairs, codes, norm, p, alpha)).codes != codes).any():
        codes, before, energy = swept.codes, energy, objective(target, swept.codes, p, alpha, known)
        assert energy < before
    for flip in np.eye(codes.size, dtype=np.uint8):
        assert objective(target, codes ^ flip.reshape(codes.shape), p, alpha, known) > energy - 1e-5


def test_a_block_that_qpbo_labels_whole_is_at_its_optimum():
    rng, whole = np.random.default_rng(0), 0
    for _ in range(60):
        graph = np.triu(rng.integers(-500, 500, (40, 40), np.int32), 1)
        graph, signs = graph + graph.T, rng.choice(np.int32([-1, 1]), 40)
        pull = graph.astype(np.int64) @ signs
        labels = solve_block(np.arange(6), graph[:6, :6].copy(), signs, pull, 20.5, signs.sum())
        moves = np.pad([labels == 1, *product((0, 1), repeat=6)], ((0, 0), (0, 34)))
        ours, *all_cuts = (energies.cut_value(graph - 20.5, (signs > 0) ^ move) for move in moves)
        assert ours <= all_cuts[0]
        if (labels >= 0).all():
            whole += 1
            assert ours == min(all_cuts)
    assert whole > 20


def test_two_rows_flip_together_where_neither_gains_alone():
    graph = np.zeros((4, 4))
    graph[0, 1] = graph[2, 3] = 3  # two tight couples on the same side...
    graph[:2, 2:] = -1  # ...that would be better apart
    target = (1 - graph - graph.T) / 2
    pairs = complete_pairs(target.__getitem__, 4, 4, 1)
    signs = np.ones(4, np.int32)
    words, norm = np.zeros((1, 4), np.uint32), weights.fixed_point_norm(2, 4)
    descend(pairs, words, norm, 0.0, signs, weights.pull_on_rows(pairs, words, norm, signs))
    assert signs[0] == signs[1] != signs[2] == signs[3]


def test_the_low_rank_pull_is_the_cut_weights_times_the_signs():
    target, codes, rng = problem(0, rows=150, bits=9)
    signs = 2 * codes.T.astype(np.int32, order="C") - 1
    products = weights.target_products(as_pairs(target, codes, False, rng)[0], signs)
    for bit in range(9):
        graph = energies.cut_weights(energies.wanted_agreement(target, codes, bit), 2)
        np.fill_diagonal(graph, 0)
        assert np.array_equal(weights.ssd_pull(signs, bit, products), weights.UNIT * graph @ signs[bit])
