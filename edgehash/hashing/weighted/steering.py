"""Steering: train what the codes describe for ranking, not for a small error.

Least squares spends the signs on the axes with the most variance, which are not always those that tell
neighbours apart. Here the ranking loss moves the decoder, and also the point that each item aims at. Every
step encodes its items afresh with the device's search, and passes the gradient straight through it.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Floats
from edgehash.flow.graph import Indices
from edgehash.hashing.weighted.bias import Terms
from edgehash.hashing.weighted.codes import Codebook
from edgehash.hashing.weighted.ranking import Adam, Queries, blend_rates
from edgehash.hashing.weighted.scorer import Scorer

GROUPS, GROUP_QUERIES, GROUP_SPAN = 4, 64, 512
PARTNERS = 4  # the true neighbours that each query brings to its batch
CROWD = 2.0  # each rival in a batch stands for this many
SOFTNESS = 0.5  # how fast a sign's gradient fades as its relaxed value leaves zero
REFRESH = 16  # steps between rebuilding the search's matrices
FLIPS = 16
SHARPNESS_RATE = 0.03
SHARPENING = 1.3  # a batch's rivals are easier than the real ones


def steer(
    scorer: Scorer, terms: Terms, anchors: Queries, steps: int, rate: float, rng: Generator, pool: Executor
) -> Codebook:
    codebook, blend, decoder = scorer.codebook, scorer.blend.copy(), scorer.codebook.decoder.copy()
    gram = decoder @ decoder.T
    relaxation = np.linalg.solve(gram + np.diag(0.1 * gram.diagonal() + 1e-9), decoder).T
    steering = np.zeros_like(relaxation)
    sizes = np.sqrt((relaxation**2).mean(axis=0)), np.sqrt((decoder**2).mean(axis=1, keepdims=True))
    log_sharpness, length = np.log([SHARPENING * scorer.sharpness], dtype=np.float32), np.linalg.norm(decoder)
    rates = [rate * sizes[0], rate * sizes[1], blend_rates(scorer.terms), SHARPNESS_RATE]
    adam = Adam([steering, decoder, blend, log_sharpness], rates, steps)

    for step, (batch, items) in zip(range(steps), _batches(codebook, anchors, rng), strict=False):
        if step % REFRESH == 0:
            codebook = replace(codebook, decoder=decoder.copy(), steering=steering.copy())
        points, queries = terms.points[items], batch.points[:, :-1]
        codes = codebook.encode(points, FLIPS, pool)
        errors = points - codes @ decoder
        values, projections = terms.of(errors, items), queries @ decoder.T
        scores, gain = projections @ codes.T - values @ blend, np.exp(log_sharpness) / batch.reach[:, None]
        slopes = _loss_slopes(scores * gain, batch, items) * gain

        totals = slopes.sum(axis=0)
        through_bias = terms.polynomial(blend).gradient(points, errors) * totals[:, None]
        pulls = _through_search(
            slopes.T @ projections + through_bias @ decoder.T, points @ (relaxation + steering)
        )
        of_decoder = (slopes @ codes).T @ queries + codes.T @ through_bias
        adam.step(points.T @ pulls, of_decoder, -totals @ values, np.vdot(slopes, scores))
        decoder *= length / np.linalg.norm(decoder)  # growing would only stand in for a sharper loss
    return replace(codebook, decoder=decoder, steering=steering)


def _batches(codebook: Codebook, anchors: Queries, rng: Generator) -> Iterator[tuple[Queries, Indices]]:
    """(queries, items). The queries share a few regions, so that their neighbours rival each other."""
    order = np.concatenate(codebook.regions.members(anchors.points[:, :-1]))
    while True:
        places = rng.integers(len(order), size=(GROUPS, 1)) + rng.integers(
            GROUP_SPAN, size=(GROUPS, GROUP_QUERIES)
        )
        batch = anchors[order.take(places.ravel(), mode="wrap")]
        partners = rng.integers(batch.truth.shape[1], size=(places.size, PARTNERS))
        yield batch, np.unique(np.take_along_axis(batch.truth, partners, axis=1))


def _through_search(gradient: Floats, relaxed: Floats) -> Floats:
    """From signs to their relaxed values. Only those near zero can flip, and mere growth flips none."""
    squares = (relaxed**2).mean(axis=0) + 1e-12
    gradient = gradient * np.exp(-np.minimum(SOFTNESS * relaxed**2 / squares, 30))
    return gradient - relaxed * ((gradient * relaxed).mean(axis=0) / squares)


def _loss_slopes(logits: Floats, batch: Queries, items: Indices) -> Floats:
    """The gradient of the ranking loss, where a query's rivals are all other items. Overwrites `logits`."""
    wanted = np.c_[batch.truth, batch.own_rows]
    places = np.searchsorted(items, wanted).clip(max=len(items) - 1)
    query, rank = np.nonzero(items[places] == wanted)
    place, is_true = places[query, rank], rank < batch.truth.shape[1]
    true = logits[query, place]
    logits[query, place] = -1e9
    highest = logits.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(logits - highest, -30))
    total = shares.sum(axis=1)
    deficits = (highest[:, 0] + np.log(CROWD * total))[query] - true
    pulls = is_true / (1 + np.exp(-np.clip(deficits, -30, 30)))
    shares *= (np.bincount(query, pulls, len(logits)) / total).astype(np.float32)[:, None]
    shares[query, place] = -pulls
    return shares
