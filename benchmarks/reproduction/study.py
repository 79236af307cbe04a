"""What the experiments share: their data, remembered scores, and one look for the tables and plots."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from benchmarks.bench import Bench, remembered
from benchmarks.reproduction.methods import EXACT, EXACT_ANGLES

SETS = {"Nursery": "nursery", "MNIST": "mnist", "CIFAR-10": "cifar10-hog", "CIFAR-100": "cifar100-hog"}
BOLD = {
    "Alg-SSD": "#0072b2",
    "Alg-l1": "#56b4e9",
    "neighbors": "#d55e00",
    "default": "black",
    "default, angles": "#b2182b",
    "CRH on ITQ": "#0072b2",
    "Literal CRH on ITQ": "#56b4e9",
    "CRH on neighbors": "black",
}
REFERENCES = {EXACT: "--", EXACT_ANGLES: ":"}
THIN = {
    "LSH": ("grey", "x"),
    "KLSH": ("grey", "s"),
    "SH": ("#cc79a7", "^"),
    "MDSH": ("#cc79a7", "v"),
    "BRE": ("#8c564b", "D"),
    "ITQ": ("#009e73", "o"),
    "ITQ (FAISS)": ("#009e73", "+"),
    "AGH-1": ("#e69f00", "<"),
    "AGH-2": ("#e69f00", ">"),
    "FastHash": ("#7b3294", "*"),
    "RMMH": ("#8c564b", "p"),
}


@dataclass(frozen=True)
class Study:
    bench: Bench

    def labelled(self, name):
        """(vectors, labels), in the file's order, which is random."""
        return self.bench.load(name)[0], self.bench.labels(name)[0]

    def scores(self, name, measure, methods, settings, *inputs):
        """{method: array of `measure(method, setting, *inputs)` for each setting}."""

        def curve(method):
            file = self.bench.ours / f"{name}, {method}.json"
            return remembered(file, lambda: [measure(method, setting, *inputs) for setting in settings])

        return {method: np.array(curve(method), float) for method in methods}

    def table(self, name, columns, form=".1%"):
        """`columns` is {heading: {method: figure}}. The best codes of each column are bold."""

        def cell(column, method):
            text = f"{column[method]:{form}}"
            best = max(figure for name, figure in column.items() if name not in REFERENCES)
            return f"**{text}**" if text == f"{best:{form}}" else text

        methods = next(iter(columns.values()))
        rows = [(method, *(cell(column, method) for column in columns.values())) for method in methods]
        self.bench.table(f"reproduction-{name}", ("Method", *columns), rows)

    def plot(self, name, rows, *, sharey=False):
        """`rows` is a list of (x label, x values, y label, {panel title: {method: y values}})."""
        figure = Figure(figsize=(11, 0.7 + 3.1 * len(rows)), layout="constrained")
        grid = figure.subplots(len(rows), len(rows[0][-1]), squeeze=False, sharey=sharey)
        for panels, (x_label, xs, y_label, titled) in zip(grid, rows, strict=True):
            for panel, (title, curves) in zip(panels, titled.items(), strict=True):
                for method, ys in curves.items():
                    panel.plot(xs, ys, label=method, **_style(method))
                panel.set(title=title, xlabel=x_label, xscale="log")
                panel.set_xticks(xs, [f"{x:,}" for x in xs])
                panel.minorticks_off()
                panel.spines[["top", "right"]].set_visible(False)
            panels[0].set_ylabel(y_label)
        figure.legend(
            *grid[0, 0].get_legend_handles_labels(),
            loc="outside upper center",
            ncols=9,
            frameon=False,
            columnspacing=1,
            handlelength=1.6,
        )
        self.bench.plot(f"reproduction-{name}", figure, dpi=90)


def each(curves, summary):
    """{title: {method: values}} with every array of values summarised or sliced."""
    return {title: {m: summary(values) for m, values in panel.items()} for title, panel in curves.items()}


def _style(method):
    if method in REFERENCES:
        return {"color": "grey", "linestyle": REFERENCES[method]}
    if method in BOLD:
        return {"color": BOLD[method], "linewidth": 2.2, "zorder": 3}
    colour, marker = THIN[method]
    return {"color": colour, "marker": marker, "linewidth": 0.8, "markersize": 4.5, "fillstyle": "none"}
