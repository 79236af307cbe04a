"""A million and ten million patches: export's time and memory, query time, and the simulator's verdicts."""

import json
import os
import subprocess
import sys

import edgehash
from benchmarks import million
from benchmarks.common import one_by_one, race, recall, table, timed
from benchmarks.patches import patch_file, patch_queries


def export(work, count):
    """(bundle, seconds, peak resident bytes), through the command line."""
    folder = work / f"scale-{count}"
    command = ["export", million.model(work), patch_file(work, count), "-o", folder, "--overwrite"]
    million.truth(work, count)  # also brings the file into the page cache
    child = subprocess.Popen([sys.executable, "-m", "edgehash", *command], stdout=subprocess.DEVNULL)
    (_, status, usage), seconds = timed(lambda: os.wait4(child.pid, 0))
    assert status == 0
    return folder, seconds, 1024 * usage.ru_maxrss


def growth(work, queries):
    counts = million.MILLION, 10 * million.MILLION
    folders, seconds, peaks = zip(*(export(work, count) for count in counts), strict=True)
    indexes, truths = (
        [edgehash.Index(folder, threads=1) for folder in folders],
        [million.truth(work, count)[:, :10] for count in counts],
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


def simulated(name, work, bundle, queries, truth, **limits):
    report = edgehash.simulate(bundle, queries, k=truth.shape[1], results=work / "hits.jsonl", **limits)
    found = [json.loads(line)["ids"] for line in (work / "hits.jsonl").read_text().splitlines()]
    measured = {check.name: check.measured for check in report.checks}
    return [
        name,
        "pass" if report.passed else "fail",
        f"{recall(found, truth):.3f}",
        *(f"{measured[budget] / 1e6:.1f} MB" for budget in ("memory", "storage")),
        *(f"{1e3 * seconds:.2f} ms" for seconds in (report.timings["search"].p50, report.cold_start)),
    ]


def main():
    options = million.work_arguments(__doc__).parse_args()
    work, queries = options.work, patch_queries()
    largest, rows = growth(work, queries)
    table("scale", ["", "1M", "10M", "Growth"], rows, publish=options.publish)
    reranking, truth = million.bundle(work, rerank=True), million.truth(work, 10 * million.MILLION)[:, :10]
    rows = [
        simulated(
            "1M, reranked, top 100, 10 MB", work, reranking, queries, million.truth(work), memory="10MB"
        ),
        simulated(
            "10M, top 10, `ios-extension` (24 MB; times are estimates)",
            work,
            largest,
            queries,
            truth,
            device="ios-extension",
        ),
    ]
    table(
        "scale-simulated",
        ["", "Verdict", "Recall", "Memory", "Bundle", "p50", "Cold start"],
        rows,
        publish=options.publish,
    )


if __name__ == "__main__":
    main()
