"""Training the paper's models from features, labels and matrices."""

import json
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

from device_sim.errors import InputError
from edgehash.hashing.pairwise import sweeps, targets
from edgehash.hashing.pairwise.labels import rows_with_classmates
from edgehash.hashing.pairwise.train import train_pairwise

DIGITS, CLASSES = load_digits(return_X_y=True)
POINTS = DIGITS[:200]
DISTANCES = cdist(POINTS, POINTS)


def hamming(codes):
    return cdist(codes, codes, "cityblock")


def correlation(codes, distances):
    upper = np.triu_indices(len(codes), 1)
    return np.corrcoef(hamming(codes)[upper], distances[upper])[0, 1]


def with_entry(value):
    matrix = DISTANCES.copy()
    matrix[3, 7] = value
    return matrix


@pytest.mark.parametrize(("p", "known"), [(2, 1), (1, 1), (1.5, 1), (2, 0.5)])
def test_planted_codes_are_recovered_from_noisy_distances(p, known):
    rng = np.random.default_rng(0)
    truth = hamming(rng.integers(0, 2, (200, 12)))
    upper = np.triu((truth + rng.normal(0, 0.5, truth.shape)) * (rng.random(truth.shape) < known), 1)
    matrix = upper + upper.T if known == 1 else csr_array(upper)
    result = train_pairwise(None, bits=12, p=p, distances=matrix, scale=1)
    assert np.array_equal(hamming(result.codes), truth)
    assert result.encoder is None and result.reproduced is None


@pytest.mark.parametrize("p", [2, 1])
def test_cuts_alone_recover_planted_codes_where_plain_sweeps_stall(p, monkeypatch):
    monkeypatch.setattr(sweeps, "relaxed_codes", lambda pairs, codes, rng: codes)
    truth = hamming(np.random.default_rng(0).integers(0, 2, (200, 16)))

    def is_recovered():
        return np.array_equal(
            hamming(train_pairwise(None, bits=16, p=p, distances=truth, scale=1).codes), truth
        )

    assert is_recovered()
    monkeypatch.setattr(sweeps, "SHAKES", 0)
    assert not is_recovered()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_feature_codes_beat_their_start_and_carry_over_to_unseen_rows(metric):
    result, unseen = train_pairwise(POINTS, bits=24, metric=metric), DIGITS[200:400].astype(np.float32)
    assert correlation(result.codes, DISTANCES) > correlation(result.start, DISTANCES) + 0.1
    assert correlation(result.encoder.project(unseen) > 0, cdist(unseen, unseen)) > 0.7
    assert result.reproduced == np.mean((result.encoder.project(np.float32(POINTS)) > 0) == result.codes)

    history = json.loads(json.dumps(result.history))
    assert all(0 < row["labelled"] <= 1 and row["alpha"] == 0.1 for row in history)
    assert (np.diff([row["energy"] for row in history]) <= 0).all()


