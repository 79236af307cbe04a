"""What an index returns for each query, as rows of the vectors and with the tie at the cut complete."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_sim.encoder import Floats
from device_sim.reader import Filter, Reader
from edgehash.evaluation import metrics
from edgehash.exact import Rows
from edgehash.truth import Truth

QUERIES_AT_ONCE = 256


class Ranking(NamedTuple):
    rows: Rows
    distances: NDArray[np.float32]


@dataclass(frozen=True)
class Ranker:
    index: Reader
    ids: NDArray[Any]  # of the index, ascending
    rows: Rows  # the row of each of those ids
    queries: Floats
    own_rows: Rows | None  # for queries drawn from the vectors: each is left out of its own ranking
    rerank: bool
    allow: Filter | None = None

    def top(self, cut: int) -> Iterator[Ranking]:
        """At least the first `cut`. Reranked hits go no deeper, since that would lengthen the shortlist."""
        depth = (cut if self.rerank else 2 * cut) + (self.own_rows is not None)
        for start in range(0, len(self.queries), QUERIES_AT_ONCE):
            hits = self._search(slice(start, start + QUERIES_AT_ONCE), depth)
            for query, (ids, distances) in enumerate(zip(*hits, strict=True), start):
                ranking, asked = self._ranking(query, ids, distances), depth
                while not self.rerank and len(ids) == asked and distances[-1] == ranking.distances[cut - 1]:
                    asked *= 4
                    [ids], [distances] = self._search(slice(query, query + 1), asked)
                    ranking = self._ranking(query, ids, distances)
                yield ranking

    def within(self, radius: int) -> Iterator[Ranking]:
        for query in range(len(self.queries)):
            [hits] = self.index.within(radius=radius, **self._asking(slice(query, query + 1)))
            yield self._ranking(query, *hits)

    def recalls(self, truth: Truth) -> NDArray[np.float64]:
        k = truth.nearest.shape[1]
        rankings = enumerate(self.top(k))
        return np.array(
            [metrics.recall(found, truth.holds(query, rows), k) for query, (rows, found) in rankings]
        )

    def _search(self, queries: slice, depth: int) -> Any:
        rerank = None if self.rerank else 0
        return self.index.search(k=depth, rerank=rerank, allow=self.allow, **self._asking(queries))

    def _asking(self, queries: slice) -> dict[str, Any]:
        if self.index.dimensions or self.own_rows is None:
            return {"vectors": self.queries[queries]}
        # A bundle with no encoder can be asked only about its own items.
        return {"ids": [self.ids[np.argmax(self.rows == row)] for row in self.own_rows[queries]]}

    def _ranking(self, query: int, ids: NDArray[Any], distances: NDArray[np.float32]) -> Ranking:
        rows = self.rows[np.searchsorted(self.ids, ids)]
        kept = rows != (-1 if self.own_rows is None else self.own_rows[query])
        return Ranking(rows[kept], distances[kept])
