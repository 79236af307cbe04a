"""Figure 1: precision within Hamming radius 3, with 1,000 training rows as the items and 1,000 queries."""

import numpy as np

from benchmarks.baselines.parts import squared_distances
from benchmarks.codes import hamming_distances
from benchmarks.reproduction.methods import HAMMING, fit
from benchmarks.reproduction.study import SETS, each

ROWS, RADIUS, LENGTHS = 1000, 3, (8, 12, 16, 24, 32)
NEAR = 0.05  # the share of the training pairs that lie within the true neighbours' threshold


def precision_and_recall(method, bits, items, queries, is_true):
    """Over all the pairs retrieved. Retrieving nothing scores zero."""
    encode = fit(method, items, bits)
    is_found = hamming_distances(encode(queries), encode(items)) <= RADIUS
    hits = np.sum(is_found & is_true)
    return hits / max(is_found.sum(), 1), hits / is_true.sum()


def run(study):
    curves = {}
    for title, name in SETS.items():
        items, queries = np.split(study.labelled(name)[0][: 2 * ROWS], 2)
        threshold = np.quantile(squared_distances(items, items)[np.triu_indices(ROWS, 1)], NEAR)
        inputs = items, queries, squared_distances(queries, items) <= threshold
        curves[title] = study.scores(f"radius {name}", precision_and_recall, HAMMING, LENGTHS, *inputs)
    precision, recall = each(curves, lambda pairs: pairs[:, 0]), each(curves, lambda pairs: pairs[:, 1])
    study.plot(
        "radius",
        [("bits", LENGTHS, "precision", precision), ("bits", LENGTHS, "recall", recall)],
        sharey=True,
    )
    best_f1 = each(curves, lambda pairs: np.max(2 * pairs.prod(axis=1) / np.maximum(pairs.sum(axis=1), 1e-9)))
    study.table("radius", each(precision, np.mean) | {f"{title}, F1": f1 for title, f1 in best_f1.items()})
