"""Training for retrieval: the `neighbors` objective, weighted codes on top of it, and the choice."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Encoder, Floats
from edgehash.data.vectors import take
from edgehash.exact import Rows
from edgehash.hashing import distances
from edgehash.hashing.features import linear_encoder, take_features
from edgehash.hashing.neighbors import train_neighbors
from edgehash.hashing.product import Recipe, balanced_subspaces, even_subspaces, unrefined_errors
from edgehash.hashing.sample import Sample
from edgehash.hashing.validation import Outcome, Validation, signs_suffice
from edgehash.hashing.weighted.train import MIN_BITS as MIN_WEIGHTED_BITS
from edgehash.hashing.weighted.train import train_weighted
from edgehash.hashing.workers import Pool
from edgehash.progress import note, task

START_EFFORT = 0.05  # weighted training only starts from the classifiers, so they need not converge
CLEAR_LEAD = 1.3  # over that start; full Hamming training does not gain so much, so it need not be tried
EXACT_WORK, FEWEST_QUERIES = 2**35, 500  # products that the true neighbours may take

PILOT_ROWS, PILOT_ROUNDS, ROUNDS = 4096, 5, 15
HOPELESS = 0.97  # of the signs' recall in the pilot, which flatters product codes
MOST_ROWS, MOST_VALUES = 65_536, 2**26  # that k-means sees
FEW_ROWS = 10_000  # up to here, centroids fit their own rows much better than others
FOLD_QUERIES = 200
ERROR_QUANTILE, ERROR_MARGIN = 0.999, 1.5


class Trained(NamedTuple):
    encoder: Encoder
    recall: float  # of the validation queries, in an index of the whole sample
    history: list[dict[str, Any]]


def train_retrieval(
    sample: Sample,
    bits: int,
    scoring: str,
    rng: Generator,
    pool: Pool,
    effort: float = 1.0,
    *,
    regions: bool = True,
) -> Trained:
    """One sample serves any number of calls. "auto" is weighted scoring, unless Hamming validates better."""
    affordable = EXACT_WORK // (len(sample.item_rows) * sample.vectors.shape[1])
    queries = sample.query_vectors[: max(FEWEST_QUERIES, affordable)]
    validation = Validation(sample.vectors, sample.item_rows, queries, sample.metric, pool.threads)
    history: list[dict[str, Any]] = []
    weighted = None
    if scoring == "weighted" and bits < MIN_WEIGHTED_BITS:
        note(f"{bits} bits leave no room for a bias: using Hamming scoring")
    elif scoring != "hamming" and bits >= MIN_WEIGHTED_BITS:
        signs, history = train_signs(sample, bits, rng, pool, effort, regions=regions)
        clear_lead = CLEAR_LEAD * max(
            record["recall"] for record in history if record["stage"] == "neighbors"
        )
        with task("Validating"):
            weighted = _Chooser(sample, validation, signs, history, rng, pool).best()
        if scoring == "weighted" or weighted.recall >= clear_lead:
            return weighted

    classifiers, rounds = train_neighbors(sample, bits, rng, pool, effort=effort)
    encoder = sample.encoder(*classifiers)
    hamming = Trained(encoder, validation.outcome(encoder).recall, history + rounds)
    return weighted if weighted and weighted.recall >= hamming.recall else hamming


def train_signs(
    sample: Sample, bits: int, rng: Generator, pool: Pool, effort: float, *, regions: bool = True
) -> tuple[Encoder, list[dict[str, Any]]]:
    """Weighted signs, from a short run of per-bit cuts, and a record of each step."""
    start, rounds = train_neighbors(sample, bits, rng, pool, effort=effort * START_EFFORT)
    signs, steps = train_weighted(sample, start, rng, pool, effort, regions=regions)
    return signs, rounds + steps


class _Chooser:
    """Between the trained signs and product codes."""

    def __init__(
        self,
        sample: Sample,
        validation: Validation,
        signs: Encoder,
        history: list[dict[str, Any]],
        rng: Generator,
        pool: Pool,
    ) -> None:
        self.sample, self.whole, self.history, self.rng, self.pool = sample, validation, history, rng, pool
        self.signs = _calibrated(signs, validation.among(self._unseen_rows()))

    def best(self) -> Trained:
        of_signs = self._recorded("signs", self.whole.outcome(self.signs))
        pilot = self.whole.among(self.whole.rows[:PILOT_ROWS])
        recipe, outcome = self._best_recipe(pilot)
        signs, rows, product = Trained(self.signs, of_signs.recall, self.history), self.whole.rows, None
        if pilot is not self.whole:
            if of_signs.finds_its_items and outcome.recall < HOPELESS * pilot.outcome(self.signs).recall:
                return signs
            if len(rows) > FEW_ROWS:
                outcome = self.whole.outcome(product := self._fitted(recipe, rows, ROUNDS))
            else:
                outcome = self._cross_validated(recipe)
        if signs_suffice(of_signs, self._recorded("product", outcome)):
            return signs
        product = product or self._fitted(recipe, np.r_[self.sample.held_out_rows, rows], ROUNDS)
        return Trained(self._for_unseen_items(product, recipe), outcome.recall, self.history)

    def _unseen_rows(self) -> Rows:
        """The held-out rows or, if the queries are the user's, any."""
        held_out = self.sample.held_out_rows
        return held_out if len(held_out) >= distances.FEWEST_QUERIES else self.whole.rows[:PILOT_ROWS]

    def _recorded(self, step: str, outcome: Outcome) -> Outcome:
        figures = {"step": step, "rows": len(self.whole.rows), "recall": outcome.recall}
        self.history.append({"stage": "weighted", "round": self.history[-1]["round"] + 1, **figures})
        return outcome

    def _centred(self, rows: Rows) -> Floats:
        rows = rows[: min(MOST_ROWS, MOST_VALUES // len(self.sample.centre))]
        features = take_features(self.sample.vectors, np.sort(rows), self.sample.metric)
        return features[rows.argsort().argsort()] - self.sample.centre

    def _fitted(self, recipe: Recipe, rows: Rows, rounds: int, share: float = 1.0) -> Encoder:
        quantiser = recipe.fit(self._centred(rows), self.signs.bits, rounds, self.rng, self.pool, share)
        nothing = np.empty((len(self.sample.centre), 0), np.float32)
        return replace(
            linear_encoder(self.sample.metric, self.sample.centre, nothing, nothing[0]), quantiser=quantiser
        )

    def _best_recipe(self, pilot: Validation) -> tuple[Recipe, Outcome]:
        variances, parts = self._centred(pilot.rows).var(axis=0, dtype=np.float64), self.signs.bits // 8

        def tried(recipe: Recipe) -> tuple[Recipe, Outcome]:
            if pilot is self.whole:
                return recipe, self._cross_validated(recipe)
            return recipe, pilot.outcome(self._fitted(recipe, pilot.rows, PILOT_ROUNDS))

        splits = balanced_subspaces(variances, parts), even_subspaces(len(variances), parts)
        best = max((tried(Recipe(split, False)) for split in splits), key=lambda trial: trial[1])
        return max(best, tried(best[0]._replace(spreads_seeds=True)), key=lambda trial: trial[1])

    def _cross_validated(self, recipe: Recipe) -> Outcome:
        """For centroids that will see the held-out rows too. Each fold has as many rows to a centroid."""
        rows, held_out = self.whole.rows, self.sample.held_out_rows
        every, size, folds = np.r_[held_out, rows], len(self.whole.queries), [self.whole]
        for start in range(size, min(FOLD_QUERIES, len(rows)) if size == len(held_out) else 0, size):
            queries, others = np.split(np.roll(every, -start), [size])
            folds.append(replace(self.whole, rows=others, queries=take(self.sample.vectors, queries)))
        share = len(rows) / len(every)
        outcomes = [fold.outcome(self._fitted(recipe, fold.rows, ROUNDS, share)) for fold in folds]
        return Outcome(*np.mean(outcomes, axis=0).tolist())

    def _for_unseen_items(self, encoder: Encoder, recipe: Recipe) -> Encoder:
        """What new items will be like is learned from centroids that are fitted to other rows than those."""
        seen, unseen = np.array_split(self.whole.rows[: 2 * FEW_ROWS], 2)
        twin, others = self._fitted(recipe, seen, PILOT_ROUNDS), self.whole.among(unseen)
        assert twin.product and encoder.product
        familiar, new = (
            unrefined_errors(one, self._centred(unseen)) for one in (encoder.product, twin.product)
        )
        max_error = ERROR_MARGIN * float(np.quantile(new, ERROR_QUANTILE)) + 1e-9 * self.sample.scale**2
        familiar_error = float(np.median(familiar) + np.median(new)) / 2
        keeps_signs = len(seen) < FEW_ROWS and signs_suffice(others.outcome(self.signs), others.outcome(twin))
        return replace(
            encoder,
            quantiser=replace(encoder.product, max_error=max_error, familiar_error=familiar_error),
            calibration=_calibrated(twin, others).calibration,
            for_other_items=self.signs if keeps_signs else None,
        )


def _calibrated(encoder: Encoder, unseen: Validation) -> Encoder:
    own_rows = np.sort(unseen.rows[: distances.QUERIES])
    calibration = distances.fit_calibration(
        unseen.index(encoder),
        encoder,
        unseen.vectors,
        own_rows,
        lambda ids: unseen.ascending[ids],
        unseen.threads,
    )
    return replace(encoder, calibration=calibration or encoder.calibration)
