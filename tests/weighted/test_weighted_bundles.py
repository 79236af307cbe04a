"""Weighted scoring as users meet it: trained, exported, and searched by the device's kernel."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import edgehash
from edgehash.hashing.weighted import train as training
from tests.conftest import train_as

train_signs = partial(train_as, "weighted")


def blobs(rows, dimensions, seed=0, decay=0.5):
    rng, centres = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(30, dimensions))
    points = centres[rng.integers(30, size=rows)] + rng.normal(size=(rows, dimensions))
    return (points * np.arange(1, dimensions + 1) ** -decay).astype("f4")


def exact(queries, items, metric="euclidean"):
    return -(queries.astype(float) @ items.T) if metric == "dot" else cdist(queries, items, metric)


def recall(index, queries, items):
    truth = np.argsort(exact(queries, items, index.metric))[:, :10]
    return (index.search(queries, 10).ids.astype(int)[:, :, None] == truth[:, None]).sum() / truth.size


def recall_after(model, step):
    return next(record["recall"] for record in model.history if record.get("step") == step)


@pytest.fixture
def index_of(tmp_path_factory):
    return lambda model, items: edgehash.Index(
        edgehash.export(model, items, tmp_path_factory.mktemp("w") / "b")
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_off_centre_items_are_found_with_distances_in_their_own_metric(index_of, metric):
    items, queries = 40 * blobs(1500, 48) + 25, 40 * blobs(150, 48, seed=1) + 25
    model = train_signs(items, bits=64, metric=metric)
    index = index_of(model, items)
    assert index.scoring == "weighted"
    assert recall(index, queries, items) > 0.7
    assert recall(index, queries, items) == pytest.approx(model.info()["recall"], abs=0.04)

    ids, distances = index.search(queries, 10)
    true = np.take_along_axis(exact(queries, items, metric), ids.astype(int), axis=1)
    assert np.median(np.abs(distances / true - 1)) < 0.15


@pytest.mark.parametrize(
    ("rows", "dimensions", "bits"), [(300, 16, 128), (300, 4096, 128), (600, 40, 16), (600, 40, 65)]
)
def test_it_beats_hamming_scoring_on_items_that_training_never_saw(index_of, rows, dimensions, bits):
    items, queries = blobs(800, dimensions, seed=1), blobs(100, dimensions, seed=2)
    weighted, hamming = (
        recall(
            index_of(edgehash.train(blobs(rows, dimensions), bits=bits, scoring=scoring), items),
            queries,
            items,
        )
        for scoring in ("weighted", "hamming")
    )
    assert weighted > hamming + 0.03


def test_a_decoder_with_more_signs_than_rows_serves_unseen_items(index_of):
    items, queries = blobs(3000, 200, seed=1), blobs(200, 200, seed=2)
    assert recall(index_of(train_signs(blobs(125, 200), bits=128), items), queries, items) > 0.6


def test_the_ranking_of_a_few_rows_is_not_imposed_on_a_large_index(monkeypatch, index_of):
    rows, items, queries = (blobs(count, 200, seed, 0.7) for seed, count in enumerate([125, 3000, 200]))
    guessed = recall(index_of(train_signs(rows, bits=32), items), queries, items)
    monkeypatch.setattr(training, "MIN_RANKING_ROWS", 0)
    assert guessed > recall(index_of(train_signs(rows, bits=32), items), queries, items) + 0.015


def test_a_few_validation_queries_do_not_trade_signs_for_bias_bits():
    models = (train_signs(blobs(500, 48), bits=32, seed=seed) for seed in range(4))
    assert np.mean([model.encoder.quantiser.bias_bits for model in models]) < 5.5


def test_the_bias_is_learned_although_short_codes_rank_many_true_neighbours_low():
    model = train_signs(blobs(3000, 48, decay=0.3), bits=16)
    assert recall_after(model, "plain metric") > 0.275


def test_sample_queries_adapt_the_model_to_queries_unlike_the_items(index_of):
    items, queries = blobs(1500, 64), blobs(600, 64, seed=1)[:, ::-1] / 2 + 0.3
    unaware, aware = (
        recall(index_of(train_signs(items, bits=64, queries=given), items), queries[:150], items)
        for given in (None, queries[150:])
    )
    assert aware > unaware + 0.2


@pytest.mark.parametrize("offset", [0, 1000])
def test_far_out_items_are_nobodys_neighbour(index_of, offset):
    items, queries = blobs(1500, 48), blobs(200, 48, seed=1)
    axes = np.eye(48, dtype="f4")
    far = np.vstack([items[:20] * factor for factor in (4, 100, 1e12)] + [axes * 8, axes * -8, axes * 1e6])
    index = index_of(train_signs(items + offset, bits=64), np.vstack([items, far]) + offset)
    ids = index.search(queries + offset, 10).ids.astype(int)
    assert (ids >= len(items)).mean() < 0.02
    assert np.bincount(ids.ravel(), minlength=len(items) + 1)[len(items) :].max() <= 5


def test_a_code_depends_on_its_vector_alone(trained, items, index_of):
    codes = index_of(trained(), items).codes()
    np.testing.assert_array_equal(index_of(trained(), items[::-7]).codes(), codes[::-7])


def test_a_stored_item_is_found_from_its_code(trained, items, index_of):
    found = index_of(trained(), items).search(ids=np.arange(100), k=10).ids.astype(int)
    ranks = np.argsort(np.argsort(exact(items[:100], items)))
    assert np.median(np.take_along_axis(ranks, found, axis=1)) < 12


def test_every_stage_gives_the_same_model_on_any_number_of_threads(monkeypatch, index_of):
    monkeypatch.setattr(training, "PILOT_ROWS", 2500)
    rng = np.random.default_rng(4)
    # Each cluster spreads over its own few directions, which only a metric of its own can follow.
    clusters = [
        rng.normal(size=(700, 6)) @ rng.normal(size=(6, 64)) + 2 * rng.normal(size=64) for _ in range(8)
    ]
    queries, items = np.split(rng.permutation(np.vstack(clusters)).astype("f4"), [300])
    one, three = (train_signs(items, bits=32, threads=threads) for threads in (1, 3))

    np.testing.assert_array_equal(one.encoder.quantiser.parameters, three.encoder.quantiser.parameters)
    np.testing.assert_array_equal(one.encoder.weights, three.encoder.weights)
    assert one.encoder.quantiser.regions > 1
    assert recall_after(one, "local metrics") > recall_after(one, "plain metric") + 0.03
    assert recall(index_of(one, items), queries, items) == pytest.approx(one.info()["recall"], abs=0.04)


def test_steering_moves_the_signs_to_the_axes_that_tell_neighbours_apart():
    model = train_signs(blobs(5000, 96, decay=0.1), bits=32)
    assert recall_after(model, "steered") > recall_after(model, "least squares")
