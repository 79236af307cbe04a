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


def stack(each: list[Hits]) -> Hits:
    """One query a row. A deadline may leave some queries fewer hits; then all are cut to that many."""
    count = min(len(hits.ids) for hits in each)
    arrays = (
        np.stack([getattr(hits, name)[:count] for hits in each]) for name in ("ids", "distances", "estimates")
    )
    return Hits(*arrays, partial=any(hits.partial for hits in each))  # type: ignore[misc]
