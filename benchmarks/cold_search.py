"""One query as a whole process: `edgehash search` beside a script that loads and searches a FAISS index."""

import subprocess
import sys
from pathlib import Path

import faiss
import numpy as np

import edgehash
from benchmarks import million
from benchmarks.common import race, table
from benchmarks.patches import patch_queries

SCRIPT = "import sys, faiss, numpy; print(faiss.read_index(sys.argv[1]).search(numpy.load(sys.argv[2]), 10))"


def main():
    options = million.work_arguments(__doc__).parse_args()
    work, rows = options.work, []
    np.save(query := work / "query.npy", patch_queries(1))
    small = edgehash.export(million.model(work), million.vectors(work)[:10_000], work / "10k", overwrite=True)
    for count, bundle in ((10_000, small), (million.MILLION, million.bundle(work))):
        peer = faiss.index_factory(128, "PQ32x4fs")
        peer.train(million.vectors(work)[:4000])
        peer.add(million.vectors(work)[:count])
        faiss.write_index(peer, str(work / "peer.faiss"))
        commands = (
            [Path(sys.executable).with_name("edgehash"), "search", bundle, query],
            [sys.executable, "-c", SCRIPT, work / "peer.faiss", query],
        )
        ours, theirs = race(
            *(lambda c=c: subprocess.run(c, check=True, capture_output=True) for c in commands), rounds=20
        )
        rows.append([f"{count:,}", f"{1e3 * ours:.0f} ms", f"{1e3 * theirs:.0f} ms", f"{theirs / ours:.2f}x"])
    table(
        "cold-search",
        ["Items", "`edgehash search`", "FAISS script", "Our speed-up"],
        rows,
        publish=options.publish,
    )


if __name__ == "__main__":
    main()
