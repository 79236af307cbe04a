"""The CRH paper's stream: 10,000 coded items, then batches of 500 that CRH codes without their encoder."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.baselines.itq import itq
from benchmarks.baselines.lsh import lsh
from benchmarks.codes import mean_average_precision
from benchmarks.reproduction.methods import flow
from edgehash.hashing.continuous import ContinuousHasher

CODED, BATCH, BATCHES, EVERY = 10_000, 500, 40, 8
QUERIES, NEIGHBORS = 1000, 50
SETS, LENGTHS = ("mnist", "cifar10-hog"), (16, 32, 64)
SIZES = CODED + BATCH * np.arange(0, BATCHES + 1, EVERY)
ENCODERS = {"ITQ": itq, "LSH": lsh, "FlowHasher": flow}


def stream(hasher, base, withheld, queries):
    """(query codes, item codes) at each of SIZES. CRH codes both the batches and the queries."""
    codes = hasher.fit(base[:CODED], withheld[:CODED]).codes_
    for size in SIZES:
        while len(codes) < size:
            codes = np.vstack([codes, hasher.partial_fit(base[len(codes) :][:BATCH]).codes_])
        yield hasher.transform(queries), codes


def compare(encode, base, queries, truths):
    """(checkpoints, 3): the mAP of the withheld encoder, of CRH, and of CRH to the letter."""
    withheld = encode(base)
    systems = zip(
        ((encode(queries), withheld[:size]) for size in SIZES),
        stream(ContinuousHasher(), base, withheld, queries),
        stream(ContinuousHasher(literal=True), base, withheld, queries),
        truths,
        strict=True,
    )
    return np.array([[mean_average_precision(*codes, truth) for codes in row] for *row, truth in systems])


def draw(curves):
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    panels = figure.subplots(len(SETS), len(ENCODERS), sharex=True, sharey="row")
    for (name, encoder, bits), scores in curves.items():
        panel, colour = panels[SETS.index(name), list(ENCODERS).index(encoder)], f"C{LENGTHS.index(bits)}"
        panel.plot(SIZES / 1000, scores[:, 1], "o-", color=colour, markersize=3, label=f"CRH, {bits} bits")
        panel.plot(SIZES / 1000, scores[:, 0], "--", color=colour, label=f"withheld encoder, {bits} bits")
        panel.set(title=f"{name}: {encoder} codes")
    figure.supxlabel("thousands of items in the index")
    figure.supylabel(f"mAP of the {NEIGHBORS} true neighbours")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def run(bench):
    curves, rows = {}, []
    for name in SETS:
        base, queries = bench.load(name)
        base, queries = base[: SIZES[-1]], queries[:QUERIES]
        exact = np.einsum("ij,ij->i", base, base) / 2 - queries @ base.T
        truths = [np.argpartition(exact[:, :size], NEIGHBORS)[:, :NEIGHBORS] for size in SIZES]
        for encoder, train in ENCODERS.items():
            for bits in LENGTHS:
                scores = compare(train(base[:CODED], bits, np.random.default_rng(0)), base, queries, truths)
                curves[name, encoder, bits] = scores
                ours, literal = (scores[:, 1:] / scores[:, :1]).T
                means = (f"{mean:.3f}" for mean in scores.mean(axis=0)[:2])
                shares = (f"{share:.1%}" for share in (ours[0], ours[-1], ours.min(), literal[-1]))
                rows.append((name, encoder, bits, *means, *shares))
    header = "Data", "Codes", "Bits", "Withheld mAP", "CRH mAP", "Start", "End", "Lowest", "Literal, end"
    bench.table("continuous", header, rows)
    bench.plot("continuous-hashing", draw(curves))
