"""recall@10 of plain Hamming codes, searched from an exported bundle, against ITQ."""

from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np

import edgehash
from benchmarks.common import FOUR_SETS, arguments, geometric_mean, load, recall, table, true_neighbors
from edgehash.hashing.itq import itq

BITS = 64, 128, 256
ITQ_ROWS = 32_768  # as FAISS takes


def itq_projections(base, bits):
    """Our own ITQ, and FAISS's where it applies."""
    centre = base.mean(axis=0)
    axes = np.linalg.eigh(np.cov(base.T))[1][:, ::-1].astype(np.float32)
    weights = axes @ itq((base[:ITQ_ROWS] - centre) @ axes, bits, 50, np.random.default_rng(0))
    yield lambda vectors: (vectors - centre) @ weights
    if bits <= base.shape[1]:
        transform = faiss.ITQTransform(base.shape[1], bits, True)
        transform.train(base)
        yield transform.apply


def itq_neighbors(base, queries, bits):
    for project in itq_projections(base, bits):
        yield faiss.knn_hamming(*(np.packbits(project(x) > 0, axis=1) for x in (queries, base)), 10)[1]


def our_neighbors(base, queries, bits):
    """(ids, the least share that QPBO labelled in any round)."""
    hasher = edgehash.FlowHasher(bits=bits, scoring="hamming").fit(base)
    with TemporaryDirectory() as folder:
        edgehash.export(hasher, base, Path(folder, "bundle"))
        ids = edgehash.Index(Path(folder, "bundle")).search(queries, 10).ids
    return np.int64(ids), min(record["labelled"] for record in hasher.history_[1:])


def main():
    options = arguments(__doc__).parse_args()
    rows, ratios = [], {bits: [] for bits in BITS}
    for name in FOUR_SETS:
        base, queries = load(options.data, name)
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
    table("hamming-recall", header, rows, publish=options.publish)


if __name__ == "__main__":
    main()
