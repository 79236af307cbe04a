"""Each of the papers' baselines, on a property that defines it."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist, pdist
from scipy.stats import special_ortho_group
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer, normalize
from threadpoolctl import threadpool_limits

from benchmarks.baselines import agh, bre, fasthash, itq, klsh, lsh, mdsh, rmmh, spectral


@pytest.fixture
def rng():
    with threadpool_limits(1):
        yield np.random.default_rng(0)


def same_split(bit, other):
    """The share of rows on which two bits agree, whichever side is called 1."""
    return max(np.mean(bit == other), np.mean(bit != other))


def test_lsh_bits_differ_with_probability_angle_over_pi(rng):
    vectors = 5 + rng.normal(size=(20, 4))
    angles = np.arccos(1 - pdist(vectors - vectors.mean(axis=0), "cosine"))
    assert pdist(lsh.lsh(vectors, 10_000, rng)(vectors), "hamming") == pytest.approx(angles / np.pi, abs=0.02)


def test_klsh_bits_differ_with_the_angle_in_the_kernels_space(rng):
    vectors = rng.normal(size=(300, 3))
    gram = KernelCenterer().fit_transform(rbf_kernel(vectors, gamma=1 / pdist(vectors, "sqeuclidean").mean()))
    lengths = np.sqrt(gram.diagonal())
    angles = np.arccos((gram / lengths / lengths[:, None])[np.triu_indices(300, 1)])
    assert np.abs(pdist(klsh.klsh(vectors, 2000, rng)(vectors), "hamming") - angles / np.pi).mean() < 0.015


def test_spectral_hashing_takes_the_slowest_cosines_of_a_box(rng):
    box = rng.uniform(size=(5000, 2))
    vectors = box * [2.5, 1] @ special_ortho_group.rvs(2, random_state=0)
    codes = spectral.spectral_hashing(vectors, 4, rng)(vectors)
    for bit, (axis, mode) in zip(codes.T, [(0, 1), (0, 2), (1, 1), (0, 3)], strict=True):
        assert same_split(bit, np.cos(np.pi * mode * box[:, axis]) > 0) > 0.97


def test_mdsh_bits_are_signs_of_the_affinitys_eigenvectors_on_skewed_data(rng):
    vectors = rng.gamma(4, size=(800, 1))
    affinity = rbf_kernel(vectors, gamma=1 / (2 * mdsh.WIDTH**2 * vectors.var()))
    exact = np.linalg.eigh(affinity)[1][:, -2:-5:-1] > 0
    for bit, wanted in zip(mdsh.mdsh(vectors, 3, rng)(vectors).T, exact.T, strict=True):
        assert same_split(bit, wanted) > 0.98


@pytest.mark.parametrize("train", [itq.itq, itq.faiss_itq])
def test_itq_finds_the_corners_of_a_turned_cube(train, rng):
    corners = rng.choice([-1, 1], (1000, 3))
    noisy = np.pad(corners, ((0, 0), (0, 5))) + rng.normal(0, 0.1, (1000, 8))
    vectors = np.float32(noisy @ special_ortho_group.rvs(8, random_state=0))
    assert np.array_equal(pdist(train(vectors, 3, rng)(vectors), "hamming"), pdist(corners, "hamming"))


def test_a_bre_step_is_the_exact_minimiser_along_its_weight(rng):
    one, other = np.triu_indices(15, 1)
    for _ in range(20):
        (margins, slopes), rest = rng.normal(size=(2, 15)), rng.normal(-0.5, 1, len(one))
        crossings = np.sort(-margins / slopes)
        tried = [margins + step * slopes > 0 for step in (0, *crossings + 1e-9)]
        errors, *rivals = (rest + (bit[one] != bit[other]) for bit in tried)
        bre.best_step(margins, slopes, np.argsort(-margins / slopes), one, other, errors)
        assert errors == pytest.approx(rest + ((margins[one] > 0) != (margins[other] > 0)))
        assert errors @ errors == pytest.approx(min(rival @ rival for rival in rivals))


def test_bre_reconstructs_its_distances_better_than_lsh(rng):
    vectors = rng.normal(size=(200, 10))
    one, other, targets = bre.training_pairs(normalize(vectors - vectors.mean(axis=0)))
    codes = (train(vectors, 16, rng)(vectors) for train in (bre.bre, lsh.lsh))
    learned, random = (np.mean(((each[one] != each[other]).mean(axis=1) - targets) ** 2) for each in codes)
    assert learned < 0.7 * random


def test_agh_parts_two_rings_that_no_hyperplane_can(rng):
    vectors, ring = make_circles(2000, noise=0.02, factor=0.4, random_state=0)
    assert same_split(agh.one_layer_agh(vectors[:1500], 1, rng)(vectors[1500:])[:, 0], ring[1500:]) == 1


def test_both_agh_layers_are_the_smoothest_on_the_whole_anchor_graph(rng, monkeypatch):
    monkeypatch.setattr(agh, "ANCHORS", 25)
    vectors = rng.gamma(3, size=(400, 2))
    z = agh.anchor_ties(vectors, np.random.default_rng(1))(vectors)
    laplacian = np.eye(400) - z / z.sum(axis=0) @ z.T
    y = np.linalg.eigh(laplacian)[1][:, 1]

    def second_layer(threshold):
        other_threshold = (np.abs(y).sum() - threshold * np.sum(y > 0)) / np.sum(y <= 0)
        return np.abs(y) - np.where(y > 0, threshold, other_threshold)

    best = minimize_scalar(lambda threshold: second_layer(threshold) @ laplacian @ second_layer(threshold))
    first, second = agh.two_layer_agh(vectors, 2, np.random.default_rng(1))(vectors).T
    assert same_split(first, y > 0) == 1 and same_split(second, second_layer(best.x) > 0) == 1


def test_fasthash_blocks_cover_the_rows_and_are_submodular(rng):
    similar = fasthash.similarities(rng.normal(size=(300, 20)), rng)
    blocks = list(fasthash.submodular_blocks(similar, rng))
    assert set(np.hstack(blocks)) == set(range(300)) and len(blocks) < 200
    assert all(similar[np.ix_(block, block)].min() >= 0 for block in blocks)


def test_fasthash_keeps_unseen_neighbours_together_on_a_curved_manifold(rng):
    turn = rng.uniform(1, 5, 900)
    spiral = turn[:, None] * np.c_[np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)]
    is_near = pdist(spiral[600:]) < 0.5

    def precision(train):
        return is_near[pdist(train(spiral[:600], 12, rng)(spiral[600:]), "hamming") == 0].mean()

    assert precision(fasthash.fasthash) > 1.5 * precision(lsh.lsh)


def test_rmmh_halves_its_rows_with_the_widest_margin(rng, monkeypatch):
    monkeypatch.setattr(rmmh, "ROWS", 2)  # the widest margin between two points is their bisector
    vectors, unseen = rng.normal(size=(3, 5)), rng.normal(size=(500, 5))
    distances = cdist(unseen, vectors)
    bisectors = [distances[:, a] < distances[:, b] for a, b in product(range(3), repeat=2) if a != b]
    for bit in rmmh.rmmh(vectors, 6, rng)(unseen).T:
        assert any(np.array_equal(bit, side) for side in bisectors)
