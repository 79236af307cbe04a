"""What each stage of weighted training adds: recall@10 at 8 bytes, with one stage left out at a time."""

from contextlib import nullcontext
from copy import deepcopy
from functools import cache, partial
from unittest.mock import patch

import numpy as np

from benchmarks.common import FOUR_SETS, geometric_mean
from benchmarks.peers import on_one_thread
from benchmarks.recall import measure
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
    "Every stage": nullcontext(),
    "From ITQ, without the flow stage": patch.object(retrieval, "train_neighbors", itq_start),
    "Without regions": patch.object(train, "REGION_GAIN", 1),
    "Without steering": patch.object(train._Trainer, "steered", lambda self, codebook: codebook),
    "Without tuning": patch.object(trial.Trial, "tuned", lambda self, scorer, rng: scorer),
}


def run(bench):
    with workers(1) as pool:

        @cache
        def prepared(name):
            base, queries = bench.load(name)
            rng = np.random.default_rng(0)
            return base, queries, draw_sample(base, "euclidean", None, rng, pool), rng

        def cell(name, variant):
            base, queries, sample, rng = prepared(name)
            with VARIANTS[variant]:
                trained = retrieval.train_retrieval(sample, BITS, "weighted", deepcopy(rng), pool)
            return measure(lambda: Model(BITS, trained.encoder), base, queries)

        rows = []
        for variant in VARIANTS:
            recalls = [
                on_one_thread(bench.ours, variant, name, BITS // 8, partial(cell, name, variant))["recall"]
                for name in FOUR_SETS
            ]
            rows.append([variant, *(f"{value:.3f}" for value in (*recalls, geometric_mean(recalls)))])
    bench.table("weighted-ablation", ["Training", *FOUR_SETS, "Geometric mean"], rows)
