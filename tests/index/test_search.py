import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

import edgehash
from device_sim import index as device
from device_sim.values import pack_bits
from edgehash import Index, InputError, Model


def hamming_bundle(folder, bits, **options):
    return edgehash.export(Model(bits.shape[1]), None, folder / "codes", codes=pack_bits(bits), **options)


def true_distances(queries, items, metric):
    return -queries @ items.T if metric == "dot" else cdist(queries, items, metric)


@pytest.mark.parametrize("length", [4, 10, 63, 64, 65, 128, 200, 256, 1024])
@pytest.mark.parametrize("partitions", [0, 7])
def test_hamming_search_equals_brute_force_with_ties_to_the_lower_id(
    tmp_path, each_runtime, length, partitions
):
    rng = np.random.default_rng(length)
    bits, asked = rng.integers(2, size=(777, length)), rng.integers(2, size=(5, length))
    ids = rng.permutation(10_000)[:777]
    index = device.Index(each_runtime, hamming_bundle(tmp_path, bits, ids=ids, partitions=partitions))
    distances = (asked[:, None] != bits).sum(axis=2)
    order = np.lexsort((np.broadcast_to(ids, distances.shape), distances))
    for k in (1, 10, 777):
        hits = index.search(codes=pack_bits(asked), k=k, probes="all")
        assert np.array_equal(hits.ids, ids[order[:, :k]])
        assert np.array_equal(hits.distances, np.take_along_axis(distances, order[:, :k], axis=1))


def test_hamming_distances_equal_those_of_faiss(tmp_path):
    bits = np.random.default_rng(0).integers(2, size=(20_000, 128))
    codes, peer = pack_bits(bits), faiss.IndexBinaryFlat(128)
    peer.add(codes.view(np.uint8))
    hits = Index(hamming_bundle(tmp_path, bits)).search(codes=codes[:300], k=100)
    assert np.array_equal(hits.distances, peer.search(codes[:300].view(np.uint8), 100)[0])


def test_padding_never_counts(tmp_path):
    codes = np.array([[0], [2**64 - 1]], np.uint64)
    index = Index(edgehash.export(Model(10), None, tmp_path / "b", codes=codes))
    assert index.search(codes=codes[1]).distances.tolist() == [0, 10]


@pytest.mark.parametrize(
    ("metric", "bits"), [("euclidean", 64), ("euclidean", 200), ("cosine", 64), ("dot", 64)]
)
def test_weighted_distances_follow_the_documented_formula(trained, items, queries, tmp_path, metric, bits):
    model = trained("weighted", metric, bits)
    index, encoder = Index(edgehash.export(model, items, tmp_path / "b")), model.encoder
    unpacked = np.unpackbits(index.codes().view(np.uint8), axis=1, bitorder="little").astype(float)
    width = encoder.quantiser.bias_bits
    levels = unpacked[:, unpacked.shape[1] - width :] @ 2.0 ** np.arange(width)
    bias = encoder.quantiser.bias_low + levels * encoder.quantiser.bias_step
    features = encoder.features(queries)
    own = -features @ encoder.centre if metric == "dot" else ((features - encoder.centre) ** 2).sum(axis=1)
    expected = own[:, None] + bias - encoder.project(queries) @ (2 * unpacked[:, : encoder.outputs] - 1).T

    hits = index.search(queries, 20)
    raw = np.take_along_axis(expected, hits.ids.astype(int), axis=1)
    estimates = {"euclidean": hits.distances**2, "cosine": 2 * hits.distances, "dot": hits.distances}[metric]
    # Each query calibrates them in its own way.
    assert np.median([np.corrcoef(*pair)[0, 1] for pair in zip(raw, estimates, strict=True)]) > 0.99
    truth = true_distances(queries, items, metric)
    errors = hits.distances - np.take_along_axis(truth, hits.ids.astype(int), axis=1)
    assert np.abs(errors).mean() < 0.5 * truth.std()


@pytest.mark.parametrize("kind", ["weighted", "product"])
@pytest.mark.parametrize("bits", [64, 200])
def test_the_screen_gives_exactly_what_scoring_every_code_does(
    trained, items, queries, tmp_path, each_runtime, kind, bits
):
    folder = edgehash.export(trained(kind, bits=bits), items, tmp_path / "b")
    index = device.Index(each_runtime, folder)
    centre = items.mean(axis=0, keepdims=True)
    asked = np.vstack([queries, items[:5], centre, centre + 1e-3 * queries[:3], 1000 * queries[:3]])
    everything = Index(folder).search(asked, len(items))  # with no limit, the screen passes all
    for k in (1, 10, 100):
        batched = index.search(asked, k)
        assert np.array_equal(batched.ids, everything.ids[:, :k])
        assert np.array_equal(batched.distances, everything.distances[:, :k])
        assert np.array_equal([index.search(query, k).ids for query in asked], batched.ids)


