"""Default settings on families of ordinary data, beside FAISS's PQ at the same bytes an item."""

import tempfile
from functools import partial
from pathlib import Path

import faiss
import numpy as np

import edgehash
from benchmarks.bench import remembered
from benchmarks.common import recall
from benchmarks.families import FAMILIES

K, OWN_ITEMS = 10, 300
LEAST_RATIO, MOST_MISREPORTED, LEAST_FOUND = 0.95, 0.05, 0.98


def distances(queries, items, metric):
    """In float64, which tight clusters need."""
    queries, items = queries.astype(float), items.astype(float)
    if metric == "dot":
        return -queries @ items.T
    if metric == "cosine":
        queries, items = unit(queries), unit(items)
    centre = items.mean(axis=0)
    queries, items = queries - centre, items - centre
    return (queries**2).sum(axis=1, keepdims=True) + (items**2).sum(axis=1) - 2 * queries @ items.T


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def exact(queries, items, metric):
    return np.argsort(distances(queries, items, metric), axis=1, kind="stable")[:, :K]


def pq_recall(family, items, queries):
    """8 bits a part. Zero columns pad the vectors, so that PQ can use every byte, up to one a column."""
    truth, parts = exact(queries, items, family.metric), min(family.size, family.dimensions)
    if family.metric == "cosine":
        items, queries = unit(items), unit(queries)
    centre, width = items.mean(axis=0), -(-family.dimensions // parts) * parts
    columns = np.arange(family.dimensions) * width // family.dimensions
    padded = np.zeros((len(items), width), np.float32)
    padded[:, columns] = items - centre
    peer = faiss.ProductQuantizer(width, parts, 8)
    peer.cp.min_points_per_centroid = 1
    peer.train(padded)
    decoded = peer.decode(peer.compute_codes(padded))[:, columns] + centre.astype(float)
    metrics = ("cosine", "euclidean") if family.metric == "cosine" else (family.metric,)
    return max(recall(exact(queries, decoded, metric), truth) for metric in metrics)


def found_by_own_vector(index, vectors, ids):
    """The share that is among its own K hits, and the share that is there or tied with its very code."""
    codes, hits = index.codes(), index.search(vectors, K).ids.astype(int)  # the ids are the items' numbers
    ids = ids.astype(int)[:, None]
    return (hits == ids).any(axis=1).mean(), (codes[hits] == codes[ids]).all(axis=2).any(axis=1).mean()


def least_found(index, items, queries):
    """Of exported items, and of added ones: as they are, scaled, and shifted."""
    rows = np.random.default_rng(0).choice(len(items), OWN_ITEMS, replace=False)
    shares, new = [found_by_own_vector(index, items[rows], rows)], queries[:OWN_ITEMS]
    for vectors in (new, 0.3 * new, 3 * new, new + items.std(axis=0), new + 10 * items.std(axis=0)):
        shares.append(found_by_own_vector(index, vectors, index.add(vectors)))
    return np.min(shares, axis=0).tolist()


def measure(family, items, queries):
    model = edgehash.train(items, bits=8 * family.size, metric=family.metric)
    with tempfile.TemporaryDirectory() as folder:
        index = edgehash.Index(edgehash.export(model, items, Path(folder, "bundle")))
        info = index.info()
        return {
            "coding": info["coding"],
            "recall": recall(index.search(queries, K).ids.astype(int), exact(queries, items, family.metric)),
            "reported": model.info()["recall"],
            # Under the dot metric a vector is not its own best match.
            "found": [] if family.metric == "dot" else least_found(index, items, queries),
        }


def run(bench):
    rows, misses = [], []
    for number, family in enumerate(FAMILIES):
        items, queries = family.split()
        theirs = remembered(
            bench.folder("peers") / f"pq-{family}.json", partial(pq_recall, family, items, queries)
        )
        ours = remembered(bench.ours / f"family-{number}.json", partial(measure, family, items, queries))
        ratio, found = ours["recall"] / theirs, ours["found"]
        recalls = (f"{value:.3f}" for value in (ours["reported"], ours["recall"], theirs))
        rows.append(
            [
                *str(family).rsplit(", ", 3),
                ours["coding"],
                *recalls,
                f"{ratio:.2f}",
                *([f"{share:.2f}" for share in found] or ["", ""]),
            ]
        )
        is_misreported = abs(ours["recall"] - ours["reported"]) > MOST_MISREPORTED
        if ratio < LEAST_RATIO or is_misreported or (found and found[1] < LEAST_FOUND):
            misses.append(str(family))
    header = [
        "Family",
        "Rows x dimensions",
        "Metric",
        "Code",
        "Coding",
        "Reported",
        "Recall",
        "PQ",
        "Ratio",
        "Found",
        "Or tied",
    ]
    bench.table("robustness", header, rows)
    if misses:
        raise SystemExit(f"below the bar: {'; '.join(misses)}")
