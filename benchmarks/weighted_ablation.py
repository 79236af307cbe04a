"""What each stage of weighted training adds: recall@10 at 8 bytes, with one stage left out at a time."""

from contextlib import nullcontext
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.common import FOUR_SETS, arguments, geometric_mean, load, table
from benchmarks.peers import cached
from benchmarks.recall import OURS, measure
from edgehash.hashing import retrieval
from edgehash.hashing.itq import itq
from edgehash.hashing.sample import draw_sample
from edgehash.hashing.weighted import train, trial
from edgehash.hashing.workers import workers
from edgehash.training.model import Model

BITS = 64


def itq_start(sample, bits, rng, pool, effort):
    return (itq(sample.rows[:8192], bits, 30, rng), np.zeros(bits, np.float32)), [{"recall": 0}]


VARIANTS = {
    OURS: nullcontext(),  # the same run as in benchmarks.recall, and the same file in the cache
    "From ITQ, without the flow stage": patch.object(retrieval, "train_neighbors", itq_start),
    "Without regions": patch.object(train, "REGION_GAIN", 1),
    "Without steering": patch.object(train._Trainer, "steered", lambda self, codebook: codebook),
    "Without tuning": patch.object(trial.Trial, "tuned", lambda self, scorer, rng: scorer),
}

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="the folder that keeps the results")
    options = parser.parse_args()

    with workers(1) as pool:

        @cache
        def prepared(name):
            base, queries = load(options.data, name)
            rng = np.random.default_rng(0)
            return base, queries, draw_sample(base, "euclidean", None, rng, pool), rng

        def run(name, variant):
            base, queries, sample, rng = prepared(name)
            with VARIANTS[variant]:
                trained = retrieval.train_retrieval(sample, BITS, "weighted", deepcopy(rng), pool)
            return measure(lambda: Model(BITS, trained.encoder), base, queries)

        rows = []
        for variant in VARIANTS:
            cells = [
                cached(options.cache, variant, name, BITS // 8, partial(run, name, variant))
                for name in FOUR_SETS
            ]
            recalls = [cell["recall"] for cell in cells]
            rows.append([variant, *(f"{value:.3f}" for value in (*recalls, geometric_mean(recalls)))])
    table("weighted-ablation", ["Training", *FOUR_SETS, "Geometric mean"], rows, publish=options.publish)
