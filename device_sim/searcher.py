"""Running search requests with buffers that are kept from one call to the next, one set a thread."""

import math
import threading
import time
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.hits import Hits, join, stack
from device_sim.parallel import in_parallel
from device_sim.runtime import KernelError, address, buffer
from device_sim.snapshot import Snapshot

DEADLINE_STEP = 256 * 1024  # bytes scanned between looks at the clock
BATCH_QUERIES, BATCH_HITS = 256, 1 << 18  # the most that one request holds
WORK_FOR_A_THREAD = 2_000_000  # items scanned; less is over before a thread has started
ROW_TYPES = {abi.VECTORS: np.float32, abi.CODES: np.uint64, abi.ITEMS: np.int32}
ROW_ERRORS = (abi.Status.NOT_FINITE, abi.Status.ZERO_VECTOR)


class Options(NamedTuple):
    """The fields of `abi.REQUEST` from k to radius."""

    k: int
    probes: int = 0
    shortlist: int = 0
    by_group: bool = False
    use_radius: bool = False
    radius: float = 0.0


class Search(NamedTuple):
    snapshot: Snapshot
    kind: int
    rows: NDArray[Any]
    options: Options
    selection: NDArray[np.uint8] | None = None  # a filter's bitmap
    projections: NDArray[np.float32] | None = None
    deadline: float | None = None  # seconds for each query
    first_row: int = 0

    def part(self, start: int, size: int) -> "Search":
        rows = slice(start, start + size)
        projections = None if self.projections is None else self.projections[rows]
        return self._replace(rows=self.rows[rows], projections=projections, first_row=start)


class _Buffer:
    def __init__(self) -> None:
        self._grow(0)

    def _grow(self, size: int) -> None:
        self.bytes = buffer(size)
        self.address, self.size = address(self.bytes), size

    def at_least(self, size: int) -> "_Buffer":
        if not size <= self.size <= 4 * size + (1 << 20):
            self._grow(size)
        return self


class Searcher(threading.local):
    def __init__(self) -> None:
        self._queries, self._hits, self._workspace = _Buffer(), _Buffer(), _Buffer()
        self._request = np.zeros(1, abi.REQUEST)
        self._asked, self._shape = address(self._request), cast(tuple[Any, ...], ())

    def _prepare(self, snapshot: Snapshot, shape: tuple[Any, ...]) -> None:
        _, kind, rows, options, projections, selection = shape
        self._shape, row_type = (), np.dtype(ROW_TYPES[kind])
        size = math.prod(rows) * row_type.itemsize
        self._rows = self._queries.at_least(size).bytes[:size].view(row_type).reshape(rows)
        size = rows[0] * options.k * abi.HIT.itemsize
        found = self._hits.at_least(size).bytes[:size].view(abi.HIT)
        self._found = [found[name] for name in ("item", "id", "distance", "estimate")]
        pointers = self._queries.address, projections, selection, self._hits.address
        self._request[0] = (*pointers, kind, rows[0], *options, 0, 0)
        self._workspace.at_least(snapshot.call("workspace_size", self._asked))
        self._shape = shape

    def hits(self, search: Search) -> Hits:
        """Run one request. The hits of all its rows come in one line."""
        snapshot, kind, rows, options, selection, projections, deadline, first_row = search
        shape = snapshot.identity, kind, rows.shape, options, address(projections), address(selection)
        if shape != self._shape:
            self._prepare(snapshot, shape)
        self._rows[...] = rows
        if deadline is None:
            workspace = self._workspace
            found = snapshot.runtime.search(snapshot.handle, self._asked, workspace.address, workspace.size)
        else:
            found = self._run_until(snapshot, time.perf_counter() + deadline)
        if found < 0:
            row = first_row + self._request["failed_row"][0]
            raise KernelError(found, f"query row {row}" if found in ROW_ERRORS else snapshot.name)

        columns = self._found
        items, ids, distances, estimates = (
            columns if found == len(columns[0]) else (c[:found] for c in columns)
        )
        ids = snapshot.read(abi.IDS, items).astype(object) if snapshot.info.text_ids else ids.copy()
        partial = deadline is not None and bool(self._request["partial"][0])
        return Hits(ids, distances.copy(), estimates.copy(), partial)

    def batch(self, search: Search, threads: int) -> Hits:
        """A row of hits for each query."""
        count, info, k = len(search.rows), search.snapshot.info, search.options.k
        if count == 0:
            empty = np.empty((0, min(k, info.count)), np.float32)
            return Hits(empty.astype(object if info.text_ids else np.uint64), empty, empty)
        if count == 1:  # sharing out and joining would take as long as a partitioned search does
            hits = self.hits(search)
            return Hits(hits.ids[None], hits.distances[None], hits.estimates[None], hits.partial)
        threads = max(1, min(threads, count * info.count // WORK_FOR_A_THREAD))
        size = max(1, min(BATCH_QUERIES, BATCH_HITS // k, math.ceil(count / threads)))
        if search.deadline is not None:
            return stack(in_parallel(lambda row: self.hits(search.part(row, 1)), range(count), threads))
        parts = in_parallel(lambda start: self.hits(search.part(start, size)), range(0, count, size), threads)
        return join(parts, count)

    def all_within(self, search: Search) -> Hits:
        """Raise k until the radius, not k, is what ends the hits."""
        while len((hits := self.hits(search)).ids) == search.options.k:
            k = min(8 * search.options.k, search.snapshot.info.count + 1)
            search = search._replace(options=search.options._replace(k=k))
        return hits

    def _run_until(self, snapshot: Snapshot, end: float) -> int:
        runtime, arguments = snapshot.runtime, (snapshot.handle, self._asked, self._workspace.address)
        if (status := runtime.begin_search(*arguments, self._workspace.size)) < 0:
            return status
        while runtime.step_search(*arguments, DEADLINE_STEP) > 0 and time.perf_counter() < end:
            pass
        return runtime.finish_search(*arguments)
