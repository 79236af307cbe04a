"""The recall that fitting an encoder to existing codes predicts, against the recall that it then gets."""

import faiss
import numpy as np

from benchmarks.baselines.itq import itq
from benchmarks.codes import coder
from benchmarks.common import FOUR_SETS, arguments, load, recall, table, true_neighbors
from edgehash.hashing.adopt import fit_adopted_encoder

BITS, SAMPLES = 128, (1000, 5000)


def main(data, publish):
    rows = []
    for name in FOUR_SETS:
        base, queries = load(data, name)
        truth, lost = true_neighbors(base, queries), itq(base[-10_000:], BITS, np.random.default_rng(0))
        codes, index = lost(base), faiss.IndexBinaryFlat(BITS)
        index.add(np.packbits(codes, axis=1))
        for size in SAMPLES:
            adopted = fit_adopted_encoder(base[:size], codes[:size], items=len(base))
            measured = (
                recall(index.search(np.packbits(encode(queries), axis=1), 10)[1], truth)
                for encode in (coder(adopted.encoder), lost)
            )
            rows.append(
                (name, f"{size:,}", adopted.method, *(f"{r:.3f}" for r in (adopted.recall, *measured)))
            )
    header = "Data", "Sample", "Method", "Predicted", "Measured", "With the lost encoder"
    table("adopted-recall", header, rows, publish=publish)


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    main(options.data, options.publish)
