"""FlowHasher: linear classifiers whose signs are a binary code, learned by one minimum cut for each bit.

Searching for neighbours, the default objective, is in `neighbors`, and its weighted scoring in `weighted`.
Matching given distances, affinities or labels is in `pairwise`. This module checks the options and chooses.
"""

from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from device_sim.encoder import Encoder, Floats, Metric, Scoring
from device_sim.errors import InputError
from device_sim.format import MAX_BITS, MIN_BITS
from edgehash import progress
from edgehash.data import read_vectors
from edgehash.data.vectors import Vectors, batches
from edgehash.hashing.inputs import check_columns, check_metric, checked_queries, checked_vectors, seeded
from edgehash.hashing.pairwise.train import train_pairwise
from edgehash.hashing.retrieval import train_retrieval
from edgehash.hashing.sample import draw_sample
from edgehash.hashing.workers import workers

NORMS = {"ssd": 2.0, "l1": 1.0}
CHOICES = {
    "scoring": ("auto", *get_args(Scoring)),
    "objective": ("auto", "neighbors", *NORMS),
}
MAX_EFFORT = 10


class FlowHasher(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns short binary codes under which similar vectors stay close.

    bits: the length of a code, its bias included, from 4 to 1,024.
    metric: "euclidean", "cosine" or "dot".
    scoring: "weighted", "hamming", or "auto" for whichever suits the objective and validates better.
    objective: "neighbors", "ssd" or "l1". "auto" is "neighbors", unless `fit` gets a target or `p` is set.
    effort: scales the training time of the "neighbors" objective.
    regions: let weighted scoring add up to 1.4 MB of regional metrics to the model, if they raise recall.
    p, alpha, balance, scale: for "ssd" and "l1" only: any other norm, the weight of the balance term, the
        least share of rows on the smaller side of every bit, and Hamming bits for a unit of distance.
    random_state: fixes the result, whatever `n_jobs` is.
    n_jobs: threads; by default, one for each core.
    verbose: show progress on stderr.

    `fit` learns `encoder_`, which is what gets exported, and `history_`, a record of each round. "neighbors"
    adds the validation `recall_`. "ssd" and "l1" add the rows' `codes_`, the share of their bits that the
    classifiers give back as `reproduced_`, the final `alpha_`, and `balance_met_`.

    >>> vectors = np.random.default_rng(0).normal(size=(500, 16))
    >>> FlowHasher(bits=32, scoring="hamming").fit(vectors).transform(vectors[:3]).shape
    (3, 32)
    """

    encoder_: Encoder | None
    history_: list[dict[str, Any]]

    def __init__(
        self,
        *,
        bits: int = 128,
        metric: Metric = "euclidean",
        scoring: str = "auto",
        objective: str = "auto",
        effort: float = 1.0,
        regions: bool = True,
        p: float | None = None,
        alpha: float = 0.1,
        balance: float | None = None,
        scale: float | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.bits = bits
        self.metric = metric
        self.scoring = scoring
        self.objective = objective
        self.effort = effort
        self.regions = regions
        self.p = p
        self.alpha = alpha
        self.balance = balance
        self.scale = scale
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        queries: Any = None,
        labels: Any = None,
        distances: Any = None,
        affinities: Any = None,
    ) -> Self:
        """Learn from the (rows, dimensions) vectors `X`, of which only a sample is ever held in memory.

        `queries` are examples of what will be searched for, if that differs from `X`. One of `labels`,
        `distances` and `affinities` is a target for the codes to match; with the last two, `X` may be None.
        `y` is ignored, so that a Pipeline's labels cannot change the codes unasked.
        """
        self._check_options()
        rng = seeded(self.random_state)
        targets = {"labels": labels, "distances": distances, "affinities": affinities}
        targets = {name: target for name, target in targets.items() if target is not None}
        norm = self._norm(list(targets), has_queries=queries is not None)
        if X is None and norm is None:
            raise InputError("training needs vectors, unless it is given distances or affinities")

        if hasattr(X, "columns") and hasattr(queries, "columns"):
            queries = read_vectors(queries, features=list(map(str, X.columns)))

        with progress.shown(self.verbose):
            with progress.task("Checking the vectors"):
                vectors = None if X is None else checked_vectors(X, self.metric)
            if norm is None:
                assert vectors is not None
                learned = self._fit_neighbors(vectors, queries, rng)
            else:
                learned = self._fit_pairwise(vectors, norm, targets, rng)

        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)  # what an earlier fit learned under another objective
        self.__dict__.update(learned)
        if vectors is not None:
            check_columns(self, X, vectors, reset=True)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Under Hamming scoring, (rows, bits) uint8 codes of 0 and 1. Under weighted, `decision_function`."""
        if self._encoder().scoring == "weighted":
            return self.decision_function(X)
        return self._encode(X, np.uint8)

    def decision_function(self, X: Any) -> Floats:
        """The classifiers' margins, or under weighted scoring the projections of queries."""
        return self._encode(X, np.float32)

    def _fit_neighbors(self, vectors: Vectors, queries: Any, rng: np.random.Generator) -> dict[str, Any]:
        if queries is not None:
            queries = checked_queries(queries, self.metric, vectors.shape[1])
        with workers(self.n_jobs) as pool:
            with progress.task("Drawing a sample"):
                sample = draw_sample(vectors, self.metric, queries, rng, pool)
            trained = train_retrieval(
                sample, int(self.bits), self.scoring, rng, pool, self.effort, regions=self.regions
            )
        learned = {"encoder_": trained.encoder, "history_": trained.history, "recall_": trained.recall}
        return learned | ({} if queries is None else {"sample_queries_": len(queries)})

    def _fit_pairwise(
        self, vectors: Vectors | None, norm: float, targets: dict[str, Any], rng: np.random.Generator
    ) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("metric", "alpha", "balance", "scale", "n_jobs")}
        result = train_pairwise(vectors, bits=int(self.bits), p=norm, seed=rng, **options, **targets)
        names = "encoder", "history", "codes", "reproduced", "alpha", "balance_met"
        return {f"{name}_": getattr(result, name) for name in names}

    def _norm(self, targets: list[str], *, has_queries: bool) -> float | None:
        """The p of the pairwise objective, or None for "neighbors". Refuses what would be ignored."""
        pairwise_only = targets + [
            name for name in ("p", "balance", "scale") if getattr(self, name) is not None
        ]
        if self.objective == "neighbors" or (self.objective == "auto" and not targets and self.p is None):
            if pairwise_only:
                raise InputError(
                    f"the neighbors objective has no use for {pairwise_only[0]}: choose ssd or l1"
                )
            return None
        if self.scoring == "weighted":
            raise InputError(
                "weighted scoring needs the neighbors objective; ssd and l1 fit Hamming distances"
            )
        if has_queries:
            raise InputError("sample queries need the neighbors objective; ssd and l1 have no use for them")
        return NORMS.get(self.objective, 2.0) if self.p is None else self.p

    def _check_options(self) -> None:
        check_metric(self.metric)
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        if not (isinstance(self.bits, Integral) and MIN_BITS <= self.bits <= MAX_BITS):
            raise InputError(
                f"bits must be a whole number from {MIN_BITS} to {MAX_BITS:,}, not {self.bits!r}"
            )
        if not (isinstance(self.effort, Real) and 0 < self.effort <= MAX_EFFORT):
            raise InputError(f"effort must be above 0 and at most {MAX_EFFORT}, not {self.effort!r}")
        if self.regions not in (True, False):
            raise InputError(f"regions must be True or False, not {self.regions!r}")
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs != 0)):
            raise InputError(f"n_jobs must be None or a whole number other than 0, not {self.n_jobs!r}")

    def _encoder(self) -> Encoder:
        check_is_fitted(self, "encoder_")
        if self.encoder_ is None:
            raise InputError("this model was trained without vectors, so it has codes_ but cannot encode")
        return self.encoder_

    def _encode(self, X: Any, dtype: type) -> np.ndarray:
        encoder = self._encoder()
        vectors = checked_vectors(X, encoder.metric)
        check_columns(self, X, vectors, reset=False)
        encoded: np.ndarray = np.empty((len(vectors), encoder.outputs), dtype)
        row = 0
        for batch in batches(vectors):
            margins = encoder.project(batch)
            encoded[row : row + len(batch)] = margins > 0 if dtype is np.uint8 else margins
            row += len(batch)
        return encoded

    @property
    def _n_features_out(self) -> int:
        return self._encoder().outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags
