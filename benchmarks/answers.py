"""Beyond recall, on the four sets at 16 bytes: distances, search by id, and unlike items."""

import tempfile
from pathlib import Path

import numpy as np

import edgehash
from benchmarks.common import FOUR_SETS, recall, true_neighbors

OWN, ADDED = 1000, 300


def distance_ratios(index, base, queries):
    """Reported over true distance, for items that are chosen by the latter. A copy's is over the 10th's."""
    rows, nearest = np.arange(ADDED), true_neighbors(base, queries[:ADDED], 100)
    tenth = np.linalg.norm(queries[:ADDED] - base[nearest[:, 9]], axis=1)
    near_copies = base[rows] + (base[true_neighbors(base, base[rows])[:, 9]] - base[rows]) / 2

    def ratio(asked, items):
        reported = [
            index.search(query, 1, allow=[item]).distances[0]
            for query, item in zip(asked, items, strict=True)
        ]
        return np.mean(reported) / np.linalg.norm(asked - base[items], axis=1).mean()

    copies = np.median(index.search(base[rows], 1).distances) / tenth.mean()
    return (
        copies,
        ratio(near_copies, rows),
        *(ratio(queries[:ADDED], items) for items in (nearest[:, 0], nearest[:, 99], rows)),
    )


def share_found(index, vectors, ids):
    return (index.search(vectors).ids == ids[:, None]).any(axis=1).mean()


def run(bench):
    distances, stored = [], []
    for name in FOUR_SETS:
        (base, queries), model = bench.load(name), bench.ours / f"{name}.model"
        if not model.exists():
            edgehash.train(base, model)
        with tempfile.TemporaryDirectory() as folder:
            index, own = edgehash.Index(edgehash.export(model, base, Path(folder, "bundle"))), np.arange(OWN)
            distances.append([name, *(f"{ratio:.2f}" for ratio in distance_ratios(index, base, queries))])
            truth = true_neighbors(base, base[own])
            figures = [recall(hits.ids, truth) for hits in (index.search(base[own]), index.search(ids=own))]
            figures += [index.info()["suited"], share_found(index, base[own], own)]
            new, spread = queries[:ADDED], base.std(axis=0)
            unlike = (0.3 * new, 0.7 * new, 3 * new, new + spread, new + 10 * spread)
            figures.append(min(share_found(index, vectors, index.add(vectors)) for vectors in unlike))
            stored.append([name, *(f"{figure:.3f}" for figure in figures)])
    bench.table(
        "distances", ["Data", "A copy", "Halfway to the 10th", "Nearest", "100th", "Any item"], distances
    )
    header = ["Data", "Recall by vector", "Recall by id", "Suited", "Found, exported", "Found, unlike"]
    bench.table("stored-items", header, stored)
