"""The measures that the papers' experiments use, against scikit-learn's."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from benchmarks.codes import hamming_distances, mean_average_precision, nearest_codes, vote_accuracy


@pytest.mark.parametrize("bits", [5, 64])
def test_distances_neighbours_and_map_match_the_plain_formulas(bits):
    rng = np.random.default_rng(0)
    queries, items = rng.random((10, bits)) < 0.5, rng.random((200, bits)) < 0.5
    distances, truth = cdist(queries, items, "cityblock"), rng.random((10, 200)).argsort()[:, :20]
    areas = [
        average_precision_score(np.isin(np.arange(200), wanted), -row)
        for row, wanted in zip(distances, truth, strict=True)
    ]
    assert np.array_equal(hamming_distances(queries, items), distances)
    assert np.array_equal(nearest_codes(queries, items, 3), distances.argsort(kind="stable")[:, :3])
    assert mean_average_precision(queries, items, truth) == pytest.approx(np.mean(areas))


def test_the_majority_wins_the_vote_and_the_nearest_breaks_a_tie():
    assert (
        vote_accuracy(np.array([[1, 2, 2], [2, 1, 2], [2, 2, 1], [2, 1, 3], [2, 1, 1]]), np.full(5, 2)) == 0.8
    )