def test_a_seed_fixes_the_result_whatever_the_threads():
    one, two = (train_pairwise(POINTS, bits=8, labels=CLASSES[:200], n_jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(one.codes, two.codes) and np.array_equal(one.encoder.weights, two.encoder.weights)


def test_labels_classify_unseen_rows_better_than_features_alone():
    def accuracy(**target):
        codes = train_pairwise(DIGITS[:600], bits=8, **target).encoder.project(np.float32(DIGITS)) > 0
        return KNeighborsClassifier(3).fit(codes[:600], CLASSES[:600]).score(codes[600:], CLASSES[600:])

    assert accuracy(labels=[f"digit {number}" for number in CLASSES[:600]]) > accuracy() + 0.05


def test_a_sample_of_many_small_classes_keeps_their_pairs():
    classes = np.random.default_rng(0).permutation(np.r_[np.arange(3000) // 3, np.arange(1000, 5000)])
    sizes = np.bincount(classes[rows_with_classmates(classes, 100, np.random.default_rng(0))])
    assert set(sizes) == {0, 2} and sizes.sum() == 100


@pytest.mark.parametrize("is_labelled", [False, True])
def test_100_000_rows_need_no_square_array(is_labelled, monkeypatch):
    monkeypatch.setattr(targets, "MAX_CUT_ROWS", 500)
    vectors, classes = make_blobs(100_000, 6, centers=4, random_state=0)
    train_pairwise(POINTS, bits=8)  # compile before tracing
    monkeypatch.setattr("edgehash.hashing.sample.MAX_ROWS", 2000)
    tracemalloc.start()
    codes = train_pairwise(vectors, bits=8, labels=classes if is_labelled else None).codes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert codes.shape == (100_000, 8) and peak < 100e6
    assert KNeighborsClassifier(3).fit(codes[:300], classes[:300]).score(codes[-300:], classes[-300:]) > 0.95


@pytest.mark.parametrize("has_diagonal", [True, False])
def test_dense_affinities_put_similar_items_close(has_diagonal):
    kernel = np.exp(-((DISTANCES / DISTANCES.mean()) ** 2)) - (not has_diagonal) * np.eye(200)
    assert correlation(train_pairwise(None, bits=24, affinities=kernel).codes, DISTANCES) > 0.85


def test_stretching_a_kernel_of_little_contrast_brings_its_classes_together(monkeypatch):
    points, classes = make_blobs(300, 300, centers=10, cluster_std=20, random_state=0)
    kernel = np.exp(-(squares := cdist(points, points, "sqeuclidean")) / squares.mean())

    def distance_within_classes():
        return hamming(train_pairwise(None, bits=16, affinities=kernel).codes)[
            classes[:, None] == classes
        ].mean()

    stretched = distance_within_classes()
    monkeypatch.setattr("edgehash.hashing.pairwise.matrices.LEAST_SPREAD", 0)
    assert stretched < 0.95 * distance_within_classes()


@pytest.mark.parametrize("kernel", [np.eye(6), np.array([[1, 0, -1], [0, 0, 0], [-1, 0, 1]])])
def test_kernels_with_no_contrast_or_an_item_at_the_mean_get_distinct_codes(kernel):
    assert len(np.unique(train_pairwise(None, bits=4, affinities=kernel).codes, axis=0)) == len(kernel)


@pytest.mark.parametrize(("name", "mode"), [("distances", "distance"), ("affinities", "connectivity")])
def test_a_neighbour_graph_keeps_neighbours_near_and_the_rest_apart(name, mode):
    graph = kneighbors_graph(POINTS, 8, mode=mode)
    apart = hamming(train_pairwise(None, bits=32, **{name: graph}).codes)
    assert apart[graph.nonzero()].mean() < 7 and apart.mean() > 13


def test_a_stored_zero_is_a_known_pair_and_an_item_without_pairs_is_noted(caplog):
    pairs = coo_array(([0.0, 8.0], ([0, 1], [1, 2])), shape=(4, 4))
    apart = hamming(train_pairwise(None, bits=8, distances=pairs, scale=1).codes)
    assert (apart[0, 1], apart[1, 2]) == (0, 8)
    assert "first row 3" in caplog.text


def test_alpha_rises_until_the_balance_is_met_and_a_miss_is_reported(monkeypatch, caplog):
    lopsided = make_blobs([170, 31], 5, random_state=0)[0]
    met = train_pairwise(lopsided, bits=8, balance=0.5)
    assert met.balance_met and met.alpha > 0.1 and set(met.codes.sum(axis=0)) <= {100, 101}

    monkeypatch.setattr(sweeps, "ALPHA_RAISES", 1)
    missed = train_pairwise(lopsided, bits=8, balance=0.5)
    assert not missed.balance_met and missed.alpha == 0.4 and "not met" in caplog.text


@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_the_unit_of_the_vectors_does_not_matter(factor):
    assert correlation(train_pairwise(POINTS * factor, bits=24).codes, DISTANCES) > 0.8


def test_more_bits_than_items():
    codes = train_pairwise(
        None, bits=40, distances=np.array([[0, 1, 4], [1, 0, 3], [4, 3, 0]]), scale=5
    ).codes
    assert np.abs(hamming(codes)[np.triu_indices(3, 1)] - [5, 20, 15]).max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distances": DISTANCES[:, :5]}, r"shape \(200, 5\).*square"),
        ({"distances": DISTANCES[:9, :9]}, "9 rows for 200 vectors"),
        ({"distances": with_entry(1)}, r"not symmetric: \(3, 7\) is 1,"),
        ({"affinities": csr_array(with_entry(1))}, r"not symmetric: \(7, 3\) .* \(3, 7\) is 1$"),
        ({"distances": with_entry(np.nan)}, "nan at row 3, column 7"),
        ({"distances": csr_array(with_entry(np.inf))}, "inf at row 3, column 7"),
        ({"distances": DISTANCES + 0j}, "complex"),
        ({"distances": 0 * DISTANCES}, "must be positive"),
        ({"distances": np.exp(-DISTANCES)}, "as affinities"),
        ({"distances": csr_array(np.eye(200))}, "no pair"),
        ({"distances": DISTANCES, "labels": CLASSES[:200]}, "only one"),
        ({"labels": CLASSES}, "each of 200"),
        ({"labels": np.zeros(200)}, "at least 2"),
        ({"labels": np.arange(200)}, "must share"),
        ({"labels": [1, 2, None, 1] * 50}, "row 2 is missing"),
        ({"labels": [1, np.nan, 2, 1] * 50}, "row 1 is missing"),
        ({"metric": "dot"}, "dot"),
        ({"p": 0}, "p must"),
        ({"alpha": -1}, "alpha must"),
        ({"balance": 0.6}, "balance must"),
        ({"scale": np.nan}, "scale must"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        train_pairwise(POINTS, bits=8, **options)
