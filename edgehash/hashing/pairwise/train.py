"""The paper's whole procedure: a target, cuts for the codes, then classifiers for unseen vectors."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from device_sim.encoder import Encoder, Metric
from device_sim.errors import InputError
from edgehash.data.vectors import Vectors, batches, some_rows
from edgehash.hashing.pairwise.classifiers import fit_classifiers
from edgehash.hashing.pairwise.labels import class_numbers
from edgehash.hashing.pairwise.matrices import check_shape
from edgehash.hashing.pairwise.sweeps import History, is_balanced, minimise
from edgehash.hashing.pairwise.targets import Space, feature_target, label_target, matrix_target
from edgehash.hashing.pairwise.weights import Codes
from edgehash.hashing.sample import draw_sample
from edgehash.hashing.workers import workers
from edgehash.progress import note

MAX_P = 4  # above this, 32-bit cut weights cannot tell small errors apart
MAX_CLASSIFIER_ROWS = 20_000


@dataclass(frozen=True)
class PairwiseResult:
    encoder: Encoder | None  # None without vectors
    codes: Codes  # of every row; rows beyond the cuts' sample have the classifiers' codes
    start: Codes  # of the rows that were cut
    history: History
    reproduced: float | None  # the share of the cuts' bits that the classifiers give back
    balance_met: bool
    alpha: float  # where the search ended


def train_pairwise(
    vectors: Vectors | None,
    *,
    bits: int,
    metric: Metric = "euclidean",
    p: float = 2.0,
    labels: Any = None,
    distances: Any = None,
    affinities: Any = None,
    alpha: float = 0.1,
    balance: float | None = None,
    scale: float | None = None,
    seed: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> PairwiseResult:
    """Learn codes whose Hamming distances match a target in the p-norm. See docs/paper-models.md."""
    _check_options(p, alpha, balance, scale)
    name, given = _source(vectors, metric, labels=labels, distances=distances, affinities=affinities)
    rng = np.random.default_rng(seed)
    with workers(n_jobs) as pool:
        space = None
        if vectors is not None:
            sample = draw_sample(vectors, metric, None, rng, pool)
            # Distances between features lie along their leading axes; labels and matrices need not.
            rank = min(sample.basis.shape[1], max(bits, 128) * (1 if name == "features" else 2))
            space = Space(vectors, sample.encoder(np.eye(rank, dtype=np.float32), np.zeros(rank, np.float32)))

        if space and name == "features":
            target = feature_target(space, bits, scale, rng)
        elif space and name == "labels":
            target = label_target(space, given, bits, scale, rng)
        else:
            target = matrix_target(space, given, name, bits, scale, rng)

        learned, history = minimise(target.pairs, target.start, float(p), float(alpha), balance, rng)

        encoder, codes, reproduced = None, learned, None
        if space:
            shown = some_rows(len(learned), MAX_CLASSIFIER_ROWS, rng)
            encoder = sample.encoder(*fit_classifiers(space.points(target.rows[shown]), learned[shown], pool))
            codes = np.vstack([encoder.project(batch) > 0 for batch in batches(space.vectors)]).view(np.uint8)
            reproduced = float(np.mean(codes[target.rows] == learned))
            codes[target.rows] = learned

    last = history[-1]
    if not (balance_met := is_balanced(learned, balance)):
        note(
            f"a balance of {balance:g} was not met: at alpha = {last['alpha']:g}, "
            f"the least even bit has {last['balance']:.1%} of the rows on its smaller side"
        )
    return PairwiseResult(encoder, codes, target.start, history, reproduced, balance_met, last["alpha"])


def _check_options(p: Any, alpha: Any, balance: Any, scale: Any) -> None:
    if not (isinstance(p, Real) and 0 < float(p) <= MAX_P):
        raise InputError(f"p must be above 0 and at most {MAX_P}, not {p!r}")
    if not (isinstance(alpha, Real) and 0 <= float(alpha) <= 1e6):
        raise InputError(f"alpha must be from 0 to 1e6, not {alpha!r}")
    if balance is not None and not (isinstance(balance, Real) and 0 <= float(balance) <= 0.5):
        raise InputError(f"balance must be from 0 to 0.5, not {balance!r}")
    if scale is not None and not (isinstance(scale, Real) and 0 < float(scale) < np.inf):
        raise InputError(f"scale must be positive and finite, not {scale!r}")


def _source(vectors: Vectors | None, metric: Metric, **options: Any) -> tuple[str, Any]:
    """What the target comes from, and that input with its shape checked."""
    names = [name for name, value in options.items() if value is not None]
    if len(names) > 1:
        raise InputError(f"give only one of labels, distances and affinities, not {' and '.join(names)}")
    name = names[0] if names else "features"
    if name in ("distances", "affinities"):
        return name, check_shape(options[name], name, None if vectors is None else len(vectors))
    if vectors is None:
        raise InputError("training needs vectors, unless it is given distances or affinities")
    if name == "labels":
        return name, class_numbers(options[name], len(vectors))
    if metric == "dot":
        raise InputError("the ssd and l1 objectives fit distances, and the dot metric is not one")
    return name, None
