"""A listwise ranking loss, and the fits that lower it.

A query scores an item `projections . b - bias`. Each true neighbour competes with the query's best-scoring
wrong items: its loss is log(1 + sum of exp(wrong score - its score)).
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import minimize

from device_sim.encoder import Floats
from edgehash.flow.graph import Indices
from edgehash.hashing.nearest import nearest
from edgehash.jit import kernel

CONSTANT = 0.1  # about the size of a leading coordinate
FIT_STEPS = 30
PRIOR = 0.004  # how firmly the blend is held to its start
BATCH, EPOCHS, MIN_STEPS = 500, 5, 30
MAP_RATE, TERM_RATE = 0.01, 0.003


@dataclass(frozen=True)
class Queries:
    points: Floats  # (queries, rank + 1): the last column is CONSTANT, whose weights are the offset
    truth: Indices  # (queries, k)
    own_rows: Indices  # (queries,): the row that each query is, or -1
    reach: Floats  # (queries,): errors in a query's scores grow in proportion to this

    def __getitem__(self, chosen: slice | NDArray[np.integer]) -> "Queries":
        return Queries(self.points[chosen], self.truth[chosen], self.own_rows[chosen], self.reach[chosen])


@dataclass(frozen=True)
class Lists:
    """For each query, its true neighbours and then its rivals."""

    queries: Queries
    items: Indices
    handicap: Floats  # like `items`: huge where a rival is no rival, being a true neighbour or the query

    def __getitem__(self, chosen: slice | NDArray[np.integer]) -> "Lists":
        return Lists(self.queries[chosen], self.items[chosen], self.handicap[chosen])

    def within_reach(self) -> "Lists":
        """The lists to fit on: a true neighbour that scored too low to be among the rivals costs nothing.

        Rivals are listed for their high scores, so beside them such neighbours teach that lower is better.
        """
        true, rivals = np.split(self.items, [self.queries.truth.shape[1]], axis=1)
        handicap = self.handicap.copy()
        handicap[:, : true.shape[1]][(true[:, :, None] != rivals[:, None]).all(axis=2)] = -1e9
        return Lists(self.queries, self.items, handicap)

    def loss(self, logits: Floats) -> tuple[float, Floats]:
        """The mean loss and its gradient."""
        true, wrong = np.split(logits - self.handicap, [self.queries.truth.shape[1]], axis=1)
        highest = wrong.max(axis=1, keepdims=True)
        shares = np.exp(np.maximum(wrong - highest, -30))
        total = shares.sum(axis=1, keepdims=True)
        deficits = highest + np.log(total) - true
        pulls = 1 / (1 + np.exp(-np.clip(deficits, -30, 30)))
        gradient = np.hstack([-pulls, shares / total * pulls.sum(axis=1, keepdims=True)])
        return float(np.logaddexp(0, deficits).mean()), gradient / true.size

    def recall(self, scores: Floats) -> float:
        k = self.queries.truth.shape[1]
        order = np.argsort((scores - self.handicap)[:, ::-1] * -1, axis=1, kind="stable")  # rivals win ties
        return float((order[:, :k] >= scores.shape[1] - k).mean())


def make_lists(
    queries: Queries, weights: Floats, codes: Floats, bias: Floats, rivals: int, pool: Executor
) -> Lists:
    found = nearest(queries.points @ weights, codes, bias, min(rivals, len(codes)), pool)
    is_excused = (found[:, :, None] == queries.truth[:, None]).any(axis=2) | (
        found == queries.own_rows[:, None]
    )
    handicap = np.hstack([np.zeros(queries.truth.shape, np.float32), is_excused * np.float32(1e9)])
    return Lists(queries, np.hstack([queries.truth, found]), handicap)


def fit_blend(lists: Lists, products: Floats, terms: Floats, start: Floats) -> tuple[Floats, float]:
    """(blend, sharpness) that minimise the loss of `sharpness * (products - terms @ blend) / reach`.

    The loss is convex in sharpness * (1, blend). Where the lists tell nothing, `start` is kept.
    """
    columns = np.dstack([products, -terms[lists.items]]) / lists.queries.reach[:, None, None]
    columns = (columns - columns.mean(axis=1, keepdims=True)).reshape(products.size, -1).astype(np.float64)
    values, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    whitening = axes / np.sqrt(values + 1e-9 * values[-1] + 1e-30)
    whitened = (columns @ whitening).astype(np.float32)
    departures = (whitening[1:] - np.outer(start, whitening[0])) * np.sqrt(PRIOR / lists.queries.truth.size)

    def objective(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        loss, gradient = lists.loss((whitened @ point.astype(np.float32)).reshape(products.shape))
        departure = departures @ point
        return loss + departure @ departure / 2, gradient.ravel() @ whitened + departure @ departures

    options = {"maxiter": FIT_STEPS}
    best = (
        whitening @ minimize(objective, np.zeros(len(values)), jac=True, method="L-BFGS-B", options=options).x
    )
    return ((best[1:] / best[0]).astype(np.float32), float(best[0])) if best[0] > 0 else (start, 1.0)


class Adam:
    """Changes `parameters` in place, at rates that fall to zero over `steps`."""

    def __init__(self, parameters: list[Floats], rates: list[Floats | float], steps: int) -> None:
        self.parameters, self.rates, self.steps, self.taken = parameters, rates, steps, 0
        self.moments = [np.zeros((2, *values.shape), np.float32) for values in parameters]

    def step(self, *gradients: Floats) -> None:
        self.taken += 1
        pace = (1 - (self.taken - 1) / self.steps) * (1 - 0.99**self.taken) ** 0.5 / (1 - 0.9**self.taken)
        for values, rate, (mean, square), gradient in zip(
            self.parameters, self.rates, self.moments, gradients, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            values -= pace * rate * mean / (np.sqrt(square) + 1e-9)


def blend_rates(terms: Floats) -> Floats:
    return TERM_RATE / np.maximum(1, 5 * terms.std(axis=0))


def tune(
    lists: Lists,
    codes: Floats,
    terms: Floats,
    weights: Floats,
    blend: Floats,
    sharpness: float,
    rng: Generator,
) -> tuple[Floats, Floats]:
    """Descend on the query map and the blend together."""
    count, small_codes, weights, blend = len(lists.items), codes.astype(np.int8), weights.copy(), blend.copy()
    rates = [MAP_RATE * np.sqrt((weights**2).mean(axis=0)), blend_rates(terms)]
    adam = Adam([weights, blend], rates, max(MIN_STEPS, EPOCHS * count // BATCH))
    for _ in range(adam.steps):
        batch = lists[rng.choice(count, min(BATCH, count), replace=False)]
        points, gain, listed = (
            batch.queries.points,
            sharpness / batch.queries.reach[:, None],
            terms[batch.items],
        )
        scores = products(points @ weights, small_codes, batch.items) - listed @ blend
        slopes = batch.loss(scores * gain)[1] * gain
        adam.step(points.T @ _weighted_sums(slopes, small_codes, batch.items), -np.tensordot(slopes, listed))
    return weights, blend


@kernel
def products(projections: Floats, codes: NDArray[np.int8], items: Indices) -> Floats:
    """Each query's projections times the codes on its list."""
    out = np.empty(items.shape, np.float32)
    listed = np.empty((items.shape[1], codes.shape[1]), np.float32)
    for query in range(len(items)):
        for place in range(items.shape[1]):
            code, row = codes[items[query, place]], listed[place]
            for j in range(len(row)):
                row[j] = code[j]
        np.dot(listed, projections[query], out[query])
    return out


@kernel
def _weighted_sums(slopes: Floats, codes: NDArray[np.int8], items: Indices) -> Floats:
    out = np.zeros((len(items), codes.shape[1]), np.float32)
    for query in range(len(items)):
        for place in range(items.shape[1]):
            code, total, slope = codes[items[query, place]], out[query], slopes[query, place]
            for j in range(len(total)):
                total[j] += slope * np.float32(code[j])
    return out
