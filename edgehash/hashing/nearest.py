"""Exact nearest neighbours within the training sample."""

from concurrent.futures import Executor

import numpy as np

from device_sim.encoder import Floats
from edgehash.flow.graph import Indices
from edgehash.hashing.workers import spans
from edgehash.jit import kernel

QUERY_TILE, ROW_TILE = 512, 1024  # a tile of products stays in cache
STRIDE = 64  # rows that are compared with the k-th best at once


def nearest(queries: Floats, rows: Floats, handicap: Floats, k: int, pool: Executor) -> Indices:
    """(queries, k): the rows with the highest `query . row - handicap[row]`, best first. Needs k <= rows."""
    found = np.zeros((len(queries), k), np.int32)
    scores = np.full(found.shape, -np.inf, np.float32)

    def search(span: slice) -> None:
        for tile in spans(len(rows), ROW_TILE):
            keep_best(queries[span] @ rows[tile].T, handicap[tile], tile.start, scores[span], found[span])

    list(pool.map(search, spans(len(queries), QUERY_TILE)))
    return found


@kernel
def keep_best(products: Floats, handicap: Floats, first_row: int, scores: Floats, found: Indices) -> None:
    """Merge a tile into each query's sorted best so far. The earlier row wins a tie."""
    for query in range(len(products)):
        best, best_rows = scores[query], found[query]
        for start in range(0, len(handicap), STRIDE):
            gains, losses = products[query, start : start + STRIDE], handicap[start : start + STRIDE]
            worst, is_any_better = best[-1], False
            for row in range(len(gains)):
                is_any_better |= gains[row] - losses[row] > worst
            for row in range(len(gains) if is_any_better else 0):
                score, place = gains[row] - losses[row], len(best) - 1
                if score > best[place]:
                    while place and best[place - 1] < score:
                        best[place], best_rows[place] = best[place - 1], best_rows[place - 1]
                        place -= 1
                    best[place], best_rows[place] = score, first_row + start + row
