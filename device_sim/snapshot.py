"""An index file and a journal in memory, as the kernel sees them. Nothing here knows of paths."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.errors import InputError
from device_sim.format import HEADER
from device_sim.parallel import in_parallel
from device_sim.runtime import KernelError, Runtime, address, buffer, checked
from device_sim.values import Values, from_values

Bytes = NDArray[np.uint8]
Items = NDArray[np.int32]

ROWS_A_TASK = 1024


class Snapshot:
    def __init__(self, runtime: Runtime, file: Bytes, name: object = "") -> None:
        self.runtime, self.file, self.name = runtime, file, name
        self._memory = buffer(runtime.index_size(len(file)))
        self.handle = address(self._memory)
        checked(runtime.open_index(self.handle, len(self._memory), address(file), len(file)), name)
        self.header = file[: HEADER.itemsize].view(HEADER)[0].copy()
        self.identity = int(self.header["identity"])
        self._overlay: Bytes | None = None
        self._describe()

    def _describe(self) -> None:
        info = np.empty((), abi.INFO)
        self.call("describe", address(info))
        self.info = SimpleNamespace(**dict(zip(abi.INFO.names or (), info.tolist(), strict=True)))

    def call(self, function: str, *arguments: int) -> int:
        return checked(getattr(self.runtime, function)(self.handle, *arguments), self.name)

    def workspace(self) -> Bytes:
        return buffer(self.call("workspace_size", 0))

    def self_test(self) -> None:
        workspace = self.workspace()
        self.call("self_test", address(workspace), len(workspace))

    def attach(self, journal: Bytes, *, spare: int = 0, salvage: bool = False) -> None:
        """Apply the part of the journal that is new, with room for `spare` more items when memory is taken."""
        self._journal, status = journal, abi.Status.SMALL_BUFFER.value
        replay = self.runtime.attach_journal
        if self._overlay is not None:
            status = replay(
                self.handle,
                address(journal),
                len(journal),
                address(self._overlay),
                len(self._overlay),
                salvage,
            )
        if status == abi.Status.SMALL_BUFFER:
            overlay = buffer(self.call("overlay_size", address(journal), len(journal), spare))
            status = replay(
                self.handle, address(journal), len(journal), address(overlay), len(overlay), salvage
            )
            self._overlay = overlay
        self._describe()
        checked(status, self.name)

    def live_items(self) -> Items:
        items = np.empty(self.info.count, np.int32)
        self.call("list_items", address(items))
        return items

    def find(self, ids: Values) -> Items:
        """-1 where an id is not there."""
        items = np.empty(len(ids), np.int32)
        self.call("find_items", ids.address, len(ids), address(items))
        return items

    def find_groups(self, groups: Values) -> Items:
        items, table = np.empty(self.info.count, np.int32), buffer(8 * len(groups))
        return items[
            : self.call(
                "find_groups", groups.address, len(groups), address(items), address(table), len(table)
            )
        ]

    def read(self, column: int, items: Items) -> NDArray[Any]:
        items, values = np.ascontiguousarray(items), np.empty(len(items), abi.VALUE)
        self.call("read_values", column, address(items), len(items), address(values))
        return from_values(values)

    def codes(self) -> NDArray[np.uint64]:
        codes = np.empty((self.info.item_limit, self.info.words), np.uint64)
        self.call("read_codes", address(codes))
        return codes[self.live_items()]

    def make_filter(self, items: Items) -> Bytes:
        selection = buffer(self.call("filter_size"))
        self.call("make_filter", address(items), len(items), address(selection), len(selection))
        return selection

    def encode(self, kind: int, rows: NDArray[Any], threads: int, first_row: int = 0) -> Bytes:
        """A row of `info.encoded_size` bytes for each vector or code, whose shape the caller has checked."""
        encoded = np.empty((len(rows), self.info.encoded_size), np.uint8)

        def encode_from(start: int) -> None:
            part = np.ascontiguousarray(
                rows[start : start + ROWS_A_TASK], np.uint64 if kind == abi.CODES else np.float32
            )
            workspace, failed = self.workspace(), np.full(1, -1, np.int32)
            status = self.runtime.encode_items(
                self.handle, kind, address(part), len(part), address(encoded[start:]), address(workspace), len(workspace), address(failed)
            )  # fmt: skip
            checked(status, f"row {first_row + start + failed[0]}" if failed[0] >= 0 else self.name)

        in_parallel(encode_from, range(0, len(rows), ROWS_A_TASK), threads)
        return encoded

    def record(
        self,
        action: int,
        encoded: Bytes | None,
        columns: tuple[Any, Any, Any],
        rows: slice,
    ) -> Bytes:
        """The journal record for these rows of the ids, groups and payloads, each of which may be None."""
        values = [None if column is None else Values(column[rows]) for column in columns]
        pointers = (address(encoded), *(0 if column is None else column.address for column in values))
        batch = np.array((*pointers, action, rows.stop - rows.start, 0, 0), abi.BATCH)
        status = self.runtime.record_size(self.handle, address(batch))
        if status > 0:
            record = buffer(status)
            status = self.runtime.make_record(self.handle, address(batch), address(record), len(record))
        if status < 0:
            raise self._refusal(status, columns[0], rows.start + int(batch["failed_row"]))
        return record

    def _refusal(self, status: int, ids: Any, row: int) -> InputError:
        if status == abi.Status.LONG_TEXT:
            return KernelError(status, f"row {row}")
        if status not in (abi.Status.REPEATED_ID, abi.Status.UNKNOWN_ID):
            return KernelError(status, self.name)
        name = repr(ids[row]) if isinstance(ids, list) else ids[row]
        first = ids.index(ids[row]) if isinstance(ids, list) else int(np.argmax(ids == ids[row]))
        if first < row:
            return InputError(f"rows {first} and {row} have the same id, {name}")
        return KernelError(status, f"row {row}, id {name}")

    def plan_compaction(self) -> tuple[Bytes, int]:
        """The plan, and the new file's size."""
        plan = buffer(self.call("compaction_workspace_size"))
        return plan, self.call("plan_compaction", address(plan), len(plan))

    def compact(self, plan: Bytes, out: Bytes) -> None:
        self.call("compact", address(plan), address(out), len(out))
