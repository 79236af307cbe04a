"""One query as a whole process: `edgehash search` beside a script that loads and searches a FAISS index."""

import subprocess
import sys
from pathlib import Path

import faiss
import numpy as np

import edgehash
from benchmarks import million
from benchmarks.common import race
from benchmarks.patches import patch_queries

SCRIPT = "import sys, faiss, numpy; print(faiss.read_index(sys.argv[1]).search(numpy.load(sys.argv[2]), 10))"


def run(bench):
    work, rows = bench.ours, []
    np.save(query := work / "query.npy", patch_queries(1))
    small = edgehash.export(
        million.model(bench), million.vectors(bench)[:10_000], work / "10k", overwrite=True
    )
    for count, bundle in ((10_000, small), (million.MILLION, million.bundle(bench))):
        peer = faiss.index_factory(128, "PQ32x4fs")
        peer.train(million.vectors(bench)[:4000])
        peer.add(million.vectors(bench)[:count])
        faiss.write_index(peer, str(work / "peer.faiss"))
        commands = (
            [Path(sys.executable).with_name("edgehash"), "search", bundle, query],
            [sys.executable, "-c", SCRIPT, work / "peer.faiss", query],
        )
        ours, theirs = race(
            *(lambda c=c: subprocess.run(c, check=True, capture_output=True) for c in commands), rounds=20
        )
        rows.append([f"{count:,}", f"{1e3 * ours:.0f} ms", f"{1e3 * theirs:.0f} ms", f"{theirs / ours:.2f}x"])
    bench.table("cold-search", ["Items", "`edgehash search`", "FAISS script", "Our speed-up"], rows)
