"""The `neighbors` objective: linear classifiers that follow per-bit cuts of sampled neighbour graphs.

Each step draws a signed graph (`neighbor_graph`) and gives every bit the energy

    E(x) = sum_ij weight[ij] (x[i] != x[j]) - sum_i margin[i] x[i]

in which the classifier's margins are the unary terms: they are what lets QPBO label it. One cut shows where
the graph wants the bit to go, a second with the weights negated shows the opposite, and the classifier steps
along their difference. This is direct loss minimisation.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Floats
from edgehash.flow.graph import Indices
from edgehash.flow.lanes import LANES
from edgehash.flow.many import Lanes, Spins, label_many, pulls
from edgehash.hashing.hamming import hamming_recall, pack
from edgehash.hashing.itq import itq
from edgehash.hashing.nearest import nearest
from edgehash.hashing.neighbor_graph import Batch, Graph, neighbor_graph
from edgehash.hashing.sample import Sample
from edgehash.hashing.workers import spans
from edgehash.jit import kernel
from edgehash.progress import task

Solver = Callable[[Indices, Indices, Indices, Lanes], Spins]

EPOCHS, MIN_STEPS, MAX_STEPS = 40, 20, 1200
STEPS_PER_ROUND = 150
MIN_BATCH, MAX_BATCH = 256, 1024  # anchors of a step
MAX_ANCHORS, VISITS = 32_768, 8  # true neighbours are dear, so each anchor is drawn at least this often
MAX_RANK = 384  # principal axes that a classifier may use, unless there are more bits
ROWS_PER_AXIS = 48  # with fewer, the classifiers fit the sample and fail on other items
ITQ_ROWS, ITQ_ROUNDS = 8192, 30
SPREAD = 0.5  # of the starting offsets, in standard deviations of a margin
UNIT = 4096  # a margin of one standard deviation, in the energy's integers
STRENGTH = 0.2  # of a node's edges, in the same measure: stronger graphs are slower to cut and teach less
LEARNING_RATE, OFFSET_RATE, MOMENTUM = 0.09, 0.07, 0.8
FULL_RATE_BITS = 64  # longer codes start nearer their best, and lose more to noise
EVENING_POWERS = (0.7, 0.35)


class Classifiers(NamedTuple):
    """Bit j of a sample row is `row[:rank] @ weights[:, j] + offset[j] > 0`."""

    weights: Floats  # (rank, bits)
    offset: Floats  # (bits,)

    def margins(self, rows: Floats) -> Floats:
        return rows[:, : len(self.weights)] @ self.weights + self.offset


def train_neighbors(
    sample: Sample,
    bits: int,
    rng: Generator,
    pool: Executor,
    *,
    effort: float = 1.0,
    solve: Solver = label_many,
) -> tuple[Classifiers, list[dict[str, Any]]]:
    """The classifiers of the round with the best validation recall, and a record of each round."""
    size = int(np.clip(len(sample.rows) // 16, MIN_BATCH, MAX_BATCH))
    steps = max(MIN_STEPS, round(effort * min(EPOCHS * len(sample.rows) / size, MAX_STEPS)))
    rank = max(bits, min(MAX_RANK, len(sample.rows) // ROWS_PER_AXIS))
    batches = Batches(sample, rank, min(MAX_ANCHORS, steps * size // VISITS), pool)
    variances = sample.variances[: batches.points.shape[1]]
    descent = Descent(_start(batches.points[: len(sample.rows)], variances, bits, rng), variances)
    rate = LEARNING_RATE * min(1, FULL_RATE_BITS / bits) ** 0.5
    best = descent.classifiers
    history: list[dict[str, Any]] = [{"stage": "neighbors", "round": 0, **_validate(best, sample, pool)}]

    with task("Cutting neighbour graphs", steps) as advance:
        for span in spans(steps, STEPS_PER_ROUND):
            counts = np.zeros(2, np.int64)
            for step in range(span.start, span.stop):
                batch = batches.draw(size, rng)
                rows, margins = _project(batches.points, batch.points, descent.classifiers, pool)
                graph = neighbor_graph(batch, pack(margins), bits, STRENGTH * UNIT, pool)
                direction, step_counts = _follow_cuts(graph, rows, margins, solve, pool)
                descent.step(direction, rate * (1 - step / steps))
                counts += step_counts
                advance(1)

            contested, unlabelled = counts.tolist()
            choices = [
                descent.classifiers,
                *map(descent.evened, EVENING_POWERS if span.stop == steps else ()),
            ]
            trials = [(_validate(choice, sample, pool), choice) for choice in choices]
            figures, classifiers = max(trials, key=lambda trial: trial[0]["recall"])
            if figures["recall"] >= max(record["recall"] for record in history):
                best = classifiers
            labelled = 1 - unlabelled / max(contested, 1)
            history.append({"stage": "neighbors", "round": len(history), "labelled": labelled, **figures})
    return best, history


class Batches:
    """Random anchors, each with one of its true neighbours. Anchors are rows or the user's sample queries."""

    def __init__(self, sample: Sample, rank: int, anchors: int, pool: Executor) -> None:
        k, self.items = sample.truth.shape[1], len(sample.rows)
        queries = sample.training_queries[: anchors // 2]
        anchors = min(anchors - len(queries), self.items)
        self.points = np.vstack([sample.rows[:, :rank], queries[:, :rank]])
        self.anchors = np.r_[:anchors, self.items : len(self.points)].astype(np.int32)
        self.neighbors = sample.neighbors(anchors, k, pool)
        if len(queries):
            self.neighbors = np.vstack(
                [self.neighbors, nearest(queries, sample.rows, sample.handicap, k, pool)]
            )

    def draw(self, size: int, rng: Generator) -> Batch:
        chosen = rng.choice(len(self.anchors), min(size, len(self.anchors)), replace=False)
        partners = self.neighbors[chosen, rng.integers(self.neighbors.shape[1], size=len(chosen))]
        return Batch(np.concatenate([self.anchors[chosen], partners]), self.neighbors[chosen], self.items)


class Descent:
    """Momentum steps that keep the variance of every margin at 1, since only its sign is ever used."""

    def __init__(self, start: Classifiers, variances: Floats) -> None:
        self.variances = variances
        # Halfway to whitening: the small axes learn at a useful speed without their noise taking over.
        self.preconditioner = (variances[:, None] + 0.02 * variances.mean()) ** -0.5
        self.velocity = Classifiers(np.zeros_like(start.weights), np.zeros_like(start.offset))
        self.classifiers = self._standardised(*start)

    def step(self, direction: Classifiers, rate: float) -> None:
        weights, offset = self.classifiers
        # Margins that merely grow change no bit.
        growth = ((direction.weights * weights).sum(axis=0) + direction.offset * offset) / (1 + offset**2)
        turn = (direction.weights - self.variances[:, None] * weights * growth) * self.preconditioner
        shift = direction.offset - offset * growth
        turn /= np.sqrt(np.mean(self.variances @ turn**2)) + 1e-12
        shift *= OFFSET_RATE / (np.sqrt(np.mean(shift**2)) + 1e-12)
        for velocity, change in zip(self.velocity, (turn, shift), strict=True):
            velocity += (1 - MOMENTUM) * (change - velocity)
        self.classifiers = self._standardised(
            weights + rate * self.velocity.weights, offset + rate * self.velocity.offset
        )

    def evened(self, power: float) -> Classifiers:
        """The classifiers drawn toward orthogonal, by a `power` below 1 of their singular values.

        Noisy steps make them drift together, which costs recall where the data fills all its dimensions.
        """
        left, singular, right = np.linalg.svd(self.classifiers.weights, full_matrices=False)
        weights = left * singular**power @ right
        return Classifiers(weights / np.sqrt(self.variances @ weights**2), self.classifiers.offset)

    def _standardised(self, weights: Floats, offset: Floats) -> Classifiers:
        deviation = np.sqrt(self.variances @ weights**2)
        return Classifiers(weights / deviation, offset / deviation)


def _start(rows: Floats, variances: Floats, bits: int, rng: Generator) -> Classifiers:
    """ITQ. Planes through the centre only tell directions apart, so bits beyond the axes are spread out."""
    weights = itq(rows[:ITQ_ROWS], bits, ITQ_ROUNDS, rng)
    spread = SPREAD * max(0, 1 - len(variances) / bits) * np.sqrt(variances @ weights**2)
    return Classifiers(weights, spread * rng.standard_normal(bits, np.float32))


def _project(
    points: Floats, chosen: Indices, classifiers: Classifiers, pool: Executor
) -> tuple[Floats, Floats]:
    rows = np.empty((len(chosen), points.shape[1]), np.float32)

    def project(span: slice) -> Floats:
        return classifiers.margins(points.take(chosen[span], axis=0, out=rows[span], mode="clip"))

    return rows, np.vstack(list(pool.map(project, spans(len(chosen), 512))))


def _follow_cuts(
    graph: Graph, rows: Floats, margins: Floats, solve: Solver, pool: Executor
) -> tuple[Classifiers, np.ndarray]:
    """The direction for every classifier, and how many variables were (contested, left unlabelled).

    A cut flips few bits, so its raw labels are a noisy guide. Each node counts instead with its expected
    spin, given the labels of all the others.
    """
    first, head, weight = graph

    def follow(span: slice) -> tuple[Floats, Floats, np.ndarray]:
        unary = np.full((len(rows), LANES), 2**30, np.int32)  # spare lanes are decided at once
        unary[:, : span.stop - span.start] = np.clip(margins[:, span], -1000, 1000) * -UNIT
        expected, counts = [], np.zeros(2, np.int64)
        for signed in (weight, -weight):
            spins = solve(first, head, signed, unary)
            counts += _settle(first, weight, unary, spins)
            field = (pulls(first, head, signed, spins) - unary).astype(np.float32)
            expected.append(np.tanh(field / UNIT))
        difference = (expected[0] - expected[1])[:, : span.stop - span.start]
        return rows.T @ difference, difference.sum(axis=0), counts

    weights, offsets, counts = zip(*pool.map(follow, spans(margins.shape[1], LANES)), strict=True)
    return Classifiers(np.hstack(weights), np.hstack(offsets)), np.sum(counts, axis=0)


@kernel
def _settle(first: Indices, weight: Indices, unary: Lanes, spins: Spins) -> np.ndarray:
    """Give each unlabelled variable its classifier's bit. Count (contested, unlabelled) variables.

    A variable is contested when its unary term alone does not decide it.
    """
    contested = unlabelled = 0
    for node in range(len(unary)):
        degree = 0
        for arc in range(first[node], first[node + 1]):
            degree += abs(weight[arc])
        for lane in range(LANES):
            cost, spin = unary[node, lane], spins[node, lane]
            contested += abs(cost) <= degree
            unlabelled += spin == 0
            spins[node, lane] = spin + (spin == 0) * (1 - 2 * (cost >= 0))
    return np.array([contested, unlabelled])


def _validate(classifiers: Classifiers, sample: Sample, pool: Executor) -> dict[str, float]:
    """Recall, and balance: the share of rows on the smaller side of a bit, averaged over the bits."""

    def encode(span: slice) -> tuple[np.ndarray, np.ndarray]:
        margins = classifiers.margins(sample.rows[span])
        return pack(margins), (margins > 0).sum(axis=0)

    codes, ones = zip(*pool.map(encode, spans(len(sample.rows), 4096)), strict=True)
    share = np.sum(ones, axis=0) / len(sample.rows)
    recall = hamming_recall(pack(classifiers.margins(sample.queries)), np.hstack(codes), sample.truth, pool)
    return {"balance": float(np.minimum(share, 1 - share).mean()), "recall": recall}