def test_every_vector_width_encodes_the_same_codes(bundle, items, each_runtime):
    assert np.array_equal(device.Index(each_runtime, bundle).encode(items), Index(bundle).codes())


def test_only_real_hits_come_back(model, items, queries, tmp_path):
    index = Index(edgehash.export(model, items[:3], tmp_path / "b"))
    assert sorted(index.search(queries[0], 5).ids) == [0, 1, 2]
    index.remove([0, 1, 2])
    assert index.search(queries, 5).ids.shape == (len(queries), 0)


def test_query_shapes(bundle, queries):
    index = Index(bundle)
    assert [index.search(asked).ids.shape for asked in (queries[0], queries[:1], queries[:0])] == [
        (10,),
        (1, 10),
        (0, 10),
    ]
    with pytest.raises(InputError, match=r"\(2, 3, 24\)"):
        index.search(queries[:6].reshape(2, 3, 24))
    with pytest.raises(InputError, match=r"\(24,\).*\(30, 23\)"):
        index.search(queries[:, 1:])


def test_number_types_and_layouts_give_the_same_result(bundle, queries):
    index, asked = Index(bundle), np.abs(queries).round()
    forms = [asked.astype(kind) for kind in ("u1", "f2", "f8", ">f4")]
    forms += [
        np.asfortranarray(asked),
        np.repeat(asked, 2, axis=1)[:, ::2],
        asked.tolist(),
        scipy.sparse.csr_array(asked),
    ]
    for form in forms:
        assert np.array_equal(index.search(form).ids, index.search(asked).ids)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_value_that_cannot_be_computed_with_is_refused_with_its_row(bundle, items, bad):
    asked = items[:400].copy()
    asked[321, 5] = bad
    for use in (Index(bundle).search, Index(bundle).add):
        with pytest.raises(InputError, match="row 321"):
            use(asked)
    assert len(Index(bundle)) == len(items)


def test_a_zero_vector_has_no_cosine(trained, items, tmp_path):
    index = Index(edgehash.export(trained(metric="cosine"), items, tmp_path / "b"))
    with pytest.raises(InputError, match=r"row 1.*zero vector"):
        index.search([items[0], 0 * items[0]])


@pytest.mark.parametrize(
    "option", [{"k": 0}, {"k": 2.5}, {"k": 10**9}, {"probes": 0}, {"rerank": 4}, {"deadline": -1}]
)
def test_bad_options_are_refused_by_name(bundle, queries, option):
    with pytest.raises(InputError, match=next(iter(option))):
        Index(bundle).search(queries, **option)


@pytest.mark.parametrize("partitions", [0, 100])
def test_a_selective_filter_gets_exactly_its_ids(tmp_path, partitions):
    bits = np.random.default_rng(0).integers(2, size=(100_000, 64))
    index = Index(hamming_bundle(tmp_path, bits, partitions=partitions))
    hits = index.search(codes=pack_bits(bits[:2]), allow=[5, 99_999, 31_415, 10**7], probes=1)
    assert np.array_equal(np.sort(hits.ids), [[5, 31_415, 99_999]] * 2)


def test_a_filter_follows_changes(bundle, items):
    index, allowed = Index(bundle), edgehash.Filter([1, 2, 2000])
    assert set(index.search(items[0], allow=allowed).ids) == {1, 2}
    index.add(items[:2])
    index.remove(1)
    assert set(index.search(items[0], allow=allowed).ids) == {2, 2000}
    assert len(index.search(items[0], allow=[]).ids) == 0


def test_the_radius_is_inclusive(bundle, queries, items):
    index = Index(bundle)
    everything = index.search(queries[0], len(items))
    for radius in (0, *everything.distances[[0, 5, 500, -1]]):
        assert np.array_equal(
            index.within(queries[0], radius).ids, everything.ids[everything.distances <= radius]
        )


def test_a_stored_item_finds_itself_and_its_neighbours(bundle, items):
    index = Index(bundle)
    by_id, by_vector = index.search(ids=range(50)), index.search(items[:50])
    assert (by_id.ids == np.arange(50)[:, None]).any(axis=1).all()
    assert np.mean([np.isin(a, b).mean() for a, b in zip(by_id.ids, by_vector.ids, strict=True)]) > 0.6
    with pytest.raises(InputError, match="id 7777"):
        index.search(ids=7777)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("partitions", [0, 30])
@pytest.mark.parametrize("kind", ["weighted", "product"])
def test_reranked_distances_belong_to_their_ids(trained, items, queries, tmp_path, kind, metric, partitions):
    options = {"rerank": True, "partitions": partitions}
    index = Index(edgehash.export(trained(kind, metric), items[:1000], tmp_path / "b", **options))
    index.add(items[1000:1500])
    index.compact()
    index.add(items[1500:])
    index.remove(index.add(queries))
    assert metric == "dot" or index.search(ids=[3, 1200, 1900], k=1).ids.ravel().tolist() == [3, 1200, 1900]
    hits, truth = index.search(queries), true_distances(queries, items, metric)
    assert np.allclose(
        hits.distances, np.take_along_axis(truth, hits.ids.astype(int), axis=1), atol=0.05 * truth.std()
    )
    assert (np.diff(hits.distances) >= 0).all()

    def recall(found):
        return np.mean(
            [
                np.isin(row, nearest).mean()
                for row, nearest in zip(found.ids, truth.argsort()[:, :10], strict=True)
            ]
        )

    assert recall(hits) > max(0.95, recall(index.search(queries, rerank=0)))


