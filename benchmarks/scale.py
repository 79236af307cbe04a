"""A million and ten million patches: export's time and memory, query time, and the simulator's verdicts."""

import json
import subprocess
import sys

import edgehash
from benchmarks import million
from benchmarks.common import one_by_one, race, recall, timed
from benchmarks.patches import patch_queries

# The process reports its own peak: the one that `wait` gives may be its parent's.
MEASURED = """
import atexit, device_sim.limits, edgehash.cli
atexit.register(lambda: print(device_sim.limits.usage().peak))
edgehash.cli.main()
"""


def export(bench, count):
    """(bundle, seconds, peak resident bytes), through the command line."""
    folder = bench.ours / f"scale-{count}"
    command = ["export", million.model(bench), million.vector_file(bench, count), "-o", folder, "--overwrite"]
    million.truth(bench, count)  # also brings the file into the page cache
    printed, seconds = timed(lambda: subprocess.check_output([sys.executable, "-c", MEASURED, *command]))
    return folder, seconds, int(printed.split()[-1])


def growth(bench, queries):
    counts = million.MILLION, 10 * million.MILLION
    folders, seconds, peaks = zip(*(export(bench, count) for count in counts), strict=True)
    indexes, truths = (
        [edgehash.Index(folder, threads=1) for folder in folders],
        [million.truth(bench, count)[:, :10] for count in counts],
    )
    times = race(*(one_by_one(index.search, queries) for index in indexes)) / len(queries)

    def recalls(probes):
        return [
            f"{recall(index.search(queries, probes=probes).ids, truth):.3f}"
            for index, truth in zip(indexes, truths, strict=True)
        ]

    return folders[1], [
        ["Export, all cores", *(f"{value:.0f} s" for value in seconds), f"{seconds[1] / seconds[0]:.1f}x"],
        ["Export's peak memory", *(f"{peak / 1e9:.2f} GB" for peak in peaks), ""],
        ["Bundle", *(f"{index.info()['total_bytes'] / 1e6:.1f} MB" for index in indexes), ""],
        [
            "Partitions probed",
            *("{probes} of {partitions:,}".format(**index.info()) for index in indexes),
            "",
        ],
        ["One query", *(f"{1e6 * value:.0f} µs" for value in times), f"{times[1] / times[0]:.1f}x"],
        ["Recall@10", *recalls(None), ""],
        ["Recall@10 of the full scan", *recalls("all"), ""],
    ]


def simulated(name, bench, bundle, queries, truth, **limits):
    report = edgehash.simulate(bundle, queries, k=truth.shape[1], results=bench.ours / "hits.jsonl", **limits)
    found = [json.loads(line)["ids"] for line in (bench.ours / "hits.jsonl").read_text().splitlines()]
    measured = {check.name: check.measured for check in report.checks}
    return [
        name,
        "pass" if report.passed else "fail",
        f"{recall(found, truth):.3f}",
        *(f"{measured[budget] / 1e6:.1f} MB" for budget in ("memory", "storage")),
        *(f"{1e3 * seconds:.2f} ms" for seconds in (report.timings["search"].p50, report.cold_start)),
    ]


def run(bench):
    queries = patch_queries()
    largest, rows = growth(bench, queries)
    bench.table("scale", ["", "1M", "10M", "Growth"], rows)
    reranking, truth = million.bundle(bench, rerank=True), million.truth(bench, 10 * million.MILLION)[:, :10]
    rows = [
        simulated(
            "1M, reranked, top 100, 10 MB", bench, reranking, queries, million.truth(bench), memory="10MB"
        ),
        simulated(
            "10M, top 10, `ios-extension` (24 MB; times are estimates)",
            bench,
            largest,
            queries,
            truth,
            device="ios-extension",
        ),
    ]
    bench.table("scale-simulated", ["", "Verdict", "Recall", "Memory", "Bundle", "p50", "Cold start"], rows)
