"""QPBO against thinqpbo on the trainer's own graphs, and min-cut against scipy. One thread each."""

import numpy as np
import thinqpbo
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import maximum_flow

from benchmarks.common import FOUR_SETS, race, timed
from edgehash.flow import min_cut
from edgehash.flow.graph import signed_graph
from edgehash.flow.many import label_many
from edgehash.flow.roof_duality import label
from edgehash.hashing.neighbors import train_neighbors
from edgehash.hashing.sample import draw_sample
from edgehash.hashing.workers import workers


def trainer_graphs(base):
    """Eight calls of the solver, spread over a short training run: 32 energies each, of both signs."""
    calls = []

    def record(*arrays):
        calls.append(arrays)
        return label_many(*arrays)

    rng = np.random.default_rng(0)
    with workers(1) as pool:
        train_neighbors(
            draw_sample(base, "euclidean", None, rng, pool), 64, rng, pool, effort=0.05, solve=record
        )
    return [calls[place] for place in np.arange(8) * (len(calls) // 16 * 2 + 1)]


def reference(pairs, weights, unary):
    """(labels, the seconds of `solve` alone)."""
    solver = thinqpbo.QPBOInt(len(unary), len(pairs))
    solver.add_node(len(unary))
    for variable, cost in enumerate(unary.tolist()):
        solver.add_unary_term(variable, 0, 2 * cost)
    for (i, j), weight in zip(pairs.tolist(), (2 * weights).tolist(), strict=True):
        solver.add_pairwise_term(i, j, 0, weight, weight, 0)
    _, seconds = timed(solver.solve)
    return np.array([solver.get_label(variable) for variable in range(len(unary))]), seconds


def compare(first, head, weight, unary):
    """Seconds for an energy: thinqpbo, ours alone, and ours 32 at once. Ours include building the graph."""
    edges = triu(csr_array((weight, head, first), (len(unary), len(unary)), copy=True), format="coo")
    pairs, weights = np.c_[edges.row, edges.col].astype(np.int32), edges.data
    spins, theirs, alone = label_many(first, head, weight, unary), [], []
    for lane in range(0, unary.shape[1], 4):
        costs = unary[:, lane].copy()
        labels, seconds = zip(*(reference(pairs, weights, costs) for _ in range(3)), strict=True)
        assert (spins[:, lane] == 2 * labels[0] - 1)[labels[0] >= 0].all()
        theirs.append(min(seconds))
        alone.extend(race(lambda c=costs: label(*signed_graph(len(c), pairs, weights), c), rounds=3))
    [together] = race(lambda: label_many(*signed_graph(len(unary), pairs, weights), unary), rounds=3)
    return np.mean(theirs), np.mean(alone), together / unary.shape[1]


def networks(rng):
    yield (
        "random, 20,000 nodes",
        20_000,
        np.vstack(
            [
                rng.integers(20_000, size=(200_000, 2)),
                [(0, i) for i in range(2, 2000)],
                [(i, 1) for i in range(2000, 4000)],
            ]
        ),
    )
    grid = 2 + np.arange(200 * 200).reshape(200, 200)
    edges = np.vstack([np.c_[side[1:].ravel(), side[:-1].ravel()] for side in (grid, grid.T)])
    terminals = np.c_[0 * grid[0], grid[0]], np.c_[grid[-1], 0 * grid[0] + 1]
    yield "grid, 200 x 200", grid.size + 2, np.vstack([edges, edges[:, ::-1], *terminals])


def cut_row(name, nodes, arcs, rng):
    capacities = rng.integers(1, 100, len(arcs), np.int32)
    matrix = csr_array((capacities, arcs.T), (nodes, nodes))
    solvers = (
        lambda: maximum_flow(matrix, 0, 1).flow_value,
        lambda: min_cut(nodes, arcs, capacities, 0, 1).value,
    )
    assert solvers[0]() == solvers[1]()
    theirs, ours = race(*solvers, rounds=3)
    return name, f"{theirs * 1e3:.1f}", f"{ours * 1e3:.1f}", f"{theirs / ours:.1f}x"


def run(bench):
    rows = []
    for name in FOUR_SETS:
        times = np.mean([compare(*graph) for graph in trainer_graphs(bench.load(name)[0])], axis=0)
        rows.append([name, *(f"{t * 1e6:.0f}" for t in times), *(f"{times[0] / t:.1f}x" for t in times[1:])])
    header = ["Graphs of", "thinqpbo, µs", "Alone, µs", "32 at once, µs", "Alone", "32 at once"]
    bench.table("qpbo-speed", header, rows)

    rng = np.random.default_rng(0)
    rows = [cut_row(*network, rng) for network in networks(rng)]
    bench.table("min-cut-speed", ["Network", "scipy, ms", "Ours, ms", "Speed-up"], rows)
