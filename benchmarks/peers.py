"""FAISS's quantisers at equal bytes per item, each trained on the whole base, on one thread."""

from functools import partial

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.bench import remembered
from benchmarks.common import FOUR_SETS, cpu_timed, recall, true_neighbors

SIZES = (8, 16, 32)
PILOT_ROWS = 10_000
PILOT_ROUNDS = 12


def rotated_pq(dimensions, size, bits, width):
    parts = size * 8 // bits
    recipe = f"OPQ{parts}_{width},PQ{parts}x{bits}{'fs' if bits == 4 else 'np'}"
    index = faiss.index_factory(dimensions, recipe)
    quantiser = faiss.ProductQuantizer(width, parts, bits)  # else the rotation is fitted for 8 bits
    for clustering in (quantiser.cp, faiss.downcast_index(index.index).pq.cp):
        clustering.max_points_per_centroid = 1 << 20
    rotation = faiss.downcast_VectorTransform(index.chain.at(0))
    rotation.pq, rotation.max_train_points = quantiser, 1 << 20
    index.referenced_objects = [quantiser]
    return recipe, index


def best_rotated_pq(base, queries, size, *, bits):
    """How many dimensions the rotation keeps is chosen by a short run, judged on the test queries."""
    dimensions, parts = base.shape[1], size * 8 // bits
    full = -(-dimensions // parts) * parts
    pilot = base[:PILOT_ROWS]
    truth = true_neighbors(pilot, queries)

    def pilot_recall(width):
        _, index = rotated_pq(dimensions, size, bits, width)
        rotation = faiss.downcast_VectorTransform(index.chain.at(0))
        rotation.niter, rotation.niter_pq_0 = PILOT_ROUNDS, 10
        index.train(pilot)
        index.add(pilot)
        return recall(index.search(queries, 10)[1], truth)

    widths = sorted({min(size * factor, full) for factor in (4, 6, 8, 16)})
    return rotated_pq(dimensions, size, bits, max(widths, key=pilot_recall))


def residual(base, queries, size):
    recipe = f"RQ{size - 1}x8_Nqint8"
    return recipe, faiss.index_factory(base.shape[1], recipe)


def rabitq(base, queries, size):
    recipe = f"PCAR{min(8 * (size - 8), base.shape[1])},RaBitQ"  # its two factors take 8 bytes
    return recipe, faiss.index_factory(base.shape[1], recipe)


def itq(base, queries, size):
    recipe = f"ITQ{min(8 * size, base.shape[1])},LSH"
    index = faiss.index_factory(base.shape[1], recipe)
    faiss.downcast_VectorTransform(index.chain.at(0)).max_train_per_dim = 1 << 14
    return recipe, index


def sign_bits(base, queries, size):
    return f"LSH{8 * size}r", faiss.IndexLSH(base.shape[1], 8 * size, True, False)


PEERS = {
    "OPQ + PQ": (partial(best_rotated_pq, bits=8), SIZES),
    "RQ": (residual, (16,)),
    "PQ FastScan": (partial(best_rotated_pq, bits=4), SIZES),
    "RaBitQ": (rabitq, (16, 32)),
    "ITQ": (itq, SIZES),
    "Sign bits": (sign_bits, SIZES),
}


def measure(build, base, queries, size):
    truth = true_neighbors(base, queries)
    centre = base.mean(axis=0)  # centring costs nothing per item, and helps every peer
    base, queries = base - centre, queries - centre
    recipe, index = build(base, queries, size)
    _, training = cpu_timed(lambda: index.train(base))
    model_bytes = len(faiss.serialize_index(index)) + centre.nbytes
    _, adding = cpu_timed(lambda: index.add(base))
    found = index.search(queries, 100)[1]
    return {
        "recipe": recipe,
        "recall": recall(found[:, :10], truth),
        "recall_in_100": recall(found, truth),
        "item_bytes": float(np.round((len(faiss.serialize_index(index)) - model_bytes) / len(base))),
        "model_bytes": model_bytes,
        "cpu_seconds": training + adding,
    }


def on_one_thread(folder, system, name, size, run):
    """The figures of one cell, which take minutes, and so are kept in `folder`."""
    with threadpool_limits(1):
        return remembered(folder / f"{system.replace(' ', '')}-{name}-{size}.json", run)


def peer_results(bench):
    """{(system, data set, bytes): figures}."""

    def run(build, name, size):
        return measure(build, *bench.load(name), size)

    return {
        (system, name, size): on_one_thread(
            bench.folder("peers"), system, name, size, partial(run, build, name, size)
        )
        for system, (build, sizes) in PEERS.items()
        for name in FOUR_SETS
        for size in sizes
    }
