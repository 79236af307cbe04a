"""Plots of a training's record."""

from collections import defaultdict
from itertools import product
from typing import Any

from edgehash.reports.page import Plot, Series

RECORDED = {"recall": "validation recall", "labelled": "share labelled by QPBO", "balance": "bit balance"}


def training_plots(history: list[dict[str, Any]]) -> list[Plot]:
    plots = []
    for stage in dict.fromkeys(record["stage"] for record in history):
        for y_label, names in (("share", RECORDED), ("energy", {"energy": "energy"})):
            lines: dict[str, list[tuple[int, float, str]]] = defaultdict(list)
            for record, (key, name) in product(history, names.items()):
                if record["stage"] == stage and record.get(key) is not None:
                    among = f" among {record['rows']:,} rows" if "rows" in record else ""
                    lines[name + among].append((record["round"], record[key], record.get("step", "")))
            series = [Series(name, *zip(*points, strict=True)) for name, points in lines.items()]
            if series:
                y_label = y_label if series[1:] else series[0].name
                plots.append(Plot(f"Training: {stage} stage", "round", y_label, series))
    return plots
