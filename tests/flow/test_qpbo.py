import itertools

import numpy as np
import pytest
import thinqpbo

from device_sim.errors import InputError
from edgehash.flow import UNLABELLED, qpbo


def random_pairs(rng, variables, density):
    pairs = np.argwhere(np.triu(rng.random((variables, variables)) < density, 1))
    return rng.permuted(pairs, axis=1)


def energies(states, unary, pairs, weights):
    left, right = states[:, pairs[:, 0]], states[:, pairs[:, 1]]
    if weights.ndim == 1:
        return states @ unary + (left != right) @ weights
    return states @ unary + weights[np.arange(len(pairs)), left, right].sum(axis=1)


@pytest.mark.parametrize("table", [(), (2, 2)])
@pytest.mark.parametrize("scale", [1, 0.37])
def test_labels_never_raise_any_energy_and_so_extend_to_an_optimum(table, scale):
    rng = np.random.default_rng(0)
    labelled = []
    for _ in range(600):
        variables, spread = rng.integers(1, 10), rng.choice([1, 3, 50])
        states = np.array(list(itertools.product([0, 1], repeat=variables)))
        pairs = random_pairs(rng, variables, rng.random())
        unary = scale * rng.integers(-spread, spread + 1, variables) * rng.integers(3)
        weights = scale * rng.integers(-spread, spread + 1, (len(pairs), *table))
        labels = qpbo(unary, pairs, weights)
        before = energies(states, unary, pairs, weights)
        after = energies(np.where(labels == UNLABELLED, states, labels), unary, pairs, weights)
        assert (after <= before + 1e-9).all()
        labelled.extend(labels != UNLABELLED)
    assert 0.4 < np.mean(labelled) < 1


def test_energies_without_frustration_are_labelled_whole_even_when_tied():
    rng = np.random.default_rng(1)
    for _ in range(200):
        pairs, flips = random_pairs(rng, 30, 0.15), rng.choice([-1, 1], 30)
        weights = rng.integers(3, size=len(pairs)) * flips[pairs].prod(axis=1)
        assert UNLABELLED not in qpbo(rng.integers(-1, 2, 30) * rng.integers(2), pairs, weights)


def test_the_same_variables_are_labelled_as_by_the_reference():
    rng = np.random.default_rng(2)
    for _ in range(100):
        pairs = random_pairs(rng, 150, rng.uniform(0.01, 0.05))
        unary, weights = rng.integers(-9, 10, 150), rng.integers(-6, 7, len(pairs))
        reference = thinqpbo.QPBOInt()
        reference.add_node(150)
        for variable, cost in enumerate(unary):
            reference.add_unary_term(variable, 0, 2 * cost)
        for (i, j), weight in zip(pairs, 2 * weights, strict=True):
            reference.add_pairwise_term(i, j, 0, weight, weight, 0)
        reference.solve()
        reference.compute_weak_persistencies()
        expected = [reference.get_label(variable) >= 0 for variable in range(150)]
        np.testing.assert_array_equal(qpbo(unary, pairs, weights) != UNLABELLED, expected)


def test_a_frustrated_triangle_stays_unlabelled():
    assert qpbo([0, 0, 0], [(0, 1), (1, 2), (2, 0)], [-1, -1, -1]).tolist() == [UNLABELLED] * 3


def test_repeated_pairs_add_up():
    assert qpbo([-1, 0], [(0, 1), (1, 0)], [50, -51]).tolist() == [1, 0]


def test_empty_and_extreme_energies():
    assert qpbo([], [], []).tolist() == []
    assert qpbo([1, -1], [], []).tolist() == [0, 1]
    for size in (1e-310, 1e308):
        assert qpbo([-size, 0], [(0, 1)], [size]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("unary", "pairs", "weights", "message"),
    [
        ([0, np.nan], [], [], "unary holds NaN or infinity in row 1"),
        ([[0, 1]], [], [], "shape"),
        ([0, 0], [(0, 2)], [1], "row 0 of pairs"),
        ([0, 0], [(1, 1)], [1], "itself"),
        ([0, 0], [(0, 1)], [[1, 2]], "shape"),
        ([2**60, 0], [(0, 1)], [1], "add up"),
    ],
)
def test_bad_energies_are_refused(unary, pairs, weights, message):
    with pytest.raises(InputError, match=message):
        qpbo(unary, pairs, weights)
