"""The recall that fitting an encoder to existing codes predicts, against the recall that it then gets."""

import numpy as np

from benchmarks.baselines.itq import itq
from benchmarks.codes import coder, nearest_codes
from benchmarks.common import FOUR_SETS, recall, true_neighbors
from edgehash.hashing.adopt import fit_adopted_encoder

BITS, SAMPLES = 128, (1000, 5000)


def run(bench):
    rows = []
    for name in FOUR_SETS:
        base, queries = bench.load(name)
        truth, lost = true_neighbors(base, queries), itq(base[-10_000:], BITS, np.random.default_rng(0))
        codes = lost(base)
        for size in SAMPLES:
            adopted = fit_adopted_encoder(base[:size], codes[:size], items=len(base))
            measured = (
                recall(nearest_codes(encode(queries), codes, 10), truth)
                for encode in (coder(adopted.encoder), lost)
            )
            rows.append(
                (name, f"{size:,}", adopted.method, *(f"{r:.3f}" for r in (adopted.recall, *measured)))
            )
    header = "Data", "Sample", "Method", "Predicted", "Measured", "With the lost encoder"
    bench.table("adopted-recall", header, rows)
