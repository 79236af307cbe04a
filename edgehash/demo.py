"""The whole job on scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak)."""

import tempfile
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table
from sklearn.datasets import load_digits

import edgehash

BITS, QUERIES, DEVICE = 64, 200, "ios-extension"


def run_demo(output: str | None = None) -> None:
    if output and Path(output).exists() and any(Path(output).iterdir()):
        raise edgehash.InputError(f"{output} is not empty; the demo needs a folder of its own")
    digits = np.random.default_rng(0).permutation(load_digits().data.astype(np.float32))
    queries, items = digits[:QUERIES], digits[QUERIES:]
    table = Table("scoring", "bytes an item", "recall@10", "query 0's nearest", box=None, pad_edge=False)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(output or temporary)
        for scoring in ("hamming", "weighted"):
            model = edgehash.train(items, folder / f"{scoring}.model", bits=BITS, scoring=scoring)
            bundle = edgehash.export(model, items, folder / scoring)
            recall = edgehash.evaluate(bundle, items, queries).recall
            nearest = edgehash.Index(bundle).search(queries[0], k=5).ids
            table.add_row(scoring, str(BITS // 8), f"{recall:.3f}", " ".join(map(str, nearest)))
        simulation = edgehash.simulate(bundle, queries, device=DEVICE, latency="10ms")

    print(
        f"{len(items):,} handwritten digits of {items[0].nbytes} bytes each, and {QUERIES} more as queries\n"
    )
    Console().print(table)
    print()
    edgehash.show(simulation)
