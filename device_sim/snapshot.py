"""An index file and a journal in memory, as the kernel sees them. Nothing here knows of paths."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.columns import Ids, integer_ids, text_ids
from device_sim.errors import InputError
from device_sim.format import ENCODED, HEADER, Section
from device_sim.parallel import in_parallel
from device_sim.runtime import KernelError, Runtime, address, buffer, checked
from device_sim.values import Values, from_values

Bytes = NDArray[np.uint8]
Items = NDArray[np.int32]
Columns = tuple[Ids | None, list[str] | None, list[str] | None]  # ids, groups, payloads

ROWS_A_TASK = 1024
ID_ERRORS = (abi.Status.REPEATED_ID, abi.Status.UNKNOWN_ID, abi.Status.WRONG_ID_KIND)


def are_unsuited(encoded: Bytes) -> NDArray[np.bool_]:
    return np.isinf(encoded[:, : ENCODED.itemsize].copy().view(ENCODED)["misfit"][:, 0])


class Snapshot:
    def __init__(self, runtime: Runtime, file: Bytes, name: object = "") -> None:
        self.runtime, self.file, self.name = runtime, file, name
        self._memory = buffer(runtime.index_size(len(file)))
        self.handle = address(self._memory)
        checked(runtime.open_index(self.handle, len(self._memory), address(file), len(file)), name)
        self.header = self._memory[: HEADER.itemsize].view(HEADER)[0].copy()  # in the current format
        self.identity = int(self.header["identity"])
        self._overlay: Bytes | None = None
        self._describe()

    def _describe(self) -> None:
        info = np.empty((), abi.INFO)
        self.call("describe", address(info))
        self.info = SimpleNamespace(**dict(zip(abi.INFO.names or (), info.tolist(), strict=True)))

    def call(self, function: str, *arguments: int) -> int:
        return checked(getattr(self.runtime, function)(self.handle, *arguments), self.name)

    def text(self, which: Section) -> str:
        """Of one of the model's sections, which were checked on opening."""
        offset, count, _ = self.header["sections"][which].tolist()
        return self.file[offset : offset + count].tobytes().decode(errors="surrogateescape")

    def workspace(self) -> Bytes:
        return buffer(self.call("workspace_size", 0))

    def self_test(self) -> None:
        workspace = self.workspace()
        self.call("self_test", address(workspace), len(workspace))

    def attach(self, journal: Bytes, *, spare: int = 0, salvage: bool = False) -> None:
        """Apply the journal's new part. When that takes more memory, leave room for `spare` more items."""

        def replay(overlay: Bytes) -> int:
            self._journal, self._overlay = journal, overlay  # the kernel points into both
            return self.runtime.attach_journal(
                self.handle, address(journal), len(journal), address(overlay), len(overlay), salvage
            )

        if self._overlay is None or (status := replay(self._overlay)) == abi.Status.SMALL_BUFFER:
            status = replay(buffer(self.call("overlay_size", address(journal), len(journal), spare)))
        self._describe()
        checked(status, self.name)

    def live_items(self) -> Items:
        items = np.empty(self.info.count, np.int32)
        self.call("list_items", address(items))
        return items

    def find(self, ids: Ids) -> Items:
        """-1 where an id is not there. 7 and "7" find each other, and neither finds "007"."""
        items = np.full(len(ids), -1, np.int32)
        if isinstance(ids, list) and not self.info.text_ids:
            rows, numbers = integer_ids(ids)
            items[rows] = self.find(numbers)
        else:
            values = Values(text_ids(ids) if self.info.text_ids else ids)
            self.call("find_items", values.address, len(values), address(items))
        return items

    def find_groups(self, groups: list[str]) -> Items:
        values, items, table = Values(groups), np.empty(self.info.count, np.int32), buffer(8 * len(groups))
        found = self.call(
            "find_groups", values.address, len(values), address(items), address(table), len(table)
        )
        return items[:found]

    def stored_ids(self, items: Items) -> Ids:
        ids = self.read(abi.IDS, items)
        return ids.tolist() if ids.dtype == object else ids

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
            task = kind, address(part), len(part), address(encoded[start:])
            status = self.runtime.encode_items(
                self.handle, *task, address(workspace), len(workspace), address(failed)
            )
            checked(status, f"row {first_row + start + failed[0]}" if failed[0] >= 0 else self.name)

        in_parallel(encode_from, range(0, len(rows), ROWS_A_TASK), threads)
        return encoded

    def record(self, action: int, encoded: Bytes | None, columns: Columns, rows: slice) -> Bytes:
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
        if ids is None or status not in ID_ERRORS:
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
