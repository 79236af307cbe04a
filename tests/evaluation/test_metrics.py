"""Metrics against enumeration of every tie order, and exact search against scipy."""

from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from device_sim.errors import InputError
from edgehash.evaluation import metrics
from edgehash.exact import exact_search
from edgehash.truth import find_truth


@pytest.mark.parametrize("seed", range(20))
def test_metrics_are_the_mean_over_every_order_of_the_ties(seed):
    rng = np.random.default_rng(seed)
    distances, is_true = np.sort(rng.integers(0, 3, 6)), rng.random(6) < 0.5
    orders = [list(order) for order in permutations(range(6)) if (distances[list(order)] == distances).all()]
    rankings = is_true[orders]
    precisions = rankings * rankings.cumsum(axis=1) / np.arange(1, 7)
    assert metrics.recall(distances, is_true, 3) == pytest.approx(rankings[:, :3].mean())
    assert metrics.average_precision(distances, is_true, 4, 5) == pytest.approx(
        precisions[:, :5].sum(1).mean() / 4
    )


def test_tied_items_share_their_votes_and_tied_labels_the_credit():
    assert metrics.vote_accuracy(np.array([0, 1, 1, 1]), np.array([7, 5, 5, 6]), 7, k=2) == 1
    assert metrics.vote_accuracy(np.array([0, 1, 1, 1]), np.array([7, 5, 5, 6]), 5, k=3) == 1
    assert metrics.vote_accuracy(np.array([0, 1, 2]), np.array([7, 5, 5]), 7, k=2) == 0.5


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_exact_search_agrees_with_scipy_across_blocks(metric, monkeypatch):
    monkeypatch.setattr("edgehash.exact.BLOCK_PAIRS", 70)
    rng = np.random.default_rng(0)
    vectors, queries = (rng.normal(size=(rows, 5)).astype(np.float32) for rows in (200, 10))
    oracle = {"euclidean": "sqeuclidean", "cosine": "cosine", "dot": lambda a, b: -np.dot(a, b)}[metric]
    expected = cdist(queries.astype(float), vectors.astype(float), oracle)
    rows, distances = exact_search(vectors, queries, 12, metric)
    np.testing.assert_array_equal(rows, expected.argsort()[:, :12])
    np.testing.assert_allclose(distances, np.sort(expected)[:, :12])


def test_a_zero_vector_has_no_cosine():
    with pytest.raises(InputError, match="row 1 is all zeros"):
        exact_search(np.float32([[1, 0], [0, 0]]), np.float32([[1, 1]]), 1, "cosine")


def test_every_item_as_near_as_the_kth_is_a_true_neighbour_but_the_query_itself():
    grid = np.indices((5, 5)).reshape(2, -1).T.astype(np.float32) + 1e6
    own = np.array([12, 0])
    truth = find_truth(grid, grid[own], 2, "euclidean", among=np.arange(25), own_rows=own)
    assert truth.counts.tolist() == [4, 2]
    assert truth.holds(0, np.array([7, 11, 13, 17, 6])).tolist() == [True] * 4 + [False]
    assert truth.nearest[1].tolist() == [1, 5]
