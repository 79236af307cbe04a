"""Trying options for `plan`: train, export a bundle of a sample, and carry its figures to the full size."""

import copy
import math
from contextvars import Context
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from device_sim import abi
from device_sim.encoder import Encoder, Metric, Quantiser
from device_sim.format import CENTROIDS
from device_sim.index import columns_for
from device_sim.profiles import Profile
from device_sim.reader import Filter
from device_sim.snapshot import Columns
from edgehash import host, progress
from edgehash.bundling import partitions
from edgehash.bundling.export import CODES_A_BATCH, bundle_bytes, encoder_for, export
from edgehash.data import Table, Vectors, take
from edgehash.data.vectors import batch_rows, spool
from edgehash.evaluation.rankings import Ranker
from edgehash.exact import Rows
from edgehash.hashing.choice import Trained
from edgehash.hashing.retrieval import train_retrieval
from edgehash.hashing.sample import draw_sample
from edgehash.hashing.weighted.train import region_count
from edgehash.hashing.workers import Pool
from edgehash.index import Index
from edgehash.simulation.simulate import simulate
from edgehash.simulation.speed import seconds_an_item
from edgehash.training.calibration import calibrate
from edgehash.training.model import Model
from edgehash.truth import Truth, find_truth
from edgehash_export.index_file import Blueprint, Items, empty_index, fill_index

QUICK_ROWS, QUICK_EFFORT = 5000, 0.05
FULL_ROWS = 250_000
QUERIES, TIMED_QUERIES, TIMED_RUNS = 1000, 100, 3
THINNING = 4  # recall is also measured on a sample this much smaller, to see how it falls with size
REPEATED = 512  # items whose codes fill the indexes that time a scan


@dataclass(frozen=True)
class Option:
    """One way to build the bundle, with its figures for the planned number of items."""

    bits: int
    rerank: bool
    regions: bool  # as `train` takes it: False where they could break the storage budget
    scoring: str
    recall: float
    bytes: int
    latency: float  # seconds, p95
    partitions: int
    encoder: str | None  # how the device can encode within its memory: "onnx", only "raw", or neither
    is_trained: bool  # in full, exactly as the printed command will; otherwise the figures are rough


def logit(recall: float) -> float:
    """The scale on which recall moves about evenly with the log of the items."""
    recall = min(max(recall, 0.002), 0.998)
    return math.log(recall / (1 - recall))


def shifted(recall: float, logits: float) -> float:
    return min(1.0, max(0.0, recall + _logistic(logit(recall) + logits) - _logistic(logit(recall))))


def _logistic(logits: float) -> float:
    return 1 / (1 + math.exp(-logits))


