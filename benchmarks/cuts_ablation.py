"""What the exact cuts are worth: the same 64-bit training with single flips, or with a plain gradient."""

import numpy as np

from benchmarks.codes import coder, nearest_codes
from benchmarks.common import FOUR_SETS, geometric_mean, recall, true_neighbors
from edgehash.flow.many import label_many, pulls
from edgehash.hashing.neighbors import train_neighbors
from edgehash.hashing.sample import draw_sample
from edgehash.hashing.workers import workers
from edgehash.jit import kernel


def no_cut(first, head, weight, unary):
    """With the classifiers' own bits for labels, a step is a central difference of the smoothed loss."""
    return np.where(unary < 0, np.int8(1), np.int8(-1))


def single_flips(first, head, weight, unary):
    spins = no_cut(first, head, weight, unary)
    flip_until_stable(first, head, weight, pulls(first, head, weight, spins) - unary, spins)
    return spins


@kernel
def flip_until_stable(first, head, weight, field, spins):
    is_stable = False
    while not is_stable:
        is_stable = True
        for node in range(len(spins)):
            for lane in range(spins.shape[1]):
                if field[node, lane] * spins[node, lane] < 0:
                    spins[node, lane] *= -1
                    is_stable = False
                    for arc in range(first[node], first[node + 1]):
                        field[head[arc], lane] += 2 * weight[arc] * spins[node, lane]


SOLVERS = {"QPBO cuts": label_many, "Single flips": single_flips, "Plain gradient": no_cut}


def recalls(base, queries):
    truth = true_neighbors(base, queries)
    with workers(None) as pool:
        sample = draw_sample(base, "euclidean", None, np.random.default_rng(0), pool)
        for solve in SOLVERS.values():
            classifiers, _ = train_neighbors(sample, 64, np.random.default_rng(0), pool, solve=solve)
            encode = coder(sample.encoder(*classifiers))
            yield recall(nearest_codes(encode(queries), encode(base), 10), truth)


def run(bench):
    results = np.transpose([list(recalls(*bench.load(name))) for name in FOUR_SETS])
    rows = [
        [solver, *(f"{value:.3f}" for value in (*values, geometric_mean(values)))]
        for solver, values in zip(SOLVERS, results, strict=True)
    ]
    bench.table("cuts-ablation", ["Labels from", *FOUR_SETS, "Geometric mean"], rows)
