"""Default settings on data unlike embeddings: recall beside PQ, the reported figure, and distances."""

import logging

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import edgehash
from benchmarks import families, robustness
from benchmarks.common import recall
from benchmarks.families import Family
from edgehash.cli import main
from tests.conftest import train_as

QUICK = (
    Family("Gaussian", families.gaussian, 300, 96, 8, "cosine"),
    Family("Tight clusters", families.clusters(30, 0.002), 2500, 2, 16),
    Family("Unscaled columns", families.unscaled, 1500, 6, 8),
    Family("One large column", families.one_large_column, 1500, 32, 8, is_sorted=True),
    Family("Uneven lengths", families.uneven_lengths, 2500, 48, 8, "dot"),
    Family("Sparse", families.sparse, 1500, 200, 8, "cosine"),
    Family("Decaying spectrum", families.decaying, 2500, 96, 8),
)


@pytest.fixture
def index_of(tmp_path_factory):
    def index(model, items, **options):
        return edgehash.Index(edgehash.export(model, items, tmp_path_factory.mktemp("o") / "b", **options))

    return index


@pytest.fixture(scope="module")
def embeddings():
    """Of unit length, with much that 64 bits cannot hold."""
    return robustness.unit(families.decaying(np.random.default_rng(0), 5300, 128)).astype("f4")


@pytest.fixture(scope="module", params=["weighted", "product"])
def model(request, embeddings):
    return train_as(request.param, embeddings[:2500], bits=64, effort=0.3)


def share_found(index, vectors, ids):
    return (index.search(vectors).ids == np.asarray(ids)[:, None]).any(axis=1).mean()


@pytest.mark.parametrize("family", QUICK, ids=str)
def test_recall_is_at_least_that_of_pq_and_as_reported(family):
    items, queries = family.split()
    figures = robustness.measure(family, items, queries)
    assert figures["recall"] >= robustness.LEAST_RATIO * robustness.pq_recall(family, items, queries)
    assert figures["reported"] == pytest.approx(figures["recall"], abs=robustness.MOST_MISREPORTED)
    assert family.metric == "dot" or figures["found"][1] >= robustness.LEAST_FOUND


@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (0.3, 0), (3, 0), (1, 0.1), (1, 1000), (1e6, 0)])
@pytest.mark.parametrize("partitions", [0, 20])
def test_unlike_items_are_found_by_their_vectors_and_ids(
    model, embeddings, index_of, factor, shift, partitions
):
    unlike = factor * embeddings[5000:] + shift
    exported = index_of(model, np.vstack([unlike, embeddings[:2500]]), partitions=partitions)
    assert share_found(exported, unlike, range(300)) >= 0.98
    index = index_of(model, embeddings[:2500], partitions=partitions, rerank=partitions > 0)
    ids = index.add(unlike)
    for _ in ("in the journal", "compacted"):
        assert (index.search(unlike, rerank=0).ids == ids[:, None]).any(axis=1).mean() >= 0.98
        assert (index.search(ids=ids, probes="all", rerank=0).ids == ids[:, None]).any(axis=1).mean() >= 0.98
        index.compact()


def test_outliers_rank_by_their_true_distance(model, embeddings, index_of):
    items, queries = np.vstack([embeddings[:2000], 4 * embeddings[2000:2500]]), embeddings[5000:]
    index = index_of(model, items)
    assert index.info()["suited"] == pytest.approx(0.8, abs=0.01)
    assert (index.search(queries).ids < 2000).all()
    ids, distances = index.search(queries, allow=range(2000, 2500), k=500)
    true = np.take_along_axis(cdist(queries, items), ids.astype(int), axis=1)
    assert np.median(np.abs(distances / true - 1)) < 0.15
    near_copies = items[2000:] + 0.5 * embeddings[2500:3000]
    assert share_found(index, near_copies, range(2000, 2500)) > 0.9


@pytest.mark.parametrize("by_group", [False, True])
def test_a_copy_comes_first_in_a_crowd_of_near_copies(embeddings, index_of, by_group):
    crowd = embeddings[0] + 0.1 * embeddings[3000:3300]
    model = train_as("weighted", embeddings[:1000], bits=128, effort=0.2)
    index = index_of(model, np.vstack([crowd, embeddings[:1000]]), groups=np.arange(1300))
    codes, everything = index.codes(), index.search(crowd, 1300).ids
    assert (codes[everything[:, 0].astype(int)] == codes[:300]).all(axis=1).mean() > 0.98
    for k in (1, 3, 20):
        assert np.array_equal(index.search(crowd, k, by_group=by_group).ids, everything[:, :k])


def test_export_add_and_info_tell_the_share_that_the_model_suits(
    model, embeddings, index_of, caplog, capsys, tmp_path
):
    caplog.set_level(logging.WARNING)
    index = index_of(model, embeddings[:1000])
    index.add(embeddings[3000:3500])
    assert (index.info()["suited"] > 0.99, index.info()["retrain"], caplog.text) == (True, False, "")

    np.save(tmp_path / "long.npy", 5 * embeddings[4000:4500])
    with pytest.raises(SystemExit):
        main(["add", str(index.path), str(tmp_path / "long.npy")])
    assert "suits 0% of these 500" in caplog.text
    assert "The model suits 7" in capsys.readouterr().err
    assert (index.info()["suited"], index.info()["retrain"]) == (pytest.approx(0.75, abs=0.01), True)
    index.remove(range(1500, 2000))
    index.compact()
    assert index.info()["suited"] > 0.99

    stale = index_of(model, 5 * embeddings[:400]).info()
    assert "suits 0% of these 400" in caplog.text
    assert (stale["suited"], stale["drift"] > 1, stale["retrain"]) == (0, True, True)


