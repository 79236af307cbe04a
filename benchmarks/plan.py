"""How well `plan` predicts the bundle that its commands build, and how long it takes beside them."""

import tempfile
from pathlib import Path

import numpy as np

import edgehash
from benchmarks.common import FOUR_SETS, cpu_timed, recall, true_neighbors
from device_sim.files import folder_bytes

BUDGET = {"device": "ios-extension", "storage": "4MB"}


def build(base, option, folder):
    model = edgehash.train(base, bits=option.bits, regions=option.regions)
    return edgehash.export(model, base, folder, rerank=option.rerank)


def compare(base, queries):
    plan, planning = cpu_timed(lambda: edgehash.plan(base, **BUDGET))
    best = plan.best
    edgehash.show(plan)
    with tempfile.TemporaryDirectory() as folder:
        bundle, building = cpu_timed(lambda: build(base, best, Path(folder)))
        size = folder_bytes(bundle)
        found = edgehash.Index(bundle).search(queries).ids
    return [
        f"{best.bits} bits" + ", rerank" * best.rerank + ", no regions" * (not best.regions),
        f"{size:,}",
        f"{best.bytes / size - 1:+.2%}",
        f"{best.recall:.3f}",
        f"{recall(found, true_neighbors(base, queries)):.3f}",
        f"{planning:.0f} s",
        f"{planning / building:.2f}",
    ]


def run(bench):
    edgehash.plan(np.random.default_rng(0).normal(size=(500, 16)), device="ios-extension")  # compiles
    rows = [[name, *compare(*bench.load(name))] for name in FOUR_SETS]
    header = [
        "Data",
        "Choice",
        "Bytes built",
        "Error",
        "Recall planned",
        "Recall built",
        "Plan CPU",
        "÷ train + export",
    ]
    bench.table("plan", header, rows)
