"""The sample's first rows as an index on which codebooks are tried, with queries to fit and to judge by."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Floats
from edgehash.flow.graph import Indices
from edgehash.hashing.nearest import nearest
from edgehash.hashing.sample import Sample
from edgehash.hashing.weighted.bias import Terms
from edgehash.hashing.weighted.codes import Codebook
from edgehash.hashing.weighted.ranking import CONSTANT, Lists, Queries, fit_blend, make_lists, tune
from edgehash.hashing.weighted.scorer import Scorer

BLEND_ANCHORS = 1500
RIVALS, TUNING_RIVALS = 80, 48
TUNING_SHARES = (0.0, 0.35, 0.7, 1.0)


@dataclass(frozen=True)
class Trial:
    rows: int
    terms: Terms
    anchors: Queries
    validation: Queries
    pool: Executor
    is_sparse: bool = False  # neighbours lie so far apart that a fit to them would fail in a larger index

    def scorer(self, codebook: Codebook, flips: int) -> Scorer:
        """Encode the rows, take the decoder for the query map, and fit the blend of the bias."""
        points = self.terms.points[: self.rows]
        codes = codebook.encode(points, flips, self.pool)
        terms = self.terms.of(points - codes @ codebook.decoder, slice(self.rows))
        weights = np.pad(codebook.decoder.T, ((0, 1), (0, 0)))
        first = Scorer(codebook, codes, terms, weights, self.terms.first_blend, 1.0)
        lists = self._lists(self.anchors[:BLEND_ANCHORS], first, RIVALS).within_reach()
        blend, sharpness = fit_blend(lists, first.products(lists), terms, first.blend)
        return replace(first, blend=first.blend if self.is_sparse else blend, sharpness=sharpness)

    def tuned(self, scorer: Scorer, rng: Generator) -> Scorer:
        """Tune on the anchors, and keep as much of the change as validation bears out."""
        if self.is_sparse:
            return scorer
        lists = self._lists(self.anchors, scorer, TUNING_RIVALS)
        weights, blend = tune(
            lists, scorer.codes, scorer.terms, scorer.weights, scorer.blend, scorer.sharpness, rng
        )
        choices = [
            replace(
                scorer,
                weights=scorer.weights + share * (weights - scorer.weights),
                blend=scorer.blend + share * (blend - scorer.blend),
            )
            for share in TUNING_SHARES
        ]
        lists = self.validation_lists(choices[len(choices) // 2])
        return max(choices, key=lambda choice: choice.recall(lists))

    def validation_lists(self, scorer: Scorer) -> Lists:
        return self._lists(self.validation, scorer, RIVALS)

    def _lists(self, queries: Queries, scorer: Scorer, rivals: int) -> Lists:
        return make_lists(queries, scorer.weights, scorer.codes, scorer.bias, rivals, self.pool)


def queries_of(sample: Sample, queries: Floats, truth: Indices, rank: int) -> Queries:
    reach = np.linalg.norm(queries - sample.rows[truth[:, -1]], axis=1)
    points = np.pad(queries[:, :rank], ((0, 0), (0, 1)), constant_values=CONSTANT)
    return Queries(points, truth, np.full(len(queries), -1), reach + 0.1 * reach.mean() + 1e-6)


def queries_among(sample: Sample, rows: int, queries: Floats, rank: int, pool: Executor) -> Queries:
    """The queries, with their true neighbours among the first `rows` rows, of which none is one of them."""
    truth = nearest(queries, sample.rows[:rows], sample.handicap[:rows], sample.truth.shape[1], pool)
    return queries_of(sample, queries, truth, rank)
