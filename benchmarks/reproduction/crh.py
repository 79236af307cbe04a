"""The second paper's Figure 2: mAP among 10,000 coded items, for a batch of 500 queries that comes later."""

import numpy as np

from benchmarks.codes import mean_average_precision
from benchmarks.common import true_neighbors
from benchmarks.reproduction.methods import fit
from benchmarks.reproduction.study import SETS, each
from edgehash import ContinuousHasher

ITEMS, QUERIES = 10_000, 500
LENGTHS, NEIGHBORS = (8, 16, 32, 64), (10, 25, 50, 100, 200)
FIXED_LENGTH, FIXED_NEIGHBORS = LENGTHS.index(16), NEIGHBORS.index(100)
CRH = {
    "CRH on ITQ": ("ITQ", False),
    "Literal CRH on ITQ": ("ITQ", True),
    "CRH on neighbors": ("neighbors", False),
}
METHODS = "LSH", "SH", "ITQ", "RMMH", "neighbors", *CRH


def precisions(method, bits, items, queries, truth):
    """(2, NEIGHBORS): with the queries' encoder fitted afresh on them, and with the items' encoder kept.

    CRH never has the items' encoder, so its two rows are the same.
    """
    source, is_literal = CRH.get(method, (method, False))
    encode = fit(source, items, bits)
    codes = encode(items)
    if method in CRH:
        coded = 2 * [ContinuousHasher(literal=is_literal).fit(items, codes).partial_fit(queries).codes_]
    else:
        coded = fit(method, queries, bits, seed=1)(queries), encode(queries)
    return [[mean_average_precision(batch, codes, truth[:, :k]) for k in NEIGHBORS] for batch in coded]


def run(study):
    curves = {}
    for title in "MNIST", "CIFAR-10":
        items, queries = np.split(study.labelled(SETS[title])[0][: ITEMS + QUERIES], [ITEMS])
        inputs = items, queries, true_neighbors(items, queries, max(NEIGHBORS))
        found = study.scores(f"crh {title}", precisions, METHODS, LENGTHS, *inputs)
        for row, protocol in enumerate(("refitted", "encoder kept")):
            curves[f"{title}, {protocol}"] = {method: values[:, row] for method, values in found.items()}
    by_bits = each(curves, lambda values: values[:, FIXED_NEIGHBORS])
    by_neighbors = each(curves, lambda values: values[FIXED_LENGTH])
    rows = [
        ("bits", LENGTHS, "mAP of 100 neighbours", by_bits),
        ("true neighbours", NEIGHBORS, "mAP at 16 bits", by_neighbors),
    ]
    study.plot("crh", rows)
    study.table("crh", each(by_bits, np.mean), ".3f")
