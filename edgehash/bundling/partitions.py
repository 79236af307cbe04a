"""Partitions, so that a query reads a few runs of a large index: their centres, and how many to probe.

A centre is stored as a code, so the scan kernel itself finds a query's nearest partitions. That makes many
small partitions cheap, and k-means here assigns with the same kernel.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.errors import InputError
from device_sim.format import ENCODED_BYTES, MAX_PARTITIONS, words_for
from device_sim.searcher import Options, Search, Searcher
from device_sim.snapshot import Snapshot
from device_sim.values import pack_bits
from edgehash import host, progress
from edgehash.bundling.residuals import fit_residuals, means_by_home
from edgehash.data import Vectors, take
from edgehash.data.vectors import some_rows
from edgehash.exact import Features, exact_search
from edgehash_export.index_file import Blueprint, Items, empty_index, fill_index

SMALLEST_BYTES = 8_000_000  # of codes. A phone scans less in about a millisecond.
ROWS_A_CENTRE, SAMPLE_VALUES = 48, 1 << 26
ROUNDS = 10
QUERIES, K = 600, 10
ALLOWED_LOSS = 0.003  # of recall: well within the promised 0.01, since it is measured on a sample
FEWEST_FOR_RESIDUALS = 1024  # partitions; with fewer, a centre says too little about its items
LEAST_GAIN = 0.01  # of recall, for residuals to be worth aiming each query anew at every partition
RECALL_PER_GROWTH = 0.2  # what the same bytes would buy as longer codes: about 0.02 for a tenth more
MOST_PROBED = 0.2  # of the partitions; beyond that they do not repay the bytes of their order


def choose_count(wanted: int | str, items: int, bits: int) -> int:
    if wanted == "auto":
        return (
            2 ** round(math.log2(3 * math.sqrt(items)))
            if items * 8 * words_for(bits) >= SMALLEST_BYTES
            else 0
        )
    if not (isinstance(wanted, int) and 0 <= wanted <= min(items, MAX_PARTITIONS)):
        raise InputError(
            f'partitions must be "auto" or from 0 to {min(items, MAX_PARTITIONS):,}, not {wanted!r}'
        )
    return wanted


@dataclass
class _Exam:
    search: Callable[[Snapshot, int], NDArray[Any]]
    truth: NDArray[Any] | None  # without vectors, the full scan's hits serve
    own_ids: NDArray[Any] | None  # finding the query itself earns nothing

    def recall(self, index: Snapshot, probes: int) -> float:
        if self.truth is None:
            self.truth = self.search(index, abi.FULL_SCAN)
        counts = self.truth != self.own_ids
        found = (self.truth[:, :, None] == self.search(index, probes)[:, None]).any(axis=2)
        return (found & counts).sum() / max(counts.sum(), 1)

    def probes_needed(self, index: Snapshot) -> int:
        """The fewest that keep recall near the full scan's."""
        wanted, probes = self.recall(index, abi.FULL_SCAN) - ALLOWED_LOSS, 1
        while 2 * probes < index.info.partitions and self.recall(index, probes) < wanted:
            probes = math.ceil(1.15 * probes)
        return min(probes, index.info.partitions)


@dataclass(frozen=True)
class Corpus:
    blueprint: Blueprint
    kind: int
    rows: Vectors
    queries: Vectors | None
    threads: int

    def partitioned(self, count: int, *, only_if_it_pays: bool, spare_bytes: float = math.inf) -> Blueprint:
        """The blueprint with `count` partitions, and residual codes if they pay and fit in `spare_bytes`."""
        size = max(min(ROWS_A_CENTRE * count, SAMPLE_VALUES // self.rows.shape[1]), 4 * count)
        sample = replace(self, rows=self._take(some_rows(len(self.rows), size)))
        plain = replace(self.blueprint, rerank=False)
        with progress.task("Partitioning", ROUNDS + 1) as advance:
            centres, homes = sample._k_means(plain, count, advance)
            plain = replace(plain, centres=centres)
            # A sample's neighbours lie further apart than the corpus's, so these trials err on the safe side.
            exam, trial = sample._exam(None), self._index(plain, self.kind, sample.rows)
            if only_if_it_pays and exam.probes_needed(trial) > MOST_PROBED * count:
                return self.blueprint

        encoder, residuals = plain.encoder, None
        if encoder and encoder.quantiser and encoder.metric != "dot" and count >= FEWEST_FOR_RESIDUALS:
            with suppress(InputError):  # too few distinct offsets to learn from
                residuals = fit_residuals(encoder, sample.rows[:], homes, count, self.threads)
        if residuals:
            coded = self._index(replace(plain, residuals=residuals), self.kind, sample.rows)
            extra, probes = len(coded.file) - len(trial.file), count // 8
            cost = LEAST_GAIN + RECALL_PER_GROWTH * extra / (len(self.rows) * 8 * coded.info.words)
            if extra > spare_bytes or exam.recall(coded, probes) - exam.recall(trial, probes) < cost:
                residuals = None
        return replace(self.blueprint, centres=centres, residuals=residuals)

    def _k_means(
        self, plain: Blueprint, count: int, advance: Any
    ) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        """The centres' codes, and each row's partition. Under Hamming scoring a centre is a majority vote."""
        rng = np.random.default_rng(0)
        if plain.encoder and (quantiser := plain.encoder.quantiser):  # routing reads every centre alike
            plain = replace(
                plain, encoder=replace(plain.encoder, quantiser=replace(quantiser, codes_outliers=False))
            )
        empty = Snapshot(host.runtime(), empty_index(host.runtime(), plain))
        kind, rows, points = self.kind, self.rows[:], self.rows[:]
        if not empty.info.weighted:
            kind, rows = abi.CODES, self._codes(empty, kind, rows)
            points = np.unpackbits(rows.view(np.uint8), axis=1, bitorder="little")
        means = points[rng.choice(len(points), count, replace=False)].astype(np.float32)
        for _ in range(ROUNDS):
            centres = self._index(plain, kind, means if empty.info.weighted else pack_bits(means > 0.5))
            homes = self._search(centres, kind, rows, Options(1))[:, 0].astype(np.int64)
            means = means_by_home(points, homes, count)
            unused = ~means.any(axis=1)
            means[unused] = points[rng.choice(len(points), unused.sum())]
            advance(1)
        return centres.codes(), homes

    def probes_needed(self, index: Snapshot, ids: Any) -> int:
        return self._exam(ids).probes_needed(index)

    def _exam(self, ids: Any) -> "_Exam":
        """Unless there are example queries, items stand in for them."""
        id_of = (
            np.arange(len(self.rows), dtype=np.uint64)
            if ids is None
            else np.asarray(ids, object if isinstance(ids, list) else None)
        )
        own = some_rows(len(self.rows), QUERIES)
        queries, kind, k = self._take(own), self.kind, min(K + 1, len(self.rows))
        if self.queries is not None:
            queries, kind = take(self.queries, some_rows(len(self.queries), QUERIES)), abi.VECTORS
        return _Exam(
            lambda index, probes: self._search(index, kind, queries, Options(k, probes)),
            id_of[self._true_neighbors(queries, k)] if self.kind == abi.VECTORS else None,
            id_of[own, None] if self.queries is None else None,
        )

    def _true_neighbors(self, queries: NDArray[np.float32], k: int) -> NDArray[np.int64]:
        encoder = self.blueprint.encoder
        assert encoder
        features: Any = Features(self.rows, encoder)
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
