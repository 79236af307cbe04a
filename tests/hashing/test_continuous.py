"""Continuous random hashing, and fitting an encoder to existing codes."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from device_sim.errors import InputError
from edgehash.hashing import continuous
from edgehash.hashing.adopt import fit_adopted_encoder
from edgehash.hashing.continuous import ContinuousHasher
from edgehash.hashing.features import unit_rows

RNG = np.random.default_rng(0)
VECTORS = np.float32(3 + RNG.normal(size=(12_000, 20)) * np.linspace(2, 0.5, 20))
CODES = (VECTORS - 3) @ RNG.normal(size=(20, 32)) > 0


def started(rows=2000, **options):
    return ContinuousHasher(**options).fit(VECTORS[:rows], CODES[:rows])


def test_the_literal_map_minimises_objective_3(monkeypatch):
    monkeypatch.setattr(continuous, "DAMPING", 0)
    anchors, batch = np.split(unit_rows(VECTORS[:300] - 3), [290])
    signs, basis = 2.0 * CODES[:290] - 1, continuous.low_rank_basis(anchors, batch, 12, 0)
    left = np.linalg.svd(np.vstack([anchors, batch]).T, full_matrices=False)[0][:, :12]
    expected = np.linalg.lstsq(signs / 32, anchors @ left @ left.T @ batch.T)[0].T
    assert np.allclose(batch @ basis @ continuous.literal_map(anchors @ basis, signs), expected, atol=1e-3)


def test_both_maps_agree_on_ideal_codes(monkeypatch):
    monkeypatch.setattr(continuous, "DAMPING", 0)
    signs = 2.0 * CODES[:300] - 1
    coordinates = signs @ np.linalg.qr(np.random.default_rng(0).normal(size=(32, 32)))[0] / np.sqrt(32)
    assert np.allclose(continuous.ideal_map(coordinates, signs), continuous.literal_map(coordinates, signs))


def test_a_long_stream_matches_the_withheld_encoder_in_bounded_memory():
    hasher = started(max_anchors=1000)
    spans = np.split(np.arange(2000, 12_000), 100)
    matches = [np.mean(hasher.partial_fit(VECTORS[rows]).codes_ == CODES[rows]) for rows in spans]
    assert np.mean(matches[:10]) > 0.95 and np.mean(matches[-10:]) > np.mean(matches[:10]) - 0.01
    assert hasher.items_ == 12_000 and len(hasher.reservoir_) == 1000
    given = np.all(np.abs(hasher.reservoir_signs_) == 1, axis=1)
    assert given.mean() == pytest.approx(2000 / 12_000, abs=0.04)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_the_frozen_map_gives_the_codes_of_the_last_batch(metric):
    hasher = started(metric=metric).partial_fit(VECTORS[-50:])
    assert np.array_equal(hasher.encoder_.project(VECTORS[-50:]) > 0, hasher.codes_)
    assert hasher.encoder_.metric == metric and np.mean(hasher.codes_ == CODES[-50:]) > 0.85


@pytest.mark.parametrize("literal", [False, True])
def test_one_row_batches_and_rank_deficient_anchors(literal):
    line, codes = np.outer(np.arange(-5, 5) + 0.5, np.ones(20)), np.repeat([[0] * 8, [1] * 8], 5, axis=0)
    hasher = ContinuousHasher(literal=literal).partial_fit(line, codes)
    assert hasher.partial_fit(np.zeros((1, 20))).codes_.shape == (1, 8)
    assert hasher.partial_fit(np.zeros((0, 20))).codes_.shape == (0, 8)
    assert hasher.partial_fit(np.ones((1, 20))).codes_.tolist() == [[1] * 8]
    assert hasher.partial_fit(-np.ones((1, 20))).codes_.tolist() == [[0] * 8]


def test_further_coded_items_improve_the_map():
    hasher = started(rows=10)
    assert np.mean(hasher.transform(VECTORS) == CODES) < 0.8
    hasher.partial_fit(VECTORS[10:2000], 2 * CODES[10:2000] - 1)
    assert np.mean(hasher.transform(VECTORS) == CODES) > 0.95


def test_a_refused_batch_changes_nothing():
    hasher = started(metric="cosine")
    twin = clone(hasher).fit(VECTORS[:2000], CODES[:2000])
    for arguments, message in [
        ((VECTORS[:3] * [[1], [np.nan], [1]],), "row 1 holds nan"),
        ((VECTORS[:3] * [[1], [1], [0]],), "row 2 is a zero vector"),
        ((VECTORS[:3, :5],), "5 dimensions, not 20"),
        ((VECTORS[:3], CODES[:3, :8]), "8 bits, not 32"),
        ((VECTORS[:3], CODES[:2]), r"shape \(2, 32\)"),
        ((VECTORS[:3], np.full((3, 32), 200)), "holds 200"),
    ]:
        with pytest.raises(InputError, match=message):
            hasher.partial_fit(*arguments)
    one, other = (each.partial_fit(VECTORS[-9:]).encoder_.weights for each in (hasher, twin))
    assert np.array_equal(one, other)


def test_it_needs_codes_and_sound_options_to_start():
    with pytest.raises(NotFittedError):
        ContinuousHasher().transform(VECTORS)
    with pytest.raises(InputError, match="existing codes"):
        ContinuousHasher().partial_fit(VECTORS)
    for name, value in ("share", 0), ("max_anchors", 0), ("rank", 1.5), ("metric", "l1"):
        with pytest.raises(InputError, match=name):
            started(**{name: value})
    with pytest.raises(InputError, match="seed must"):
        started(random_state=-1)


def test_adopting_predicts_the_recall_of_a_new_embedding_over_old_codes():
    new = np.float32(VECTORS @ np.linalg.qr(np.random.default_rng(1).normal(size=(50, 20)))[0].T)
    items, queries = new[:-300], new[-300:]
    adopted = fit_adopted_encoder(items[:3000], CODES[:3000], items=len(items))
    found = cdist(adopted.encoder.project(queries) > 0, CODES[:-300], "hamming").argsort(kind="stable")[
        :, :10
    ]
    truth = cdist(queries, items).argsort()[:, :10]
    assert adopted.recall == pytest.approx((found[:, :, None] == truth[:, None]).any(axis=2).mean(), rel=0.25)
    assert adopted.recall < adopted.recalls[adopted.method] == max(adopted.recalls.values())


def test_bits_need_not_split_at_the_mean():
    codes = VECTORS[:, :8] > 4
    assert np.mean(ContinuousHasher().fit(VECTORS, codes).transform(VECTORS) == codes) > 0.95


def test_adopting_takes_ridge_for_bits_that_lie_outside_the_decomposition():
    rng = np.random.default_rng(0)
    vectors = np.float32(rng.normal(size=(3000, 100)) * np.linspace(1, 0.8, 100))
    codes = vectors[:, -16:] > 0
    adopted = fit_adopted_encoder(vectors, codes)
    assert adopted.method == "ridge" and np.mean((adopted.encoder.project(vectors) > 0) == codes) > 0.93


def test_adopting_codes_of_other_items_predicts_no_recall():
    assert fit_adopted_encoder(VECTORS[:1000], CODES[1000:2000]).recall < 0.03


def test_adopting_refuses_a_useless_sample():
    with pytest.raises(InputError, match="at least 100"):
        fit_adopted_encoder(VECTORS[:99], CODES[:99])
    with pytest.raises(InputError, match="all the same"):
        fit_adopted_encoder(VECTORS[:200], np.ones((200, 8)))
    with pytest.raises(InputError, match="seed must"):
        fit_adopted_encoder(VECTORS[:200], CODES[:200], seed=-1)