class Trials:
    def __init__(
        self,
        table: Table,
        queries: Vectors | None,
        metric: Metric,
        profile: Profile,
        *,
        items: int,
        k: int,
        seed: int,
        pool: Pool,
    ) -> None:
        self.vectors, self.metric, self.items, self.k, self.pool = table.vectors, metric, items, k, pool
        self.profile, self.storage = replace(profile, storage=None), profile.storage
        self.column_bytes = round(_column_bytes(table) * items / len(self.vectors))
        self.features = table.features
        # The same draws as `FlowHasher` makes, so that a full training here gives the very same model.
        self.rng = np.random.default_rng(seed)
        with progress.task("Drawing a sample"):
            self.sample = draw_sample(self.vectors, metric, queries, self.rng, pool)

        held_out = np.sort(self.sample.query_rows[:QUERIES])
        self.own_rows = held_out if queries is None else None
        self.queries = take(self.vectors if queries is None else queries, held_out if len(held_out) else None)
        rng = np.random.default_rng(seed + 1)
        self.order = rng.permutation(len(self.vectors))
        others = self.order if self.own_rows is None else self.order[~np.isin(self.order, self.own_rows)]
        self.quick_rows = others[:QUICK_ROWS] if len(others) > QUICK_ROWS else self.order
        self.quick_sample = self.sample
        if len(others) > QUICK_ROWS:
            self.quick_sample = draw_sample(
                take(self.vectors, np.sort(self.quick_rows)), metric, queries, rng, pool
            )
        self.measured_items = min(FULL_ROWS, items, len(self.vectors))
        self.trained: dict[tuple[int, bool], Trained] = {}  # by bits and regions
        self._truths: dict[int, Truth] = {}

    def quick(self, bits: int) -> list[Option]:
        """Rough figures, without and with reranking, from a short training on a few rows."""
        with progress.task(f"Trying {bits} bits"):
            return Context().run(self._quick, bits)  # a fresh context shows no bars for the steps inside

    def _quick(self, bits: int) -> list[Option]:
        rng = copy.deepcopy(self.rng)
        encoder = train_retrieval(self.quick_sample, bits, "auto", rng, self.pool, QUICK_EFFORT).encoder
        if len(self.vectors) > 2 * QUICK_ROWS:  # the full training will not fit its rows so closely
            encoder = encoder.for_other_items or encoder
        options = self._measure(encoder, self.quick_rows, (False, True))
        return [self._with_regions_if_they_fit(option, encoder) for option in options]

    def full(self, rough: Option) -> Option:
        bits, regions = key = rough.bits, rough.regions
        if key not in self.trained:
            rng = copy.deepcopy(self.rng)
            self.trained[key] = train_retrieval(self.sample, bits, "auto", rng, self.pool, regions=regions)
        rows = self.order[: self.measured_items]
        [option] = self._measure(self.trained[key].encoder, rows, (rough.rerank,))
        return replace(option, regions=regions, is_trained=True)

    def least_bytes(self, bits: int) -> int:
        """The codes, the columns, and the float32 centroids, or weights of index and ONNX model."""
        model = 4 * self.vectors.shape[1] * min(CENTROIDS, 2 * (bits - 8))
        return self.items * bits // 8 + self.column_bytes + model

    def _with_regions_if_they_fit(self, option: Option, encoder: Encoder) -> Option:
        """No quick trial can tell whether validation will keep them, so they need room in any case."""
        if not isinstance(quantiser := encoder.quantiser, Quantiser):
            return option
        each = (2 * encoder.bits + 6) * (quantiser.rank + encoder.bits)  # int16 rows, scales and a centre
        without = option.bytes - each * (quantiser.regions - 1)
        most = without + each * (region_count(encoder.bits, quantiser.rank, len(self.sample.rows)) - 1)
        if self.storage is None or most <= self.storage or most == without:
            return replace(option, bytes=most)
        return replace(option, bytes=without, regions=False)

    def _measure(self, encoder: Encoder, shuffled: Rows, reranks: tuple[bool, ...]) -> list[Option]:
        rows, calibration = np.sort(shuffled), calibrate(encoder, self.vectors)
        is_whole = len(rows) == self.items
        count = partitions.choose_count("auto", self.items, encoder.bits)
        parts = np.array_split(rows, 1 + len(rows) // batch_rows(self.vectors.shape[1]))
        vectors = (
            self.vectors
            if len(rows) == len(self.vectors)
            else spool(take(self.vectors, part) for part in parts)
        )
        encoder = encoder_for(encoder, vectors)
        with TemporaryDirectory(prefix="edgehash-") as folder:
            bundle = export(
                Model(encoder.bits, encoder, calibration=calibration),
                Table(vectors),
                Path(folder, "bundle"),
                rerank=any(reranks),
                partitions="auto" if is_whole else min(count, len(rows) // partitions.ROWS_A_CENTRE),
            )
            index = Index(bundle)
            info = index.info()
            probed = info["probes"] / info["partitions"] if info["partitions"] else 1.0
            # The share that must be probed falls about as the square root of the number of partitions.
            share = probed * math.sqrt(info["partitions"] / count) if info["partitions"] else 1.0
            if not is_whole and share > partitions.MOST_PROBED:
                share = 1.0
            count = count if share < 1 else 0
            more_scanned = max(0.0, share * self.items - probed * len(rows))
            scanning = more_scanned and more_scanned * seconds_an_item(
                self.profile, encoder, take(self.vectors, self.order[:REPEATED]), self.queries, self.k
            )

            # What residual codes add does not grow with the items, so the trial bundle shows it.
            built = Blueprint(encoder.bits, encoder, calibration, rerank=any(reranks))
            unforeseen = info["total_bytes"] - bundle_bytes(built, len(rows), info["partitions"])
            fixed = self.column_bytes + (unforeseen if info["residuals"] and count else 0)

            options = []
            for rerank in reranks:
                blueprint = Blueprint(
                    encoder.bits, encoder, calibration, rerank=rerank, features=self.features
                )
                latency, encodes_with = self._simulate(bundle, rerank)
                options.append(
                    Option(
                        bits=encoder.bits,
                        rerank=rerank,
                        regions=True,
                        scoring=encoder.scoring,
                        recall=self._recall(index, rows, shuffled, rerank),
                        bytes=bundle_bytes(blueprint, self.items, count, fixed),
                        latency=latency + scanning,
                        partitions=count,
                        encoder=encodes_with,
                        is_trained=False,
                    )
                )
        return options

    def _recall(self, index: Index, rows: Rows, shuffled: Rows, rerank: bool) -> float:
        """The bundle's item i is `rows[i]`."""
        ranker = Ranker(
            index, np.arange(len(rows), dtype=np.uint64), rows, self.queries, self.own_rows, rerank
        )
        recall = float(ranker.recalls(self._truth(rows)).mean())
        thinned = np.sort(shuffled[: max(len(rows) // THINNING, self.k + 2)])
        if len(rows) in (self.items, len(thinned)):
            return recall
        ranker = replace(ranker, allow=Filter(np.searchsorted(rows, thinned)))
        fall = logit(recall) - logit(ranker.recalls(self._truth(thinned)).mean())
        return shifted(recall, min(fall, 0) * math.log(self.items / len(rows), len(rows) / len(thinned)))

    def _truth(self, rows: Rows) -> Truth:
        key = hash(rows.tobytes())
        if key not in self._truths:
            self._truths[key] = find_truth(
                self.vectors, self.queries, self.k, self.metric, among=rows, own_rows=self.own_rows
            )
        return self._truths[key]

    def _simulate(self, bundle: Path, rerank: bool) -> tuple[float, str | None]:
        """The latency, and the encoder that fits in memory. A slow run may be noise, so is repeated."""
        options: dict[str, Any] = {"device": self.profile, "k": self.k, "rerank": None if rerank else 0}
        encoder: Literal["onnx", "raw"] = "onnx"
        latencies = []
        while True:
            run = simulate(bundle, self.queries[:TIMED_QUERIES], **options, encoder=encoder)
            broken = {check.name for check in run.checks if not check.passed}
            latencies.append(run.timings["search"].p95)
            if "memory" in broken and encoder == "onnx":
                encoder = "raw"
            elif "latency" not in broken or len(latencies) >= TIMED_RUNS:
                return min(latencies), None if "memory" in broken else encoder


def _column_bytes(table: Table) -> int:
    """What the ids, groups and payloads add to an index, found by writing one of blank codes."""
    count, runtime = len(table.vectors), host.runtime()
    columns = columns_for(count, table.ids, table.groups, table.payloads)
    if all(column is None for column in columns):
        return 0

    def size(columns: Columns) -> int:
        sizes = (min(CODES_A_BATCH, count - start) for start in range(0, count, CODES_A_BATCH))
        blank = Items(count, abi.CODES, (np.zeros((size, 1), np.uint64) for size in sizes), columns)
        return len(fill_index(runtime, empty_index(runtime, Blueprint(64)), blank))

    return size(columns) - size((None, None, None))
