"""Recall per byte: exported bundles with default settings, beside FAISS's quantisers, on one thread."""

import tempfile
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt

import edgehash
from benchmarks.common import (
    FOUR_SETS,
    cpu_timed,
    geometric_mean,
    recall,
    true_neighbors,
)
from benchmarks.peers import PEERS, SIZES, on_one_thread, peer_results
from device_sim.files import folder_bytes

OURS = "edgehash"
SYSTEMS = (OURS, *PEERS)
COLOURS = ("#d1402a", "#1f5fa8", "#111111", "#58a5d8", "#3d9460", "#8a6bb1", "#999999")


def measure(train, base, queries):
    """The figures of the bundle that is exported from the model `train()`."""
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "bundle"
        _, seconds = cpu_timed(lambda: edgehash.export(train(), base, bundle, threads=1))
        index = edgehash.Index(bundle, threads=1)
        found, code_bytes = index.search(queries, 100).ids.astype(int), index.codes().nbytes
        bundle_bytes = folder_bytes(bundle)
    truth = true_neighbors(base, queries)
    return {
        "recall": recall(found[:, :10], truth),
        "recall_in_100": recall(found, truth),
        "item_bytes": code_bytes / len(base),
        "model_bytes": bundle_bytes - code_bytes,
        "cpu_seconds": seconds,
    }


def our_results(bench):
    def cell(name, size):
        base, queries = bench.load(name)
        measure(partial(edgehash.train, base[:500, :32]), base[:500, :32], queries[:5, :32])  # compiles
        return measure(partial(edgehash.train, base, bits=8 * size, threads=1), base, queries)

    return {
        (OURS, name, size): on_one_thread(bench.ours, OURS, name, size, partial(cell, name, size))
        for size in SIZES
        for name in FOUR_SETS
    }


def print_tables(bench, results):
    for title, figure, text in (
        ("recall-per-byte", "recall", "{:.3f}".format),
        ("recall-in-100", "recall_in_100", "{:.3f}".format),
        ("model-bytes", "model_bytes", lambda count: f"{count / 1e6:.2f}"),
    ):
        rows = []
        for size in SIZES:
            for name in FOUR_SETS:
                cells = [results.get((system, name, size)) for system in SYSTEMS]
                rows.append([name, size, *(text(cell[figure]) if cell else "" for cell in cells)])
            if figure == "recall":
                sets = [[results.get((system, name, size)) for name in FOUR_SETS] for system in SYSTEMS]
                means = [
                    text(geometric_mean(cell[figure] for cell in cells)) if all(cells) else ""
                    for cells in sets
                ]
                rows.append(["**geometric mean**", size, *means])
        bench.table(title, ["Data", "Bytes", *SYSTEMS], rows)

    rows = []
    for name in FOUR_SETS:
        ours, theirs = (results[system, name, 16]["cpu_seconds"] for system in (OURS, "RQ"))
        rows.append([name, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"])
    bench.table("build-seconds", ["Data", "Train + export", "RQ train + add", "Ratio"], rows)


def draw(results):
    figure, panels = plt.subplots(1, len(FOUR_SETS), figsize=(11, 3.6), sharey=True, layout="constrained")
    for panel, name in zip(panels, FOUR_SETS, strict=True):
        for system, colour in zip(SYSTEMS, COLOURS, strict=True):
            cells = [results[system, name, size] for size in SIZES if (system, name, size) in results]
            style = {"linewidth": 2.6, "zorder": 3} if system == OURS else {"linewidth": 1.2, "markersize": 4}
            points = [[cell[key] for cell in cells] for key in ("item_bytes", "recall")]
            panel.plot(*points, "D" if system == "RQ" else "o-", color=colour, label=system, **style)
        panel.set_xscale("log", base=2)
        panel.set(title=name, xlabel="bytes per item", xticks=SIZES, xticklabels=SIZES, ylim=(0, 0.9))
        panel.grid(color="#e8e8e8")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("recall@10")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    return figure


def run(bench):
    results = our_results(bench) | peer_results(bench)
    if oversized := [key for key, cell in results.items() if cell["item_bytes"] > key[2]]:
        raise SystemExit(f"more bytes an item than allowed: {oversized}")
    print_tables(bench, results)
    bench.plot("recall", draw(results), dpi=130)
