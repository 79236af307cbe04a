import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import edgehash
from edgehash import InputError


def share_found(found, distances, k=10):
    return np.mean(
        [np.isin(ids, np.argsort(row)[:k]).mean() for ids, row in zip(found, distances, strict=True)]
    )


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_recall_is_that_of_the_hits_returned(metric, rerank, trained, items, queries, tmp_path):
    bundle = edgehash.export(trained("weighted", metric), items, tmp_path / "bundle", rerank=rerank)
    distances = -queries @ items.T if metric == "dot" else cdist(queries, items, metric)
    expected = share_found(edgehash.Index(bundle).search(queries).ids, distances)
    result = edgehash.evaluate(bundle, items, queries)
    assert result.recall == pytest.approx(expected, abs=0.011)  # a few scores tie
    assert result.radius_precision is None


def test_hamming_scores_are_fair_to_ties_whatever_the_row_order(trained, items, queries, tmp_path):
    model, labels, query_labels = trained("hamming", bits=8), items[:, 0] > 3, queries[:, 0] > 3
    results = []
    for name, order in (("sorted", np.argsort(items[:, 1])), ("plain", np.arange(len(items)))):
        bundle = edgehash.export(model, items[order], tmp_path / name)
        results.append(
            edgehash.evaluate(
                bundle, items[order], queries, radius=1, labels=labels[order], query_labels=query_labels
            )
        )
    for name in ("recall", "mean_average_precision", "radius_precision", "label_accuracy"):
        assert getattr(results[0], name) == pytest.approx(getattr(results[1], name))

    index = edgehash.Index(bundle)
    hamming = np.bitwise_count(index.encode(queries) ^ index.codes().T)
    rng = np.random.default_rng(0)
    shuffles = [np.argsort(hamming + rng.random(hamming.shape))[:, :10] for _ in range(40)]
    expected = np.mean([share_found(found, cdist(queries, items)) for found in shuffles])
    assert results[1].recall == pytest.approx(expected, abs=0.01)
    inside = [labels[row <= 1] == label for row, label in zip(hamming, query_labels, strict=True)]
    assert results[1].radius_precision == pytest.approx(np.mean([hits.mean() for hits in inside]))


def test_exact_label_accuracy_agrees_with_scikit_learn(bundle, items, queries):
    labels, query_labels = (np.where(rows[:, 0] > 3, "high", "low") for rows in (items, queries))
    result = edgehash.evaluate(bundle, items, queries, k=5, labels=labels, query_labels=query_labels)
    expected = KNeighborsClassifier(5).fit(items, labels).score(queries, query_labels)
    assert result.exact_label_accuracy == pytest.approx(expected)


def test_drawn_queries_do_not_find_themselves(trained, items, tmp_path):
    few = items[:300]
    bundle = edgehash.export(trained(), few, tmp_path / "bundle")
    found = [ids[ids != row][:1] for row, ids in enumerate(edgehash.Index(bundle).search(few, 2).ids)]
    result = edgehash.evaluate(bundle, few, k=1)
    assert result.held_out
    assert result.recall == pytest.approx(
        share_found(found, cdist(few, few) + 1e9 * np.eye(300), 1), abs=0.01
    )
    assert result.recall < 0.9


def test_ids_and_removals_are_followed(trained, items, queries, tmp_path):
    frame = pd.DataFrame({"sku": [f"item {row}" for row in range(len(items))], "v": list(items)})
    named = edgehash.export(trained(), frame, tmp_path / "named", ids="sku")
    edgehash.Index(named).remove(frame.sku[500:].tolist())
    plain = edgehash.export(trained(), items[:500], tmp_path / "plain")
    result = edgehash.evaluate(named, frame[::-1], queries, ids="sku")
    assert result.recall == pytest.approx(edgehash.evaluate(plain, items[:500], queries).recall)
    with pytest.raises(InputError, match=r"'item 0', which names 0 of the vectors.*--ids"):
        edgehash.evaluate(named, items, queries)


def test_a_pipeline_is_judged_after_its_steps(items, queries, tmp_path):
    stretch = np.geomspace(1, 1000, items.shape[1], dtype=np.float32)
    raw, asked = items[:400] * stretch, queries * stretch
    pipeline = make_pipeline(StandardScaler(), edgehash.FlowHasher(bits=64, effort=0.05)).fit(raw)
    bundle = edgehash.export(pipeline, raw, tmp_path / "bundle")
    with pytest.raises(InputError, match="--model"):
        edgehash.evaluate(bundle, raw, asked)
    distances = cdist(pipeline[0].transform(asked), pipeline[0].transform(raw))
    expected = share_found(edgehash.Index(bundle).search(asked).ids, distances)
    result = edgehash.evaluate(bundle, raw, asked, model=pipeline)
    assert result.recall == pytest.approx(expected, abs=0.011)


def test_a_bundle_without_an_encoder_is_asked_about_its_own_items(trained, items, tmp_path):
    encoded = edgehash.export(trained("hamming"), items[:200], tmp_path / "encoded")
    bare = edgehash.export(edgehash.Model(64), None, tmp_path / "bare", codes=edgehash.Index(encoded).codes())
    assert edgehash.evaluate(bare, items[:200]).recall == edgehash.evaluate(encoded, items[:200]).recall


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 50}, "only 49 items"),
        ({"queries": np.ones((0, 24))}, r"shape \(0, 24\)"),
        ({"queries": np.full(24, np.nan)}, "in the queries: row 0"),
        ({"queries": np.ones(24), "labels": np.arange(50)}, "--query-labels"),
    ],
)
def test_bad_requests_are_refused(options, message, trained, items, tmp_path):
    bundle = edgehash.export(trained(), items[:50], tmp_path / "bundle")
    with pytest.raises(InputError, match=message):
        edgehash.evaluate(bundle, items[:50], **options)
