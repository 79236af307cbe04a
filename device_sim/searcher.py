"""Running search requests with buffers that are kept from one call to the next, one set a thread."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.runtime import KernelError, address, buffer
from device_sim.snapshot import Snapshot

DEADLINE_STEP = 256 * 1024  # bytes scanned between looks at the clock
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


class Pace(NamedTuple):
    deadline: float | None = None  # seconds
    window: int | None = None  # bytes of the index to read before calling `release`
    release: Callable[[], None] = lambda: None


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
        self._asked, self._shape = address(self._request), ()

    def _prepare(self, snapshot: Snapshot, shape: tuple[Any, ...]) -> None:
        _, kind, rows, options, projections, selection = self._shape = shape
        row_type = np.dtype(ROW_TYPES[kind])
        size = rows[0] * (rows[1] if len(rows) > 1 else 1) * row_type.itemsize
        self._rows = self._queries.at_least(size).bytes[:size].view(row_type).reshape(rows)
        size = rows[0] * options.k * abi.HIT.itemsize
        self._found = self._hits.at_least(size).bytes[:size].view(abi.HIT)
        pointers = self._queries.address, projections, selection, self._hits.address
        self._request[0] = (*pointers, kind, rows[0], *options, 0, 0)
        self._workspace.at_least(snapshot.call("workspace_size", self._asked))

    def run(
        self,
        snapshot: Snapshot,
        kind: int,
        rows: NDArray[Any],
        options: Options,
        *,
        projections: NDArray[np.float32] | None = None,
        selection: NDArray[np.uint8] | None = None,
        pace: Pace | None = None,
        first_row: int = 0,
    ) -> tuple[NDArray[Any], bool]:
        """The `abi.HIT`s, valid until this thread's next search, and whether a deadline cut them short."""
        shape = snapshot.identity, kind, rows.shape, options, address(projections), address(selection)
        if shape != self._shape:
            self._prepare(snapshot, shape)
        self._rows[...] = rows
        workspace = self._workspace
        if pace is None:
            found = snapshot.runtime.search(snapshot.handle, self._asked, workspace.address, workspace.size)
        else:
            found = self._run_in_steps(snapshot, pace)
        if found < 0:
            row = first_row + self._request["failed_row"][0]
            raise KernelError(found, f"query row {row}" if found in ROW_ERRORS else snapshot.name)
        return self._found[:found], pace is not None and bool(self._request["partial"][0])

    def _run_in_steps(self, snapshot: Snapshot, pace: Pace) -> int:
        runtime, arguments = snapshot.runtime, (snapshot.handle, self._asked, self._workspace.address)
        end = time.perf_counter() + (np.inf if pace.deadline is None else pace.deadline)
        step = pace.window or 0 if pace.deadline is None else min(pace.window or DEADLINE_STEP, DEADLINE_STEP)
        status, mapped = runtime.begin_search(*arguments, self._workspace.size), 0
        if status < 0:
            return status
        while runtime.step_search(*arguments, step) > 0 and time.perf_counter() < end:
            mapped += step
            if pace.window and mapped >= pace.window:
                pace.release()
                mapped = 0
        pace.release()  # the hits' ids are scattered over the file
        return runtime.finish_search(*arguments)
