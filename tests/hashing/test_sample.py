import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from edgehash.hashing import sample as sampling
from edgehash.hashing.hamming import hamming_recall, pack
from edgehash.hashing.hasher import FlowHasher
from edgehash.hashing.sample import draw_sample
from edgehash.hashing.workers import workers


@pytest.fixture
def pool():
    with workers(2) as pool:
        yield pool


def restored(sample, rows):
    return rows @ sample.basis.T * sample.scale + sample.centre


def test_duplicates_never_straddle_the_validation_split(pool):
    rng = np.random.default_rng(0)
    sample = draw_sample(np.tile(rng.normal(size=(300, 6)), (5, 1)), "euclidean", None, rng, pool)
    assert len(sample.rows) + len(sample.queries) == 300
    assert cdist(sample.queries, sample.rows).min() > 1e-3


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_true_neighbours_are_those_of_the_original_space(metric, pool):
    rng = np.random.default_rng(0)
    vectors = rng.normal(1, 2, (1500, 8))
    sample = draw_sample(vectors, metric, None, rng, pool)
    rows, queries = restored(sample, sample.rows), restored(sample, sample.queries)
    to_queries, to_rows = (
        -x @ rows.T if metric == "dot" else cdist(x, rows, metric) for x in (queries, rows)
    )
    assert cdist(queries, vectors[sample.query_rows], "cosine").diagonal().max() < 1e-6
    np.fill_diagonal(to_rows, np.inf)
    assert np.mean(sample.truth == np.argsort(to_queries)[:, :10]) > 0.995
    for anchors, k in [(100, 5), (700, 20), (50, 10)]:
        assert np.mean(sample.neighbors(anchors, k, pool) == np.argsort(to_rows)[:anchors, :k]) > 0.995


def test_wide_vectors_keep_their_leading_axes(pool):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 5)) @ rng.normal(size=(5, 3000))
    sample = draw_sample(vectors, "euclidean", None, rng, pool)
    assert sample.basis.shape == (3000, 5)
    assert cdist(restored(sample, sample.rows), vectors).min(axis=1).max() < 0.01


def test_a_large_file_is_sampled_and_never_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_ROWS", 500)
    vectors = np.memmap(tmp_path / "vectors", np.uint8, "w+", shape=(1_000_000, 64))
    vectors[:] = np.random.default_rng(0).integers(256, size=vectors.shape, dtype=np.uint8)
    hasher = FlowHasher(bits=8).fit(vectors[:50])  # compiled before memory is traced
    tracemalloc.start()
    hasher.fit(vectors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.nbytes


@pytest.mark.parametrize("bits", [10, 64, 130])
def test_validation_recall_equals_a_search_over_unpacked_bits(bits, pool):
    rng = np.random.default_rng(bits)
    queries, rows = rng.normal(size=(150, bits)), rng.normal(size=(300, bits))
    truth = np.argsort(cdist(queries, rows))[:, :10]
    found = np.argsort(cdist(queries > 0, rows > 0, "hamming"), kind="stable")[:, :10]
    expected = np.mean([np.isin(wanted, got) for wanted, got in zip(truth, found, strict=True)])
    assert hamming_recall(pack(queries), pack(rows), truth, pool) == pytest.approx(expected)
