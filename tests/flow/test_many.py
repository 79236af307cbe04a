import numpy as np
import pytest
from scipy.sparse import csr_array

from edgehash.flow import UNLABELLED, qpbo
from edgehash.flow.graph import signed_graph
from edgehash.flow.lanes import LANES
from edgehash.flow.many import label_many, pulls


def random_graph(rng, variables):
    pairs = np.argwhere(np.triu(rng.random((variables, variables)) < 6 / variables, 1))
    return np.ascontiguousarray(pairs, np.int32), rng.integers(-(10**6), 10**6, len(pairs), np.int32)


@pytest.mark.parametrize("spread", [10**5, 2 * 10**6, 10**7])
def test_many_energies_get_the_labels_that_each_gets_alone(spread):
    rng = np.random.default_rng(spread)
    for variables in (1, 7, 200):
        pairs, weights = random_graph(rng, variables)
        unary = rng.integers(-spread, spread, (variables, LANES), np.int32)
        alone = np.transpose([qpbo(column, pairs, weights) for column in unary.T])
        spins = label_many(*signed_graph(variables, pairs, weights), unary)
        np.testing.assert_array_equal(spins, np.where(alone == UNLABELLED, 0, 2 * alone - 1))


def test_pulls_are_a_sparse_product():
    rng = np.random.default_rng(0)
    pairs, weights = random_graph(rng, 100)
    spins = rng.integers(-1, 2, (100, LANES), np.int8)
    half = csr_array((weights, pairs.T), (100, 100))
    np.testing.assert_array_equal(pulls(*signed_graph(100, pairs, weights), spins), (half + half.T) @ spins)
