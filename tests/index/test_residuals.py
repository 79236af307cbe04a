import numpy as np
import pytest
from scipy.spatial.distance import cdist

import edgehash
from edgehash import Index
from edgehash.bundling import partitions
from tests.conftest import train_as

EXPORTED = 5000


@pytest.fixture(scope="module")
def islands():
    """(items, queries), in many tight clusters, where a centre says much about its items."""
    rng = np.random.default_rng(0)
    points = 6 * rng.normal(size=(100, 24))[rng.integers(100, size=6100)] + rng.normal(size=(6100, 24))
    return np.split(points.astype(np.float32), [6000])


@pytest.fixture(
    scope="module",
    params=[
        ("weighted", "euclidean", False),
        ("weighted", "cosine", False),
        ("weighted", "euclidean", True),
        ("product", "euclidean", False),
    ],
)
def pair(request, islands, tmp_path_factory):
    """The same items coded directly, and as residuals with a sixth of them in the journal."""
    (kind, metric, rerank), items, folder = request.param, islands[0], tmp_path_factory.mktemp("residuals")
    model = train_as(kind, items, bits=32, metric=metric, effort=0.2)
    direct = Index(edgehash.export(model, items, folder / "direct"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(partitions, "FEWEST_FOR_RESIDUALS", 0)
        patch.setattr(partitions, "RECALL_PER_GROWTH", 0)
        options = {"partitions": 200, "rerank": rerank, "groups": np.arange(EXPORTED) // 7}
        coded = Index(edgehash.export(model, items[:EXPORTED], folder / "coded", **options))
    coded.add(items[EXPORTED:])
    return direct, coded


def test_residuals_find_more_and_estimate_distances_better(pair, islands):
    items, queries = islands
    truth = cdist(queries, items, pair[0].metric)
    direct, coded = (index.search(queries, rerank=0) for index in pair)
    found = [(hits.ids[:, None] == truth.argsort()[:, :10, None]).sum() / 1000 for hits in (direct, coded)]
    assert found[1] > found[0] + 0.1
    errors = [
        abs(hits.distances - np.take_along_axis(truth, hits.ids.astype(int), axis=1))
        for hits in (direct, coded)
    ]
    assert np.median(errors[1]) < np.median(errors[0])


def test_every_kind_of_search_agrees_with_the_whole_ranking(pair, islands):
    index, queries, exact = pair[1], islands[1][:10], {"probes": "all", "rerank": 0}
    ranking = index.search(queries, len(index), **exact)
    assert (np.diff(ranking.distances) >= 0).all()
    assert np.array_equal(index.search(queries, 25, **exact).ids, ranking.ids[:, :25])
    allowed = [3, 4000, 5500]
    assert np.array_equal(
        index.search(queries, allow=allowed, rerank=0).ids.ravel(), ranking.ids[np.isin(ranking.ids, allowed)]
    )
    assert all(
        len({key // 7 if key < EXPORTED else key for key in row}) == 10
        for row in index.search(queries, by_group=True).ids
    )
    if not index.info()["rerank"]:
        radius = ranking.distances[0, 30]
        assert np.array_equal(
            index.within(queries[0], radius).ids, ranking.ids[0, ranking.distances[0] <= radius]
        )


def test_stored_items_find_themselves_and_compaction_changes_nothing(pair, islands):
    index, ids = pair[1], np.arange(0, 6000, 97)
    assert (index.search(ids=ids).ids == ids[:, None]).any(axis=1).mean() > 0.9
    before = index.search(islands[1])
    index.compact()
    assert np.array_equal(index.search(islands[1]).ids, before.ids)


def test_export_partitions_only_where_that_pays(islands, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "SMALLEST_BYTES", 0)
    noise = np.random.default_rng(0).integers(2**64, size=(6000, 1), dtype=np.uint64)
    model = edgehash.train(islands[0], bits=32, effort=0.2)
    assert Index(edgehash.export(model, islands[0], tmp_path / "islands")).info()["partitions"] == 256
    assert (
        Index(edgehash.export(edgehash.Model(64), None, tmp_path / "noise", codes=noise)).info()["partitions"]
        == 0
    )


def test_a_model_for_unlike_queries_is_partitioned_only_on_such_queries(islands, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "SMALLEST_BYTES", 0)
    items, queries = islands
    model = edgehash.train(items, bits=32, effort=0.2, queries=queries)
    assert Index(edgehash.export(model, items, tmp_path / "blind")).info()["partitions"] == 0
    assert Index(edgehash.export(model, items, tmp_path / "shown", queries=queries)).info()["partitions"] > 0
