"""How well `plan` predicts the bundle that its commands build, and how long it takes beside them."""

import tempfile
from pathlib import Path

import numpy as np

import edgehash
from benchmarks.common import FOUR_SETS, arguments, cpu_timed, load, recall, table, true_neighbors
from device_sim.files import folder_bytes

BUDGETS = {"4 MB": {"storage": "4MB"}, "recall 0.9": {"recall": 0.9}, "device alone": {}}


def build(base, option, folder):
    model = edgehash.train(base, bits=option.bits, regions=option.regions)
    return edgehash.export(model, base, folder, rerank=option.rerank)


def compare(base, queries, budget):
    plan, planning = cpu_timed(lambda: edgehash.plan(base, device="ios-extension", **budget))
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


def main():
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=FOUR_SETS)
    parser.add_argument("--budgets", nargs="+", choices=BUDGETS, default=["4 MB"])
    options = parser.parse_args()
    edgehash.plan(np.random.default_rng(0).normal(size=(500, 16)), device="ios-extension")  # compiles
    rows = [
        [name, budget, *compare(*load(options.data, name), BUDGETS[budget])]
        for name in options.sets
        for budget in options.budgets
    ]
    header = [
        "Data",
        "Budget",
        "Choice",
        "Bytes built",
        "Error",
        "Recall planned",
        "Recall built",
        "Plan CPU",
    ]
    table("plan", [*header, "÷ train + export"], rows, publish=options.publish)


if __name__ == "__main__":
    main()
