"""The full weighted scan of a million 16-byte codes beside FAISS's, on one thread, encoding included."""

from unittest.mock import patch

import faiss

import edgehash
from benchmarks import million
from benchmarks.common import one_by_one, race
from benchmarks.patches import patch_queries
from edgehash.hashing import choice

PEERS = {"FAISS PQ FastScan": "PQ32x4fs", "FAISS OPQ + PQ": "OPQ16,PQ16np"}
BATCH, SINGLES = 200, 50


def peer(bench, recipe):
    path = bench.folder("peers") / f"{recipe}.faiss"
    if not path.exists():
        base = million.vectors(bench)
        index = faiss.index_factory(base.shape[1], recipe)
        index.train(base[:10_000])  # only its speed is measured here
        index.add(base)
        faiss.write_index(index, str(path))
    return faiss.read_index(str(path))


def product_bundle(bench):
    """Training would keep signs for these vectors."""
    path, base = bench.ours / "product", million.vectors(bench)
    if not path.exists():
        with patch.multiple(choice, signs_suffice=lambda signs, product: False, HOPELESS=0):
            model = edgehash.train(base[:30_000], scoring="weighted")
        edgehash.export(model, base, path, partitions=0)
    return path


def seconds_a_query(bench):
    """{system: (single, batched)}."""
    queries = patch_queries(BATCH)
    systems = {"edgehash": edgehash.Index(million.bundle(bench, partitions=0), threads=1)}
    systems |= {name: peer(bench, recipe) for name, recipe in PEERS.items()}
    systems["edgehash with product codes"] = edgehash.Index(product_bundle(bench), threads=1)
    systems["edgehash with partitions, the default here"] = edgehash.Index(million.bundle(bench), threads=1)
    faiss.omp_set_num_threads(1)
    searches = [lambda rows, index=index: index.search(rows, 10) for index in systems.values()]
    single = race(*(one_by_one(search, queries[:SINGLES, None]) for search in searches), rounds=7) / SINGLES
    batched = race(*(lambda search=search: search(queries) for search in searches)) / BATCH
    return dict(zip(systems, zip(single, batched, strict=True), strict=True))


def run(bench):
    results = seconds_a_query(bench)
    rows = [
        [name]
        + [
            f"{1e3 * theirs:.3f} ms" + (f", we are {theirs / ours:.2f}x" if name in PEERS else "")
            for theirs, ours in zip(seconds, results["edgehash"], strict=True)
        ]
        for name, seconds in results.items()
    ]
    bench.table("weighted-speed", ["", "Single", "In a batch"], rows)
