"""recall@10 of plain Hamming codes, searched from an exported bundle, against ITQ."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import edgehash
from benchmarks.baselines.itq import faiss_itq, itq
from benchmarks.codes import nearest_codes
from benchmarks.common import FOUR_SETS, geometric_mean, recall, true_neighbors

BITS = 64, 128, 256


def itq_neighbors(base, queries, bits):
    """Those of the original recipe, and of FAISS's."""
    for train in itq, faiss_itq:
        encode = train(base, bits, np.random.default_rng(0))
        yield nearest_codes(encode(queries), encode(base), 10)


def our_neighbors(base, queries, bits):
    """(ids, the least share that QPBO labelled in any round)."""
    hasher = edgehash.FlowHasher(bits=bits, scoring="hamming").fit(base)
    with TemporaryDirectory() as folder:
        edgehash.export(hasher, base, Path(folder, "bundle"))
        ids = edgehash.Index(Path(folder, "bundle")).search(queries, 10).ids
    return np.int64(ids), min(record["labelled"] for record in hasher.history_[1:])


def run(bench):
    rows, ratios = [], {bits: [] for bits in BITS}
    for name in FOUR_SETS:
        base, queries = bench.load(name)
        truth = true_neighbors(base, queries)
        for bits in BITS:
            theirs = max(recall(found, truth) for found in itq_neighbors(base, queries, bits))
            found, labelled = our_neighbors(base, queries, bits)
            ours = recall(found, truth)
            ratios[bits].append(ours / theirs)
            rows.append(
                [name, bits, f"{theirs:.3f}", f"{ours:.3f}", f"{ours / theirs:.2f}x", f"{labelled:.2%}"]
            )
            print(*rows[-1], flush=True)
    rows += [["Geometric mean", bits, "", "", f"{geometric_mean(ratios[bits]):.2f}x", ""] for bits in BITS]
    header = ["Data", "Bits", "ITQ", "edgehash", "Ratio", "Labelled, worst round"]
    bench.table("hamming-recall", header, rows)
