"""A device's speed, from scans that are timed on this machine."""

import time
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.encoder import Encoder, Floats
from device_sim.profiles import Profile
from device_sim.runtime import buffer
from device_sim.searcher import Options, Search, Searcher
from device_sim.snapshot import Snapshot
from edgehash import host
from edgehash_export.index_file import Blueprint, empty_index
from edgehash_export.reference import ITEMS, reference_index

REFERENCE_QUERIES, TIMED_QUERIES = 201, 50


def slowdown(profile: Profile) -> float:
    """How many times longer the device takes than this machine, at the device's vector width."""
    return 1.0 if profile.scan_ns is None else profile.scan_ns / reference_scan_ns(profile.vector_bytes)


@cache
def reference_scan_ns(vector_bytes: int) -> float:
    """This machine's own `scan_ns`, timed as the benchmark program times a device's."""
    runtime = host.runtime(vector_bytes)
    index, items = Snapshot(runtime, reference_index(runtime)), np.arange(REFERENCE_QUERIES, dtype=np.int32)
    return 1e9 * _median_seconds(index, abi.ITEMS, items, 10) / ITEMS


def seconds_an_item(profile: Profile, encoder: Encoder, items: Floats, queries: Floats, k: int) -> float:
    """What one more item adds to a search on the device: the slope between two indexes of these, repeated."""
    runtime = host.runtime(profile.vector_bytes)
    empty = empty_index(runtime, Blueprint(encoder.bits, encoder))
    encoded = Snapshot(runtime, empty).encode(abi.VECTORS, items, 1)
    queries = np.resize(queries, (TIMED_QUERIES, encoder.dimensions))

    def seconds(count: int) -> float:
        index, repeated = Snapshot(runtime, empty), encoded[np.arange(count) % len(encoded)]
        index.attach(index.record(abi.ADD, repeated, (None, None, None), slice(0, count)))
        plan, size = index.plan_compaction()
        index.compact(plan, file := buffer(size))
        return _median_seconds(Snapshot(runtime, file), abi.VECTORS, queries, k)

    return max(0.0, seconds(ITEMS) - seconds(ITEMS // 8)) / (ITEMS - ITEMS // 8) * slowdown(profile)


def _median_seconds(index: Snapshot, kind: int, queries: NDArray[Any], k: int) -> float:
    searcher, times = Searcher(), []
    for query in queries[:, None]:
        start = time.perf_counter()
        searcher.hits(Search(index, kind, query, Options(k)))
        times.append(time.perf_counter() - start)
    return float(np.median(times))
