"""Judging an encoder as a user would meet it: in an index that the device's kernel has built and searches."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.encoder import Encoder, Floats, Metric
from device_sim.searcher import Options, Search, Searcher
from device_sim.snapshot import Snapshot
from device_sim.values import pack_bits
from edgehash import host
from edgehash.data.vectors import Vectors, batch_rows, take
from edgehash.exact import Rows
from edgehash.hashing.workers import spans
from edgehash.truth import Truth, find_truth
from edgehash_export.index_file import Blueprint, Items, empty_index, fill_index

K = 10


class Outcome(NamedTuple):
    recall: float
    error: float  # the standard error of that


@dataclass(frozen=True)
class Validation:
    vectors: Vectors
    rows: Rows  # the items, in random order
    queries: Floats
    own_rows: Rows  # the row that each query is, and that does not count for it; or -1
    metric: Metric
    threads: int

    def among(self, rows: Rows) -> "Validation":
        return replace(self, rows=rows)

    @cached_property
    def ascending(self) -> Rows:
        """The items' ids. Files are read in order."""
        return np.sort(self.rows)

    @cached_property
    def _truth(self) -> Truth:
        k = max(1, min(K, len(self.rows) // 3))
        return find_truth(
            self.vectors, self.queries, k, self.metric, among=self.ascending, own_rows=self.own_rows
        )

    def index(self, encoder: Encoder) -> Snapshot:
        runtime, size = host.runtime(), batch_rows(self.vectors.shape[1])
        batches = (take(self.vectors, self.ascending[span]) for span in spans(len(self.rows), size))
        rows = (_as_given(encoder, batch) for batch in batches)
        items = Items(len(self.rows), _kind(encoder), rows, (self.ascending.astype(np.uint64), None, None))
        empty = empty_index(runtime, Blueprint(encoder.bits, encoder if encoder.quantiser else None))
        return Snapshot(runtime, fill_index(runtime, empty, items, threads=self.threads))

    def outcome(self, encoder: Encoder) -> Outcome:
        k = self._truth.nearest.shape[1]
        search = Search(self.index(encoder), _kind(encoder), _as_given(encoder, self.queries), Options(k + 1))
        hits = Searcher().batch(search, self.threads).ids.astype(np.int64)
        listed = (rows[rows != own][:k] for rows, own in zip(hits, self.own_rows, strict=True))
        recalls = np.array([self._truth.holds(query, rows).mean() for query, rows in enumerate(listed)])
        return Outcome(float(recalls.mean()), float(recalls.std() / len(recalls) ** 0.5))


def _kind(encoder: Encoder) -> int:
    return abi.VECTORS if encoder.quantiser else abi.CODES


def _as_given(encoder: Encoder, vectors: Floats) -> NDArray[Any]:
    """A Hamming code is only the signs of the projections, which numpy computes for vectors of any size."""
    return vectors if encoder.quantiser else pack_bits(encoder.project(vectors) > 0)
