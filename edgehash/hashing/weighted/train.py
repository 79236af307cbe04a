"""Train weighted scoring, continuing from the classifiers of Hamming codes."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Encoder, Floats
from device_sim.kernel.quantise import FLIPS_PER_SIGN, MAX_FLIPS
from edgehash.hashing.sample import Sample
from edgehash.hashing.weighted.assemble import assemble
from edgehash.hashing.weighted.bias import Terms
from edgehash.hashing.weighted.codes import Codebook, ladder_decoder
from edgehash.hashing.weighted.ranking import Lists
from edgehash.hashing.weighted.regions import Regions, local_regions, plain_region, query_region
from edgehash.hashing.weighted.scorer import BIAS_BITS, Rounding, Scorer
from edgehash.hashing.weighted.steering import steer
from edgehash.hashing.weighted.trial import BLEND_ANCHORS, Trial, queries_among, queries_of
from edgehash.progress import task

MIN_BITS = 16  # shorter codes have no room for a bias

KEPT_VARIANCE, MIN_RANK, USUAL_MAX_RANK = 0.96, 128, 320
ANCHORS, STEERING_ANCHORS, MOST_ANCHORS, MIN_SAMPLE_QUERIES = 12_000, 24_000, 60_000, 20
PILOT_ROWS = 24_000  # choices between codebooks are made on this many
REGION_BYTES, MAX_REGIONS, ROWS_PER_REGION = 1_400_000, 32, 375
REGION_GAIN = 0.002  # the recall that regions must add, to be worth their bytes
LADDER_ERROR = 0.7  # a ladder must win clearly: its uneven projections lose more in bit planes
MIN_UNSPANNED = 0.06  # steering needs at least this share of the variance to lie beyond the signs' reach
MUCH_UNSPANNED = 0.35  # from here on recall rests on steering, so more anchors and steps are worth their time
STEERING_RATE, ANCHORS_PER_STEP = 0.018, 50
MIN_RANKING_ROWS = 300  # with fewer, the bias keeps its first guess and the query map is not tuned
MIN_DECODER_ROWS, BLUR = 1024, 0.15  # fewer are made up by copies, with this share of their variance as noise

# The batch size of each round.
START_ROUNDS = (2048,) * 16
REGION_ROUNDS = (4096,) * 4 + (16_384,)
FINAL_ROUNDS = (8192,) * 12 + (32_768,) * 3


class _Result(NamedTuple):
    scorer: Scorer
    lists: Lists
    recall: float


def train_weighted(
    sample: Sample,
    start: tuple[Floats, Floats],
    rng: Generator,
    pool: Executor,
    effort: float = 1.0,
    *,
    regions: bool = True,
) -> tuple[Encoder, list[dict[str, Any]]]:
    """The encoder, and a record of each step.

    `start` is the (weights, offset) of one classifier for each bit. `effort` scales the work.
    """
    bits = len(start[1])
    trainer = _Trainer(sample, bits, rng, pool, effort)
    with task("Training weighted codes", 5) as advance:
        pilot = trainer.best_regions(trainer.best_start(start), local=regions)
        bias_bits = Rounding(pilot.scorer, pilot.lists).best_bias_bits(bits, pool)
        advance(1)
        codebook = replace(pilot.scorer.codebook, decoder=pilot.scorer.codebook.decoder[: bits - bias_bits])
        codebook = trainer.trained(codebook, FINAL_ROUNDS)
        advance(1)
        codebook = trainer.steered(codebook)
        advance(1)
        scorer = trainer.full.scorer(codebook, min(FLIPS_PER_SIGN * (bits - bias_bits), MAX_FLIPS))
        advance(1)
        tuned = trainer.judged("tuned", trainer.full, trainer.full.tuned(scorer, rng))

        rounding = Rounding(tuned.scorer, tuned.lists)
        encoder = assemble(sample, trainer.full.terms, tuned.scorer, rounding, rounding.levels(bias_bits))
    return encoder, trainer.history


def coded_rank(variances: Floats, bits: int) -> int:
    """How many principal axes the codes describe."""
    wanted = np.searchsorted(np.cumsum(variances), KEPT_VARIANCE * variances.sum())
    rank = max(MIN_RANK, bits + bits // 4, min(int(wanted), USUAL_MAX_RANK))
    return min(len(variances), -(-rank // 16) * 16)


def region_count(bits: int, rank: int, rows: int) -> int:
    """How many regions a model trained on `rows` rows has, unless validation prefers one."""
    return max(1, min(MAX_REGIONS, REGION_BYTES // (2 * bits * (rank + bits)), rows // ROWS_PER_REGION))


def _anchor_count(unspanned: float) -> int:
    if unspanned < MIN_UNSPANNED:
        return ANCHORS
    return STEERING_ANCHORS if unspanned < MUCH_UNSPANNED else MOST_ANCHORS


class _Trainer:
    def __init__(self, sample: Sample, bits: int, rng: Generator, pool: Executor, effort: float) -> None:
        self.sample, self.bits, self.rng, self.pool, self.effort = sample, bits, rng, pool, effort
        self.history: list[dict[str, Any]] = []
        self.rank = rank = coded_rank(sample.variances, bits)
        self.points = np.ascontiguousarray(sample.rows[:, :rank])
        self.unspanned = float(sample.variances[bits:].sum() / sample.variances.sum())
        rows, k = len(self.points), sample.truth.shape[1]
        wanted = _anchor_count(self.unspanned)
        count = min(rows, max(BLEND_ANCHORS, int(wanted * effort)))
        self.neighbors = sample.neighbors(count, 2 * k, pool)

        self.has_sample_queries = len(sample.training_queries) >= MIN_SAMPLE_QUERIES
        if self.has_sample_queries:
            given = outsiders = sample.training_queries[:wanted]
            anchors = queries_among(sample, rows, given, rank, pool)
        else:
            given, outsiders = sample.rows[:count], sample.rows[PILOT_ROWS:]
            anchors = replace(
                queries_of(sample, given, self.neighbors[:, :k], rank),
                own_rows=np.arange(count, dtype=np.int32),
            )
        terms = Terms(sample, self.points, anchors, given.mean(axis=0))
        validation = queries_of(sample, sample.queries, sample.truth, rank)
        is_sparse = rows < MIN_RANKING_ROWS and not self.has_sample_queries
        self.full = self.pilot = Trial(rows, terms, anchors, validation, pool, is_sparse)
        if rows >= PILOT_ROWS + BLEND_ANCHORS:
            anchors = queries_among(sample, PILOT_ROWS, outsiders[:BLEND_ANCHORS], rank, pool)
            validation = queries_among(sample, PILOT_ROWS, sample.queries, rank, pool)
            self.pilot = Trial(PILOT_ROWS, terms, anchors, validation, pool)

    def best_start(self, start: tuple[Floats, Floats]) -> Codebook:
        """The classifiers' codes, unless there are so many signs to an axis that a ladder decodes better."""
        signs, rows, (weights, offset) = self.bits - BIAS_BITS[0], self.sample.rows[:PILOT_ROWS], start
        margins = rows[:, : len(weights)] @ weights[:, :signs] + offset[:signs]
        blank = Codebook(np.zeros((signs, self.rank), np.float32), plain_region(self.rank))
        continued = blank.refitted(rows[:, : self.rank], np.copysign(1, margins, dtype=np.float32))
        continued = self.trained(continued, START_ROUNDS)
        if signs <= self.rank:
            return continued
        ladder = self.trained(
            replace(blank, decoder=ladder_decoder(self.sample.variances[: self.rank], signs)), START_ROUNDS
        )

        def error(codebook: Codebook) -> float:
            points = self.points[-START_ROUNDS[0] :]
            return ((points - codebook.encode(points, signs, self.pool) @ codebook.decoder) ** 2).sum()

        return ladder if error(ladder) < LADDER_ERROR * error(continued) else continued

    def best_regions(self, plain: Codebook, *, local: bool) -> _Result:
        def piloted(step: str, regions: Regions) -> _Result:
            return self.piloted(step, self.trained(replace(plain, regions=regions), REGION_ROUNDS))

        first = piloted("plain metric", plain.regions)
        rivals = (piloted(*choice) for choice in self._regions(local))
        best = max(rivals, key=lambda result: result.recall, default=first)
        return best if best.recall > first.recall + REGION_GAIN else first

    def _regions(self, local: bool) -> Iterator[tuple[str, Regions]]:
        if local:
            count = region_count(self.bits, self.rank, len(self.neighbors))
            yield "local metrics", local_regions(self.points, self.neighbors, count)
        if self.has_sample_queries:
            yield "query metric", query_region(self.full.anchors.points[:, :-1])

    def trained(self, codebook: Codebook, rounds: tuple[int, ...]) -> Codebook:
        if len(self.points) < MIN_DECODER_ROWS:
            for _ in rounds:
                codebook = codebook.trained(self._blurred(), [MIN_DECODER_ROWS], self.rng, self.pool)
            return codebook
        batches = [max(START_ROUNDS[0], int(size * self.effort)) for size in rounds]
        return codebook.trained(self.points, batches, self.rng, self.pool)

    def _blurred(self) -> Floats:
        """Fresh noisy copies of the rows. A decoder with few rows to a sign would learn them by heart."""
        copies = np.resize(self.points, (MIN_DECODER_ROWS, self.rank))
        noise = self.rng.standard_normal(copies.shape, np.float32) * self.sample.variances[: self.rank] ** 0.5
        return (1 - BLUR) ** 0.5 * copies + BLUR**0.5 * noise

    def steered(self, codebook: Codebook) -> Codebook:
        anchors = self.full.anchors
        if self.unspanned < MIN_UNSPANNED or len(anchors.points) < BLEND_ANCHORS:
            return codebook
        before = self.piloted("least squares", codebook)
        steps, rate = len(anchors.points) // ANCHORS_PER_STEP, STEERING_RATE * self.unspanned**0.5
        rate *= min(1, STEERING_ANCHORS / len(anchors.points))  # a longer run must not wander further
        steps *= 2 if self.unspanned >= MUCH_UNSPANNED else 1
        steered = steer(before.scorer, self.full.terms, anchors, steps, rate, self.rng, self.pool)
        return steered if self.piloted("steered", steered).recall > before.recall else codebook

    def piloted(self, step: str, codebook: Codebook) -> _Result:
        return self.judged(step, self.pilot, self.pilot.scorer(codebook, codebook.quick_flips))

    def judged(self, step: str, trial: Trial, scorer: Scorer) -> _Result:
        lists = trial.validation_lists(scorer)
        recall = scorer.recall(lists)
        figures = {"step": step, "rows": trial.rows, "recall": recall}
        self.history.append({"stage": "weighted", "round": len(self.history), **figures})
        return _Result(scorer, lists, recall)
