"""What a search returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)
class Hits:
    """Real hits only, nearest first, and the lower id first among equals. Unpacks as `ids, distances`.

    The arrays are (hits,) for one query and (queries, hits) for several.
    """

    ids: NDArray[Any]  # uint64, or str objects
    distances: NDArray[np.float32]  # in the bundle's metric; under Hamming scoring, the bits that differ
    estimates: NDArray[np.float32]  # in the bundle's metric under either scoring, so bundles can be merged
    partial: bool = False  # a deadline ended the search early

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.ids, self.distances))


def join(parts: list[Hits], queries: int) -> Hits:
    """From lines that hold the same number of hits for each of their queries, to one query a row."""
    columns = zip(*((part.ids, part.distances, part.estimates) for part in parts), strict=True)
    ids, distances, estimates = (np.concatenate(column).reshape(queries, -1) for column in columns)
    return Hits(ids, distances, estimates, any(part.partial for part in parts))


def stack(each: list[Hits]) -> Hits:
    """A deadline may leave some queries fewer hits than others; then all are cut to that many."""
    kept = slice(min(len(hits.ids) for hits in each))
    return join([Hits(h.ids[kept], h.distances[kept], h.estimates[kept], h.partial) for h in each], len(each))
