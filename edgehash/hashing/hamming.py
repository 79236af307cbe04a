"""Hamming distances between the training sample's codes, and the recall that they give."""

from concurrent.futures import Executor

import numpy as np
from numpy.typing import NDArray

from device_sim.encoder import Floats
from device_sim.values import pack_bits
from edgehash.flow.graph import Indices
from edgehash.hashing.nearest import keep_best
from edgehash.hashing.workers import spans
from edgehash.jit import kernel, popcount

Codes = NDArray[np.uint64]  # (words, rows): word-major, so that a scan over rows vectorises


def pack(margins: Floats) -> Codes:
    return np.ascontiguousarray(pack_bits(margins > 0).T)


@kernel
def measure(code: NDArray[np.uint64], codes: Codes, distances: NDArray[np.int16]) -> None:
    """Fill `distances` with the Hamming distance from `code` to each of `codes`."""
    distances[:] = 0
    for word in range(len(code)):
        own, others = code[word], codes[word]
        for row in range(len(distances)):
            distances[row] += popcount(own ^ others[row])


def hamming_recall(queries: Codes, rows: Codes, truth: Indices, pool: Executor) -> float:
    """The share of `truth` among as many rows nearest in Hamming distance."""
    found = np.zeros(truth.shape, np.int32)
    list(pool.map(lambda span: _search(queries[:, span].T.copy(), rows, found[span]), spans(len(truth), 128)))
    return float((found[:, :, None] == truth[:, None, :]).sum() / truth.size)


@kernel
def _search(queries: NDArray[np.uint64], rows: Codes, found: Indices) -> None:
    no_gain, distances = np.zeros((1, rows.shape[1]), np.int16), np.empty(rows.shape[1], np.int16)
    for query in range(len(queries)):
        measure(queries[query], rows, distances)
        scores = np.full((1, found.shape[1]), -np.inf, np.float32)
        keep_best(no_gain, distances, 0, scores, found[query : query + 1])
