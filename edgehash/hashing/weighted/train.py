"""Train weighted scoring, continuing from the classifiers of Hamming codes."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Encoder, Floats
from device_sim.kernel.quantise import FLIPS_PER_SIGN, MAX_FLIPS
from edgehash.flow.graph import Indices
from edgehash.hashing.nearest import nearest
from edgehash.hashing.sample import Sample
from edgehash.hashing.weighted.assemble import assemble
from edgehash.hashing.weighted.bias import Terms
from edgehash.hashing.weighted.codes import Codebook, ladder_decoder
from edgehash.hashing.weighted.ranking import CONSTANT, Lists, Queries, fit_blend, make_lists, tune
from edgehash.hashing.weighted.regions import local_regions, plain_region, query_region
from edgehash.hashing.weighted.scorer import BIAS_BITS, Rounding, Scorer
from edgehash.progress import task

MIN_BITS = 16  # shorter codes have no room for a bias

KEPT_VARIANCE, MIN_RANK, USUAL_MAX_RANK = 0.96, 128, 320
ANCHORS, BLEND_ANCHORS, MIN_SAMPLE_QUERIES = 16_000, 1500, 20
RIVALS, VALIDATION_RIVALS = 64, 100
REGION_BYTES, MAX_REGIONS, ANCHORS_PER_REGION = 1_400_000, 32, 400
REGION_GAIN = 0.002  # the recall that regions must add, to be worth their bytes
TUNING_SHARES = (0.0, 0.35, 0.7, 1.0)

# The batch size of each round.
START_ROUNDS = (2048,) * 16
REGION_ROUNDS = (4096,) * 4 + (16_384,)
FINAL_ROUNDS = (8192,) * 12 + (32_768,) * 3


@dataclass(frozen=True)
class Weighted:
    encoder: Encoder
    recall: float  # of the validation queries, as the device scores them
    history: list[dict[str, Any]]


def train_weighted(
    sample: Sample, start: tuple[Floats, Floats], rng: Generator, pool: Executor, effort: float = 1.0
) -> Weighted:
    """`start` is the (weights, offset) of one classifier for each bit. `effort` scales rounds and anchors."""
    bits = len(start[1])
    trainer = _Trainer(sample, bits, rng, pool, effort)
    with task("Training weighted codes", 10) as advance:
        codebook = trainer.best_start(start)
        advance(2)
        scorer, lists = trainer.best_regions(codebook)
        bias_bits = Rounding(scorer, lists).best_bias_bits(bits)
        advance(3)
        codebook = replace(scorer.codebook, decoder=scorer.codebook.decoder[: bits - bias_bits])
        codebook = trainer.trained(codebook, FINAL_ROUNDS)
        advance(2)
        scorer = trainer.scorer(codebook, min(FLIPS_PER_SIGN * (bits - bias_bits), MAX_FLIPS))
        advance(1)
        scorer = trainer.tuned(scorer)

        rounding = Rounding(scorer, trainer.lists(trainer.validation, scorer, VALIDATION_RIVALS))
        levels = rounding.levels(bias_bits)
        planes, clip, recall = rounding.best_planes(levels)
        trainer.record("rounded", recall)
        encoder = assemble(sample, trainer.terms, scorer, rounding, levels, planes, clip)
    return Weighted(encoder, recall, trainer.history)


class _Trainer:
    def __init__(self, sample: Sample, bits: int, rng: Generator, pool: Executor, effort: float) -> None:
        self.sample, self.bits, self.rng, self.pool, self.effort = sample, bits, rng, pool, effort
        self.history: list[dict[str, Any]] = []
        self.points = np.ascontiguousarray(sample.rows[:, : _rank(sample.variances, bits)])
        anchors, k = min(len(self.points), max(BLEND_ANCHORS, int(ANCHORS * effort))), sample.truth.shape[1]
        self.neighbors = sample.neighbors(anchors, 2 * k, pool)

        self.validation = self._queries(sample.queries, sample.truth)
        self.has_sample_queries = len(sample.training_queries) >= MIN_SAMPLE_QUERIES
        if self.has_sample_queries:
            given = sample.training_queries[:ANCHORS]
            self.anchors = self._queries(given, nearest(given, sample.rows, sample.handicap, k, pool))
        else:
            given = sample.rows[:anchors]
            self.anchors = replace(self._queries(given, self.neighbors[:, :k]), own_rows=np.arange(anchors))
        self.terms = Terms(sample, self.points, self.anchors, given.mean(axis=0))

    def best_start(self, start: tuple[Floats, Floats]) -> Codebook:
        """The classifiers' codes, unless there are so many signs to an axis that a ladder decodes better."""
        rank, signs, rows = (
            self.points.shape[1],
            self.bits - BIAS_BITS[0],
            self.sample.rows[: REGION_ROUNDS[-1]],
        )
        weights, offset = start
        codes = np.where(
            rows[:, : len(weights)] @ weights[:, :signs] + offset[:signs] > 0, *np.float32([1, -1])
        )
        blank = Codebook(np.zeros((signs, rank), np.float32), plain_region(rank))
        starts = [
            blank.refitted(rows[:, :rank], codes),
            replace(blank, decoder=ladder_decoder(self.sample.variances[:rank], signs)),
        ]

        def error(codebook: Codebook) -> float:
            points = self.points[-START_ROUNDS[0] :]
            return ((points - codebook.encode(points, signs, self.pool) @ codebook.decoder) ** 2).sum()

        return min((self.trained(codebook, START_ROUNDS) for codebook in starts), key=error)

    def best_regions(self, plain: Codebook) -> tuple[Scorer, Lists]:
        rank = self.points.shape[1]
        affordable = REGION_BYTES // (2 * self.bits * (rank + self.bits))
        count = max(1, min(MAX_REGIONS, affordable, len(self.neighbors) // ANCHORS_PER_REGION))
        choices = {
            "plain metric": plain.regions,
            "local metrics": local_regions(self.points, self.neighbors, count),
        }
        if self.has_sample_queries:
            choices["query metric"] = query_region(self.anchors.points[:, :rank])

        trials = []
        for name, regions in choices.items():
            codebook = self.trained(replace(plain, regions=regions), REGION_ROUNDS)
            scorer = self.scorer(codebook, codebook.quick_flips)
            lists = self.lists(self.validation, scorer, VALIDATION_RIVALS)
            self.record(name, recall := scorer.recall(lists))
            trials.append((recall - REGION_GAIN * (regions is not plain.regions), scorer, lists))
        return max(trials, key=lambda trial: trial[0])[1:]

    def trained(self, codebook: Codebook, rounds: tuple[int, ...]) -> Codebook:
        batches = [max(START_ROUNDS[0] // 2, int(size * self.effort)) for size in rounds]
        return codebook.trained(self.points, batches, self.rng, self.pool)

    def scorer(self, codebook: Codebook, flips: int) -> Scorer:
        """Encode every row, take the decoder for the query map, and fit the blend of the bias."""
        codes = codebook.encode(self.points, flips, self.pool)
        terms = self.terms.of(self.points - codes @ codebook.decoder)
        weights = np.pad(codebook.decoder.T, ((0, 1), (0, 0)))
        plain = Scorer(codebook, codes, terms, weights, self.terms.plain, 1.0)
        lists = self.lists(self.anchors[:BLEND_ANCHORS], plain, VALIDATION_RIVALS)
        blend, sharpness = fit_blend(lists, plain.products(lists), terms, plain.blend)
        return replace(plain, blend=blend, sharpness=sharpness)

    def tuned(self, scorer: Scorer) -> Scorer:
        """Tune on the anchors, and keep as much of the change as validation bears out."""
        lists = self.lists(self.anchors, scorer, RIVALS)
        weights, blend = tune(
            lists, scorer.codes, scorer.terms, scorer.weights, scorer.blend, scorer.sharpness, self.rng
        )
        choices = [
            replace(
                scorer,
                weights=scorer.weights + share * (weights - scorer.weights),
                blend=scorer.blend + share * (blend - scorer.blend),
            )
            for share in TUNING_SHARES
        ]
        lists = self.lists(self.validation, choices[len(choices) // 2], VALIDATION_RIVALS)
        recalls = [choice.recall(lists) for choice in choices]
        self.record("decoder", recalls[0])
        self.record("tuned", max(recalls))
        return choices[np.argmax(recalls)]

    def lists(self, queries: Queries, scorer: Scorer, rivals: int) -> Lists:
        return make_lists(queries, scorer.weights, scorer.codes, scorer.bias, rivals, self.pool)

    def record(self, step: str, recall: float) -> None:
        self.history.append({"stage": "weighted", "round": len(self.history), "step": step, "recall": recall})

    def _queries(self, rows: Floats, truth: Indices) -> Queries:
        reach = np.linalg.norm(rows - self.sample.rows[truth[:, -1]], axis=1)
        points = np.pad(rows[:, : self.points.shape[1]], ((0, 0), (0, 1)), constant_values=CONSTANT)
        return Queries(points, truth, np.full(len(rows), -1), reach + 0.1 * reach.mean() + 1e-6)


def _rank(variances: Floats, bits: int) -> int:
    """How many principal axes the codes describe."""
    wanted = np.searchsorted(np.cumsum(variances), KEPT_VARIANCE * variances.sum())
    rank = max(MIN_RANK, bits + bits // 4, min(wanted, USUAL_MAX_RANK))
    return int(min(len(variances), -(-rank // 16) * 16))