@pytest.mark.parametrize("partitions", [0, 20])
def test_groups_give_distinct_documents(model, items, queries, tmp_path, partitions):
    groups = [f"document {row % 37}" if row % 50 else None for row in range(len(items))]
    index = Index(edgehash.export(model, items, tmp_path / "b", groups=groups, partitions=partitions))
    ranked = index.search(queries, len(items), probes="all").ids
    for hits, ranking in zip(index.search(queries, 12, by_group=True, probes="all").ids, ranked, strict=True):
        best = {}
        for row in ranking:
            best.setdefault(groups[row] or row, row)
        assert hits.tolist() == list(best.values())[:12]
    assert index.search(queries, 70, by_group=True, probes=1).ids.shape == (len(queries), 70)


def test_partitions_keep_the_recall_of_the_full_scan(model, items, tmp_path):
    index = Index(edgehash.export(model, items[:1500], tmp_path / "b", partitions=60))
    assert 0 < index.info()["probes"] < 30
    truth = cdist(items[1500:], items[:1500]).argsort()[:, :10]
    probed, full, hasty = (
        (index.search(items[1500:], probes=probes).ids[:, None] == truth[:, :, None]).sum() / truth.size
        for probes in (None, "all", 1)
    )
    assert hasty < full - 0.01 <= probed


def test_a_deadline_marks_what_it_cuts_short(tmp_path):
    codes = np.random.default_rng(0).integers(2**64, size=(200_000, 1), dtype=np.uint64)
    index = Index(edgehash.export(Model(64), None, tmp_path / "b", codes=codes))
    cut, whole = (index.search(codes=codes[-2:], deadline=seconds) for seconds in (0, 1000))
    assert (cut.partial, whole.partial) == (True, False)
    assert cut.ids.shape == (2, 10)
    assert cut.distances.min() > 0 == whole.distances[:, 0].max()
    assert np.array_equal(Index(index.path, window=100_000).search(codes=codes[-2:]).ids, whole.ids)


def test_threads_share_an_index(bundle, items):
    index = Index(bundle, threads=4)
    expected = Index(bundle, threads=1).search(items).ids
    assert np.array_equal(index.search(items).ids, expected)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal([hits.ids for hits in pool.map(index.search, items)], expected)


def search_in_worker(bundle, items):
    return Index(bundle, threads=2).search(items)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_can_be_forked_after_training(bundle, items):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        hits = pool.apply_async(search_in_worker, (bundle, items)).get(timeout=60)
    assert np.array_equal(hits.ids, Index(bundle).search(items).ids)


def test_bundles_with_different_models_are_searched_as_one(trained, items, queries, tmp_path):
    halves = {
        "catalogue": Index(edgehash.export(trained("weighted"), items[:1000], tmp_path / "a")),
        "notes": Index(
            edgehash.export(trained("hamming"), items[1000:], tmp_path / "b", ids=range(1000, 2000))
        ),
    }
    hits = edgehash.search_together(halves, items[[3, 1003]], k=20)
    for row, own in zip(hits, [("catalogue", 3), ("notes", 1003)], strict=True):
        assert own in [(hit.bundle, hit.id) for hit in row]
    merged = [[hit.id for hit in row] for row in edgehash.search_together(halves, queries)]
    weaker = Index(edgehash.export(trained("hamming"), items, tmp_path / "whole")).search(queries).ids
    truth = cdist(queries, items).argsort()[:, :10, None]
    assert (truth == np.array(merged)[:, None]).sum() > (truth == weaker[:, None]).sum()

    other = edgehash.export(trained(metric="dot"), items, tmp_path / "c")
    with pytest.raises(InputError, match="dot and euclidean"):
        edgehash.search_together([tmp_path / "a", other], queries)


def test_bit_counts_are_never_merged_with_distances(trained, items, tmp_path):
    bare = edgehash.export(Model(64, trained("hamming").encoder), items[:5], tmp_path / "bare")
    with pytest.raises(InputError, match="bare only counts bits"):
        edgehash.search_together([edgehash.export(trained(), items[:5], tmp_path / "b"), bare], items[0])


def test_a_merged_search_says_that_it_is_partial(tmp_path):
    folder = edgehash.export(Model(64), None, tmp_path / "b", codes=np.zeros((200_000, 1), np.uint64))
    for deadline, is_partial in ((0, True), (None, False)):
        [hit] = edgehash.search_together([folder], None, 1, codes=np.uint64([1]), deadline=deadline)
        assert hit.partial == is_partial
