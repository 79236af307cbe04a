"""Training for retrieval: the `neighbors` objective, weighted codes on top of it, and the choice."""

from typing import Any

import numpy as np
from numpy.random import Generator

from device_sim.encoder import Encoder
from edgehash.hashing.choice import Chooser, Trained
from edgehash.hashing.neighbors import train_neighbors
from edgehash.hashing.sample import Sample
from edgehash.hashing.validation import Validation
from edgehash.hashing.weighted.train import MIN_BITS as MIN_WEIGHTED_BITS
from edgehash.hashing.weighted.train import train_weighted
from edgehash.hashing.workers import Pool
from edgehash.progress import note, task

START_EFFORT = 0.05  # weighted training only starts from the classifiers, so they need not converge
CLEAR_LEAD = 1.3  # over that start; full Hamming training does not gain so much, so it need not be tried
EXACT_WORK, FEWEST_QUERIES = 2**35, 500  # products that the true neighbours may take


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
    validation = _whole_sample(sample, pool.threads)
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
            weighted = Chooser(sample, validation, signs, history, rng, pool).best()
        if scoring == "weighted" or weighted.recall >= clear_lead:
            return weighted

    classifiers, rounds = train_neighbors(sample, bits, rng, pool, effort=effort)
    encoder = sample.encoder(*classifiers)
    hamming = Trained(encoder, validation.outcome(encoder).recall, history + rounds)
    return weighted if weighted and weighted.recall >= hamming.recall else hamming


def _whole_sample(sample: Sample, threads: int) -> Validation:
    rows = np.r_[sample.item_rows, sample.held_out_rows]
    asked = slice(max(FEWEST_QUERIES, EXACT_WORK // (len(rows) * sample.vectors.shape[1])))
    own_rows = np.r_[np.full(len(sample.queries) - len(sample.held_out_rows), -1), sample.held_out_rows]
    return Validation(
        sample.vectors, rows, sample.query_vectors[asked], own_rows[asked], sample.metric, threads
    )


def train_signs(
    sample: Sample, bits: int, rng: Generator, pool: Pool, effort: float, *, regions: bool = True
) -> tuple[Encoder, list[dict[str, Any]]]:
    """Weighted signs, from a short run of per-bit cuts, and a record of each step."""
    start, rounds = train_neighbors(sample, bits, rng, pool, effort=effort * START_EFFORT)
    signs, steps = train_weighted(sample, start, rng, pool, effort, regions=regions)
    return signs, rounds + steps