def test_a_hamming_model_tells_it_too(embeddings, index_of):
    model = edgehash.train(embeddings[:500], bits=64, scoring="hamming")
    index = index_of(model, np.vstack([embeddings[:600], 5 * embeddings[:200]]))
    assert index.info()["suited"] == pytest.approx(0.75, abs=0.02)


def test_distances_are_unbiased_from_copies_to_far_neighbours(model, embeddings, index_of):
    items, queries = embeddings[2500:5000], embeddings[5000:]
    index = index_of(model, items)
    true = np.sort(cdist(queries, items), axis=1)[:, :100]
    assert np.median(index.search(items[:300], 1).distances) < 0.15 * true[:, 0].mean()
    assert all(own in hits.ids for own, hits in enumerate(index.within(items[:300], 0)))
    np.testing.assert_allclose(
        index.search(queries, 100).distances.mean(axis=0), true.mean(axis=0), rtol=0.08
    )


def test_a_weaker_model_gets_its_share_of_a_merged_search(embeddings, index_of):
    items, queries = embeddings[:5000], embeddings[5000:]
    strong = index_of(edgehash.train(items[:2500], bits=128, effort=0.3), items[:2500])
    weak = index_of(edgehash.train(items[2500:2800], bits=64), items[2500:], ids=np.arange(2500, 5000))
    share = np.mean(
        [hit.id >= 2500 for hits in edgehash.search_together([strong, weak], queries) for hit in hits]
    )
    assert share == pytest.approx((cdist(queries, items).argsort()[:, :10] >= 2500).mean(), abs=0.08)


def test_centroids_that_only_fit_their_own_rows_serve_only_those(index_of, tmp_path):
    rows, _ = Family("", families.gaussian, 3300, 64, 8).split(100)
    edgehash.train(rows[:270], tmp_path / "model", bits=64, metric="cosine")
    codings = [index_of(tmp_path / "model", items).info()["coding"] for items in (rows[:270], rows, None)]
    assert codings == ["product", "signs", "signs"]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("bits", [40, 64, 400])
def test_product_codes_rank_as_their_decoded_vectors_do(trained, items, queries, index_of, metric, bits):
    encoder = trained("product", metric, bits).encoder
    index, product = index_of(trained("product", metric, bits), items), encoder.product
    codes = index.codes().view(np.uint8)
    decoded, penalties = np.tile(encoder.centre.astype(float), (len(items), 1)), 0
    for part, (start, stop) in enumerate(zip(product.first_rows, product.first_rows[1:], strict=False)):
        decoded[:, product.features[start:stop]] += product.centroids[start:stop, codes[:, part]].T
        penalties += product.penalties[part, codes[:, part]] * (product.refiners[part] == 0)
    asked = encoder.features(queries)
    scores = -asked @ decoded.T if metric == "dot" else cdist(asked, decoded, "sqeuclidean") + penalties
    assert recall(index.search(queries).ids, scores.argsort()[:, :10]) > 0.99


def test_reranking_product_codes_adds_to_their_precision(index_of):
    items, queries = Family("", families.clusters(10, 0.002), 1500, 16, 8).split(100)
    index, truth = (
        index_of(edgehash.train(items, bits=64), items, rerank=True),
        robustness.exact(queries, items, "euclidean"),
    )
    assert (
        recall(index.search(queries).ids, truth) > 0.98 > recall(index.search(queries, rerank=0).ids, truth)
    )


def test_decoding_within_a_region_helps_a_search_by_id(index_of):
    rng = np.random.default_rng(4)
    clusters = [
        rng.normal(size=(700, 6)) @ rng.normal(size=(6, 64)) + 2 * rng.normal(size=64) for _ in range(8)
    ]
    items = rng.permutation(np.vstack(clusters)).astype("f4")
    model, truth = train_as("weighted", items, bits=64), robustness.exact(items[:500], items, "euclidean")
    index, quantiser = index_of(model, items), model.encoder.quantiser
    bits = np.unpackbits(index.codes().view(np.uint8), axis=1, count=model.encoder.outputs, bitorder="little")
    signs = np.c_[bits, np.ones(len(bits))]
    best_linear = signs[:500] @ np.linalg.lstsq(signs, items)[0]
    assert quantiser.regions > 1
    assert (
        recall(index.search(ids=range(500)).ids, truth) > recall(index.search(best_linear).ids, truth) + 0.02
    )


def with_missing_marks(rng):
    rows = rng.normal(size=(2000, 10))
    rows[rng.random(rows.shape) < 0.003] = -9999
    return rows, rng.normal(size=(300, 10)) + 20


def shrunken_flags(rng):
    return 1.0 * (rng.random((2000, 100)) < 0.05), 0.4 * (rng.random((300, 100)) < 0.08)


def another_city(rng):
    return rng.normal([48.85, 2.35], 0.02, (2000, 2)), rng.normal([51.5, -0.12], 0.02, (300, 2))


@pytest.mark.parametrize("draw", [with_missing_marks, shrunken_flags, another_city])
def test_unlike_items_do_not_collapse_onto_the_last_centroid(index_of, draw):
    rows, unlike = draw(np.random.default_rng(4))
    index = index_of(edgehash.train(rows, effort=0.2), rows)
    assert index.info()["suited"] > 0.96
    assert share_found(index, unlike, index.add(unlike)) >= 0.98
    assert index.info()["suited"] < 0.9
    assert (index.search(unlike).distances[:, 2:] > 0).mean() > 0.95
