import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from device_sim.errors import InputError
from edgehash.flow import min_cut


def crossing(arcs, capacities, is_sink_side):
    return capacities[~is_sink_side[arcs[:, 0]] & is_sink_side[arcs[:, 1]]].sum()


def scipy_value(nodes, arcs, capacities):
    return maximum_flow(csr_array((capacities.astype(np.int32), arcs.T), (nodes, nodes)), 0, 1).flow_value


def test_values_equal_scipys_on_thousands_of_random_graphs():
    rng = np.random.default_rng(0)
    for _ in range(3000):
        nodes = rng.integers(2, 60)
        arcs = rng.integers(nodes, size=(rng.integers(8 * nodes), 2))  # with loops and repeats
        capacities = rng.integers(rng.choice([2, 10, 10_000]), size=len(arcs))
        value, is_sink_side = min_cut(nodes, arcs, capacities, 0, 1)
        assert value == scipy_value(nodes, arcs, capacities) == crossing(arcs, capacities, is_sink_side)
        assert is_sink_side[:2].tolist() == [False, True]


def test_a_grid_with_long_paths_equals_scipy():
    rng = np.random.default_rng(1)
    grid = 2 + np.arange(60 * 60).reshape(60, 60)
    ends = [(grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1]), (0 * grid[0], grid[0]), (grid[-1], [1] * 60)]
    edges = np.vstack([np.c_[np.ravel(tails), np.ravel(heads)] for tails, heads in ends])
    arcs = np.vstack([edges, edges[:, ::-1]])
    capacities = rng.integers(1, 100, len(arcs)) * np.where(arcs.min(axis=1) < 2, 100, 1)
    assert min_cut(grid.size + 2, arcs, capacities, 0, 1).value == scipy_value(
        grid.size + 2, arcs, capacities
    )


def test_the_sink_side_is_the_smallest_of_all_minimum_cuts():
    rng = np.random.default_rng(2)
    sides = np.array([(False, True, *rest) for rest in itertools.product([False, True], repeat=5)])
    for _ in range(200):
        arcs, capacities = rng.integers(7, size=(14, 2)), rng.integers(3, size=14)
        values = np.array([crossing(arcs, capacities, side) for side in sides])
        smallest = sides[values == values.min()].all(axis=0)
        np.testing.assert_array_equal(min_cut(7, arcs, capacities, 0, 1).is_sink_side, smallest)


def test_capacities_beyond_float_precision_are_exact():
    assert min_cut(3, [(0, 2), (2, 1)], [2**55 + 3, 2**55 + 1], 0, 1).value == 2**55 + 1


@pytest.mark.parametrize(
    ("arcs", "capacities", "sink", "message"),
    [
        ([(0, 3)], [1], 1, "row 0 of arcs"),
        ([(0, -1)], [1], 1, "row 0 of arcs"),
        ([(0.0, 1.0)], [1], 1, "integers"),
        ([(0, 1)], [1, 2], 1, "shape"),
        ([(0, 1)], [-1], 1, "capacity 0 is -1"),
        ([(0, 1)], [0.5], 1, "whole number"),
        ([(0, 1)], [2**62], 1, "add up"),
        ([(0, 1)], [1], 0, "source and sink"),
        ([(0, 1)], [1], 3, "source and sink"),
    ],
)
def test_bad_networks_are_refused(arcs, capacities, sink, message):
    with pytest.raises(InputError, match=message):
        min_cut(3, arcs, capacities, 0, sink)
