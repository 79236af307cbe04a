"""Retrieval metrics for one query's ranking, fair to ties.

Short codes give many items the same distance. Each metric is its mean over every order of the tied items,
so none gains or loses by how the rows happen to be sorted. `distances` ascend, and must take in the whole
tie at the cut.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]


def chance_in_top(distances: NDArray[Any], k: int) -> NDArray[np.float64]:
    """Each item's chance of being among the first k."""
    ahead, tied = _ties(distances)
    return np.clip((k - ahead) / tied, 0, 1)


def recall(distances: NDArray[Any], is_true: Flags, k: int) -> float:
    """The share of the first k that are true neighbours."""
    return float(chance_in_top(distances, k) @ is_true) / k


def average_precision(distances: NDArray[Any], is_true: Flags, true_count: int, depth: int) -> float:
    """The mean precision at each true neighbour's rank. Those ranked below `depth` count as zero."""
    ahead, tied = _ties(distances)
    hits = np.concatenate([[0], np.cumsum(is_true)])
    hits_ahead, hits_tied = hits[ahead], hits[ahead + tied] - hits[ahead]
    position = np.arange(len(distances))
    # Given a hit at this position, the tie's other hits are spread evenly over its other places.
    hits_so_far = hits_ahead + 1 + (position - ahead) * (hits_tied - 1) / np.maximum(tied - 1, 1)
    expected = hits_tied / tied * hits_so_far / (position + 1)
    return float(expected[:depth].sum()) / min(true_count, depth)


def vote_accuracy(distances: NDArray[Any], labels: NDArray[np.integer], label: int, k: int) -> float:
    """1 if the first k vote for `label`. Ties at the cut share its votes, and tied winners the credit."""
    candidates, voters = np.unique(labels, return_inverse=True)
    votes = np.bincount(voters, chance_in_top(distances, k))
    winners = candidates[np.isclose(votes, votes.max(initial=0))]
    return 1 / len(winners) if label in winners else 0.0


def _ties(distances: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each item, how many are strictly nearer, and how many are exactly as near."""
    ahead = np.searchsorted(distances, distances, "left")
    return ahead, np.searchsorted(distances, distances, "right") - ahead
