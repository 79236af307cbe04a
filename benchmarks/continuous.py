"""The CRH paper's stream: 10,000 coded items, then batches of 500 that CRH codes without their encoder."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import DOCS, arguments, load, table
from benchmarks.labels import coder, plain_itq
from edgehash.hashing.continuous import ContinuousHasher
from edgehash.hashing.hasher import FlowHasher

CODED, BATCH, BATCHES, EVERY = 10_000, 500, 40, 8
QUERIES, NEIGHBORS = 1000, 50
SETS, LENGTHS = ("mnist", "cifar10-hog"), (16, 32, 64)
SIZES = CODED + BATCH * np.arange(0, BATCHES + 1, EVERY)


def lsh(vectors, bits, rng):
    centre, normals = vectors.mean(axis=0), rng.standard_normal((vectors.shape[1], bits), np.float32)
    return lambda rows: (rows - centre) @ normals > 0


def flow(vectors, bits, rng):
    return coder(FlowHasher(bits=bits, scoring="hamming", random_state=0).fit(vectors).encoder_)


ENCODERS = {"ITQ": plain_itq, "LSH": lsh, "FlowHasher": flow}


def mean_average_precision(query_codes, codes, truth):
    """The area under each query's precision-recall curve, with one point for each Hamming radius."""
    places = np.uint64(1) << np.arange(codes.shape[1], dtype=np.uint64)
    queries, items = query_codes.astype(np.uint64) @ places, codes.astype(np.uint64) @ places
    areas = []
    for query, wanted in zip(queries, truth, strict=True):
        distances = np.bitwise_count(items ^ query)
        hits = np.bincount(distances[wanted], minlength=65)
        within = np.bincount(distances, minlength=65).cumsum()
        areas.append(hits @ (hits.cumsum() / np.maximum(within, 1)) / len(wanted))
    return np.mean(areas)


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


def plot(curves):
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
    (DOCS / "img").mkdir(exist_ok=True)
    figure.savefig(DOCS / "img" / "continuous-hashing.png", dpi=100)


def main(data, publish):
    curves, rows = {}, []
    for name in SETS:
        base, queries = load(data, name)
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
    table("continuous", header, rows, publish=publish)
    if publish:
        plot(curves)


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    main(options.data, options.publish)
