"""Choosing between the trained signs and product codes, by what each finds in a real index."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Encoder, Floats
from edgehash.data.vectors import take
from edgehash.exact import Doubles, Rows, exact_search
from edgehash.hashing import distances
from edgehash.hashing.features import linear_encoder, take_features
from edgehash.hashing.product import Recipe, balanced_subspaces, coding_errors, even_subspaces
from edgehash.hashing.sample import Sample
from edgehash.hashing.validation import K, Outcome, Validation
from edgehash.hashing.workers import Pool

PILOT_ROWS, PILOT_ROUNDS, ROUNDS = 4096, 5, 15
HOPELESS = 0.97  # of the signs' recall in the pilot, which flatters product codes
MOST_ROWS, MOST_VALUES = 65_536, 2**26  # that k-means sees
FEW_ROWS = 10_000  # up to here, centroids fit their own rows much better than others
FOLDED_ROWS, FOLD_QUERIES = 2000, 200  # fewer rows hold out too few queries, and take several folds
RESTORED = (0.5, 0.85, 1.0)

# Outliers begin at a margin beyond a quantile of new rows' errors, or of those over their squared lengths.
ERROR_QUANTILES, SHARE_QUANTILE, ERROR_MARGIN, WIDE_MARGIN = (0.97, 0.99, 0.999), 0.995, 1.5, 20
LEAST_SHARE = 0.25
LIMIT_COST = 0.02  # the share of the recall that a lower limit may cost
HARMLESS = 0.02  # of the usual squared distance to a tenth neighbour


class Trained(NamedTuple):
    encoder: Encoder
    recall: float  # of the validation queries, in an index of the whole sample
    history: list[dict[str, Any]]


def signs_suffice(signs: Outcome, product: Outcome) -> bool:
    """Signs are scanned several times as fast, so they may trail a little, if that is known for sure."""
    return signs.recall - 1.5 * signs.error >= 0.98 * product.recall


class Chooser:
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
        signs, rows, product = Trained(self.signs, of_signs.recall, self.history), self.sample.item_rows, None
        if len(rows) < FOLDED_ROWS:
            recipe, outcome = self._best_recipe(self._cross_validated)
        else:
            pilot = self.whole.among(rows[:PILOT_ROWS])
            recipe, outcome = self._best_recipe(
                lambda tried: pilot.outcome(self._fitted(tried, pilot.rows, PILOT_ROUNDS))
            )
            if outcome.recall < HOPELESS * pilot.outcome(self.signs).recall:
                return signs
            outcome = self.whole.outcome(product := self._fitted(recipe, self.whole.rows, ROUNDS))
        if signs_suffice(of_signs, self._recorded("product", outcome)):
            return signs
        product = product or self._fitted(recipe, self.whole.rows, ROUNDS)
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
        origin = -self.sample.centre if self.sample.metric == "cosine" else None
        quantiser = recipe.fit(
            self._centred(rows), origin, self.signs.bits, rounds, share, self.rng, self.pool
        )
        nothing = np.empty((len(self.sample.centre), 0), np.float32)
        return replace(
            linear_encoder(self.sample.metric, self.sample.centre, nothing, nothing[0]), quantiser=quantiser
        )

    def _best_recipe(self, judge: Callable[[Recipe], Outcome]) -> tuple[Recipe, Outcome]:
        """From plain product quantisation, one change at a time."""
        variances = self._centred(self.whole.rows[:PILOT_ROWS]).var(axis=0, dtype=np.float64)
        parts = self.signs.bits // 8
        changes: list[dict[str, Any]] = [
            {"restored": share} for share in RESTORED if self.sample.metric != "dot"
        ]
        changes += [{"subspaces": balanced_subspaces(variances, parts)}, {"spreads_seeds": True}]
        best = Recipe(even_subspaces(len(variances), parts))
        best_outcome = judge(best)
        for change in changes:
            if best_outcome.recall == 1:
                break
            outcome = judge(recipe := best._replace(**change))
            if outcome.recall > best_outcome.recall:
                best, best_outcome = recipe, outcome
        return best, best_outcome

    @cached_property
    def _folds(self) -> list[Validation]:
        every, size = self.whole.rows, len(self.sample.held_out_rows)
        folds = [self.whole.among(self.sample.item_rows)]
        if size == len(self.whole.queries):  # or else they are the user's
            for start in range(0, min(FOLD_QUERIES, len(every)) - size, size):
                asked, others = np.split(np.roll(every, -start), [size])
                folds.append(
                    replace(self.whole, rows=others, queries=take(self.sample.vectors, asked), own_rows=asked)
                )
        return folds

    def _cross_validated(self, recipe: Recipe) -> Outcome:
        """For centroids that will see all the rows. Each fold has as many rows to a centroid as those."""
        share = len(self.sample.item_rows) / len(self.whole.rows)
        outcomes = [
            fold.outcome(self._fitted(recipe, fold.rows, PILOT_ROUNDS, share)) for fold in self._folds
        ]
        return Outcome(*np.mean(outcomes, axis=0).tolist())

    def _for_unseen_items(self, encoder: Encoder, recipe: Recipe) -> Encoder:
        """What new items will be like is learned from centroids that are fitted to other rows than those."""
        seen, unseen = np.array_split(self.whole.rows[: 2 * FEW_ROWS], 2)
        twin, others = self._fitted(recipe, seen, PILOT_ROUNDS), self.whole.among(unseen)
        assert twin.product and encoder.product
        centred, of_twin = self._centred(unseen), others.outcome(twin)
        familiar, new = coding_errors(encoder.product, centred), coding_errors(twin.product, centred)
        harmless = _harmless_error(centred)
        shares = (new - harmless).clip(min=0) / np.maximum(
            (centred.astype(np.float64) ** 2).sum(axis=1), harmless
        )
        limits: dict[str, Any] = {
            "max_error": self._max_error(twin, others, of_twin, new.clip(min=harmless)),
            "max_error_share": max(ERROR_MARGIN * float(np.quantile(shares, SHARE_QUANTILE)), LEAST_SHARE),
            "harmless_error": harmless,
            "familiar_error": float(np.median(familiar) + np.median(new)) / 2,
        }
        keeps_signs = len(seen) < FEW_ROWS and signs_suffice(others.outcome(self.signs), of_twin)
        return replace(
            encoder,
            quantiser=replace(encoder.product, **limits),
            calibration=_calibrated(twin, others).calibration,
            for_other_items=self.signs if keeps_signs else None,
        )

    def _max_error(self, twin: Encoder, others: Validation, unlimited: Outcome, errors: Doubles) -> float:
        """The lowest limit that costs little. A few wild rows must not let all unlike items pass."""
        assert twin.product
        *lower, highest = (ERROR_MARGIN * np.quantile(errors, ERROR_QUANTILES)).tolist()
        for limit in (*lower, WIDE_MARGIN * lower[-1]):
            limited = replace(twin, quantiser=replace(twin.product, max_error=limit))
            if limit < highest / 2 and others.outcome(limited).recall >= (1 - LIMIT_COST) * unlimited.recall:
                return limit
        return highest


def _harmless_error(centred: Floats) -> float:
    """A squared error that is small beside the usual distance between neighbours."""
    _, nearest = exact_search(centred, centred[:FOLD_QUERIES], K, "euclidean")
    return HARMLESS * float(np.median(nearest[:, -1])) + 1e-12 * float(centred.var(dtype=np.float64))


def _calibrated(encoder: Encoder, unseen: Validation) -> Encoder:
    index, asked = unseen.index(encoder), np.sort(unseen.rows[: distances.QUERIES])
    calibration = distances.fit_calibration(index, encoder, unseen.vectors, None, asked, unseen.threads)
    return replace(encoder, calibration=calibration)
