"""Partitions, so that a query reads a few runs of a large index: their centres, and how many to probe.

A centre is stored as a code, so the scan kernel itself finds a query's nearest partitions. That makes many
small partitions cheap, and k-means here assigns with the same kernel.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.encoder import Encoder, Floats
from device_sim.errors import InputError
from device_sim.format import ENCODED_BYTES, MAX_PARTITIONS
from device_sim.searcher import Options, Search, Searcher
from device_sim.snapshot import Snapshot
from device_sim.values import pack_bits
from edgehash import host, progress
from edgehash.calibration import spread_rows
from edgehash.data import Vectors, take
from edgehash.evaluation.exact import exact_search
from export.index_file import Blueprint, Items, empty_index, fill_index

SMALLEST_BYTES = 8_000_000  # of codes. A phone scans less in about a millisecond.
ROWS_A_CENTRE, SAMPLE_VALUES = 48, 1 << 26
ROUNDS = 10
QUERIES, K = 600, 10
ALLOWED_LOSS = 0.003  # of recall: well within the promised 0.01, since it is measured on a sample
MOST_PROBED = 0.2  # of the partitions; beyond that they do not repay the bytes of their order


def choose_count(wanted: int | str, items: int, bits: int) -> int:
    if wanted == "auto":
        return (
            2 ** round(math.log2(3 * math.sqrt(items))) if items * 8 * -(-bits // 64) >= SMALLEST_BYTES else 0
        )
    if not (isinstance(wanted, int) and 0 <= wanted <= min(items, MAX_PARTITIONS)):
        raise InputError(
            f'partitions must be "auto" or from 0 to {min(items, MAX_PARTITIONS):,}, not {wanted!r}'
        )
    return wanted


class _Features:
    """Vectors as the metric sees them, after the encoder's steps, computed as they are read."""

    def __init__(self, vectors: Vectors, encoder: Encoder) -> None:
        self._vectors, self._encoder, self.shape = vectors, encoder, (len(vectors), len(encoder.centre))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: NDArray[np.int64]) -> Floats:
        return self._encoder.features(take(self._vectors, rows))


@dataclass(frozen=True)
class Corpus:
    blueprint: Blueprint
    kind: int
    rows: Vectors
    queries: Vectors | None
    threads: int

    def find_centres(self, count: int, *, only_if_they_pay: bool) -> NDArray[np.uint64] | None:
        size = max(min(ROWS_A_CENTRE * count, SAMPLE_VALUES // self.rows.shape[1]), 4 * count)
        sample = replace(self, rows=self._take(spread_rows(len(self.rows), size)))
        with progress.task("Partitioning", ROUNDS + only_if_they_pay) as advance:
            centres = sample._k_means(count, advance)
            if (
                only_if_they_pay
            ):  # a sample's neighbours lie further apart than the corpus's, so this errs safely
                trial = self._index(replace(self.blueprint, centres=centres), self.kind, sample.rows)
                if sample.probes_needed(trial, None) > MOST_PROBED * count:
                    return None
        return centres

    def _k_means(self, count: int, advance: Any) -> NDArray[np.uint64]:
        """Under weighted scoring on the vectors; under Hamming scoring on the codes' bits, by majority."""
        from scipy.sparse import csr_array

        plain, rng = replace(self.blueprint, rerank=False), np.random.default_rng(0)
        empty = Snapshot(host.runtime(), empty_index(host.runtime(), plain))
        kind, rows, points = self.kind, self.rows[:], self.rows[:]
        if not empty.info.weighted:
            kind, rows = abi.CODES, self._codes(empty, kind, rows)
            points = np.unpackbits(rows.view(np.uint8), axis=1, bitorder="little")
        means = points[rng.choice(len(points), count, replace=False)].astype(np.float32)
        for round_ in range(ROUNDS + 1):
            centres = self._index(plain, kind, means if empty.info.weighted else pack_bits(means > 0.5))
            if round_ == ROUNDS:
                break
            homes = self._search(centres, kind, rows, Options(1))[:, 0].astype(np.int64)
            sizes = np.bincount(homes, minlength=count)
            members = csr_array(
                (1 / sizes[homes].astype(np.float32), (homes, np.arange(len(homes)))), (count, len(homes))
            )
            means = members @ points
            unused = ~means.any(axis=1)
            means[unused] = points[rng.choice(len(points), unused.sum())]
            advance(1)
        return centres.codes()

    def probes_needed(self, index: Snapshot, ids: Any) -> int:
        """The fewest that keep recall near the full scan's. Unless examples are given, items are the queries."""
        own = spread_rows(len(self.rows), QUERIES)
        queries, kind = self._take(own), self.kind
        if self.queries is not None:
            queries, kind = take(self.queries, spread_rows(len(self.queries), QUERIES)), abi.VECTORS
        k = min(K + 1, len(self.rows))
        id_of = (
            np.arange(len(self.rows), dtype=np.uint64)
            if ids is None
            else np.asarray(ids, object if isinstance(ids, list) else None)
        )

        def found(probes: int) -> NDArray[Any]:
            return self._search(index, kind, queries, Options(k, probes))

        everywhere = found(abi.FULL_SCAN)
        truth = id_of[self._true_neighbors(queries, k)] if self.kind == abi.VECTORS else everywhere
        counts = truth != id_of[own, None] if self.queries is None else np.ones(truth.shape, bool)

        def recall(hits: NDArray[Any]) -> float:
            return ((truth[:, :, None] == hits[:, None]).any(axis=2) & counts).sum() / max(counts.sum(), 1)

        wanted, probes = recall(everywhere) - ALLOWED_LOSS, 1
        while 2 * probes < index.info.partitions and recall(found(probes)) < wanted:
            probes = math.ceil(1.15 * probes)
        return min(probes, index.info.partitions)

    def _true_neighbors(self, queries: NDArray[np.float32], k: int) -> NDArray[np.int64]:
        encoder = self.blueprint.encoder
        assert encoder
        features: Any = _Features(self.rows, encoder)
        return exact_search(features, encoder.features(queries), k, encoder.metric)[0]

    def _take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return take(self.rows, rows) if self.kind == abi.VECTORS else self.rows[rows]

    def _codes(self, index: Snapshot, kind: int, rows: NDArray[Any]) -> NDArray[np.uint64]:
        return np.ascontiguousarray(index.encode(kind, rows, self.threads)[:, ENCODED_BYTES:]).view(np.uint64)

    def _index(self, blueprint: Blueprint, kind: int, rows: Any) -> Snapshot:
        runtime = host.runtime()
        items = Items(len(rows), kind, [rows])
        return Snapshot(
            runtime, fill_index(runtime, empty_index(runtime, blueprint), items, threads=self.threads)
        )

    def _search(self, index: Snapshot, kind: int, rows: NDArray[Any], options: Options) -> NDArray[Any]:
        return Searcher().batch(Search(index, kind, rows, options), self.threads).ids
