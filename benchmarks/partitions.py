"""Recall against speed for a million patches, beside FAISS's inverted files at no fewer bytes an item.

One thread, single queries. FAISS keeps an 8-byte id with each item, and that counts, as our order does.
"""

import faiss
import matplotlib.pyplot as plt
import numpy as np

import edgehash
from benchmarks import million
from benchmarks.common import one_by_one, race, recall
from benchmarks.patches import patch_queries

FASTSCAN, RABITQ = "FAISS IVF + PQ FastScan", "FAISS IVF + RaBitQ"
LISTS = ("IVF1024", "IVF4096_HNSW32")
CODES = {  # for our bits: each family's (transform, code) settings of our bytes or a little more
    128: {
        FASTSCAN: [("OPQ24_48", "PQ24x4fs"), ("OPQ24_48", "PQ24x4fsr"), ("OPQ24_96", "PQ24x4fsr")],
        RABITQ: [("PCAR32", "RaBitQfs")],
    },
    256: {FASTSCAN: [("OPQ58_116", "PQ58x4fs"), ("OPQ58_116", "PQ58x4fsr")], RABITQ: [("RR176", "RaBitQfs")]},
}
PROBES = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)
TRAINING_ROWS = 48 * 4096  # as many as our centres are fitted to
SHARES = (0.8, 0.9, 0.99)  # of a peer's best recall, at which speeds are compared


def inverted_file(bench, transform, lists, code):
    path = bench.folder("peers") / f"{transform},{lists},{code}.faiss"
    if not path.exists():
        base = million.vectors(bench)
        index = faiss.index_factory(base.shape[1], path.stem)
        if transform.startswith("OPQ"):  # fit the rotation for 4-bit codes, not 8
            rotation = faiss.downcast_VectorTransform(index.chain.at(0))
            rotation.pq = quantiser = faiss.ProductQuantizer(rotation.d_out, rotation.M, 4)
            rotation.max_train_points = 16_384
            index.referenced_objects = [quantiser]
        index.train(base[:TRAINING_ROWS])
        index.add(base)
        faiss.write_index(index, str(path))
    return faiss.read_index(str(path)), path.stat().st_size


def curve(search, queries, truth):
    """(recall@10, seconds a query) for each number of probes."""
    points = []
    for probes in PROBES:
        run = one_by_one(search(probes), queries[:, None])
        points.append((recall(np.vstack(run()), truth), race(run, rounds=3)[0] / len(queries)))
    return points


def faiss_search(index):
    def at(probes):
        lists = faiss.extract_index_ivf(index)
        lists.nprobe = probes
        if hasattr(graph := faiss.downcast_index(lists.quantizer), "hnsw"):
            graph.hnsw.efSearch = max(8, probes)
        return lambda query: index.search(query, 10)[1]

    return at


def frontier(points):
    """The points that no other beats on both counts, by rising recall."""
    return np.array(sorted(p for p in points if not any(q[0] > p[0] and q[1] <= p[1] for q in points)))


def measure(bench, bits, queries, truth):
    """{system: (frontier, least bytes an item, fixed bytes included)}."""
    ours = edgehash.Index(million.bundle(bench, bits), threads=1)
    peers = {
        family: [
            inverted_file(bench, transform, lists, code) for transform, code in settings for lists in LISTS
        ]
        for family, settings in CODES[bits].items()
    }
    faiss.omp_set_num_threads(1)
    points = curve(lambda probes: lambda query: ours.search(query, probes=probes).ids, queries, truth)
    results = {"edgehash": (frontier(points), ours.info()["total_bytes"] / million.MILLION)}
    for family, indexes in peers.items():
        points = [point for index, _ in indexes for point in curve(faiss_search(index), queries, truth)]
        results[family] = frontier(points), min(size for _, size in indexes) / million.MILLION
    faiss.omp_set_num_threads(2)
    return results


def seconds_for(points, wanted):
    """Of the quickest setting that reaches this recall."""
    return min((seconds for found, seconds in points if found >= wanted), default=np.inf)


def run(bench):
    queries, truth = patch_queries(), million.truth(bench)[:, :10]
    figure, panels = plt.subplots(1, len(CODES), figsize=(9, 3.4), sharey=True, layout="constrained")
    rows = []
    for bits, panel in zip(CODES, panels, strict=True):
        results = measure(bench, bits, queries, truth)
        for system, (points, size) in results.items():
            panel.plot(points[:, 0], 1e-3 / points[:, 1], "o-", markersize=3, label=system)
            best = points[-1, 0]
            ratios = (
                seconds_for(points, share * best) / seconds_for(results["edgehash"][0], share * best)
                for share in SHARES
            )
            rows.append(
                [
                    system,
                    f"{size:.1f}",
                    f"{best:.3f}",
                    *("" if system == "edgehash" else f"{ratio:.1f}x" for ratio in ratios),
                ]
            )
        panel.set(title=f"{results['edgehash'][1]:.0f} bytes an item", xlabel="recall@10")
    panels[0].set(ylabel="thousand queries a second", ylim=0)
    panels[0].legend(frameon=False, fontsize=8)
    header = [
        "",
        "Bytes an item",
        "Best recall@10",
        *(f"Our speed-up at {share:.0%} of that" for share in SHARES),
    ]
    bench.table("partitions", header, rows)
    bench.plot("partitions", figure)
