"""Training for retrieval: the `neighbors` objective, then weighted scoring on top of it if wanted."""

from concurrent.futures import Executor
from typing import Any, NamedTuple

from numpy.random import Generator

from device_sim.encoder import Encoder
from edgehash.hashing.neighbors import train_neighbors
from edgehash.hashing.sample import Sample
from edgehash.hashing.weighted.train import MIN_BITS as MIN_WEIGHTED_BITS
from edgehash.hashing.weighted.train import train_weighted
from edgehash.progress import note

START_EFFORT = 0.05  # weighted training only starts from the classifiers, so they need not converge
CLEAR_LEAD = 1.3  # over that start; full Hamming training does not gain so much, so it need not be tried


class Trained(NamedTuple):
    encoder: Encoder
    recall: float  # of the validation queries, within the sample
    history: list[dict[str, Any]]


def train_retrieval(
    sample: Sample,
    bits: int,
    scoring: str,
    rng: Generator,
    pool: Executor,
    effort: float = 1.0,
    *,
    regions: bool = True,
) -> Trained:
    """One sample serves any number of calls. "auto" is weighted scoring, unless Hamming validates better."""
    history: list[dict[str, Any]] = []
    rival = None
    if scoring == "weighted" and bits < MIN_WEIGHTED_BITS:
        note(f"{bits} bits leave no room for a bias: using Hamming scoring")
    elif scoring != "hamming" and bits >= MIN_WEIGHTED_BITS:
        start, history = train_neighbors(sample, bits, rng, pool, effort=effort * START_EFFORT)
        weighted = train_weighted(sample, start, rng, pool, effort, regions=regions)
        is_clear = weighted.recall >= CLEAR_LEAD * _best_recall(history)
        rival = Trained(weighted.encoder, weighted.recall, history := history + weighted.history)
        if scoring == "weighted" or is_clear:
            return rival

    classifiers, rounds = train_neighbors(sample, bits, rng, pool, effort=effort)
    if rival and rival.recall >= _best_recall(rounds):
        return rival
    return Trained(sample.encoder(*classifiers), _best_recall(rounds), history + rounds)


def _best_recall(rounds: list[dict[str, Any]]) -> float:
    return max(record["recall"] for record in rounds)
