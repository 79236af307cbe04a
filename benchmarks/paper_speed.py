"""Training 2,000 rows at 64 bits, against the paper's one dense QPBO a bit in thinqpbo. One thread each."""

import numpy as np
import thinqpbo
from sklearn.metrics import euclidean_distances

from benchmarks.common import timed
from edgehash.hashing.pairwise.energies import cut_weights, wanted_agreement
from edgehash.hashing.pairwise.matrices import complete_pairs
from edgehash.hashing.pairwise.sweeps import sweep
from edgehash.hashing.pairwise.train import train_pairwise
from edgehash.hashing.pairwise.weights import fixed_point_norm

ROWS, BITS, ALPHA = 2000, 64, 0.1
TIMED_BITS = 3  # the rest are taken to cost the same, since the paper's form takes minutes in all


def dense_solve(weights, *, is_symmetric):
    """(seconds in `solve`, share labelled) for equation (16), in either of two equivalent forms.

    The paper's (17) has unary terms and a cost for two ones. Folding both into the cut weights leaves a
    network through which nothing flows, so `solve` returns as soon as it has built it.
    """
    one, other = np.triu_indices(ROWS, 1)
    pair_cost = 4 * ALPHA / ROWS**2
    apart, both = 2 * weights[one, other] - is_symmetric * pair_cost / 2, (not is_symmetric) * pair_cost
    solver = thinqpbo.QPBODouble(ROWS, len(one))
    solver.add_node(ROWS)
    for i, j, cost in zip(one.tolist(), other.tolist(), apart.tolist(), strict=True):
        solver.add_pairwise_term(i, j, 0, cost, cost, both)
    for i in range(ROWS):
        solver.add_unary_term(i, 0, -both * (ROWS - 1) / 2)
    return timed(solver.solve)[1], np.mean([solver.get_label(i) >= 0 for i in range(ROWS)])


def run(bench):
    vectors = bench.load("mnist")[0][:ROWS]
    runs = [timed(lambda: train_pairwise(vectors, bits=BITS, n_jobs=1)) for _ in range(3)]
    result, ours = min(runs, key=lambda run: run[1])
    labelled = np.mean([row["labelled"] for row in result.history])
    rows = [("edgehash: target, all sweeps and classifiers", f"{ours:.1f}", "1", f"{labelled:.0%}")]

    target = euclidean_distances(vectors)
    target *= BITS / 2 / target.mean()
    pairs, norm = complete_pairs(target.__getitem__, ROWS, BITS, 1), fixed_point_norm(2, BITS)
    swept, seconds = timed(lambda: sweep(pairs, result.start, norm, 2, ALPHA))
    rows.append(
        (
            "edgehash: the first sweep alone",
            f"{seconds:.2f}",
            f"{seconds / ours:.2f}",
            f"{swept.labelled:.0%}",
        )
    )

    graphs = [cut_weights(wanted_agreement(target, result.start, bit), 2) for bit in range(TIMED_BITS)]
    for form, is_symmetric in ("the paper's graph (17)", False), ("the same energy with no flow", True):
        seconds, labelled = np.mean([dense_solve(graph, is_symmetric=is_symmetric) for graph in graphs], 0)
        figures = f"{BITS * seconds:.1f}", f"{BITS * seconds / ours:.1f}", f"{labelled:.0%}"
        rows.append((f"thinqpbo `solve`, one sweep: {form}", *figures))
    bench.table("paper-speed", ("Procedure", "Seconds", "Times edgehash's", "Labelled"), rows)
