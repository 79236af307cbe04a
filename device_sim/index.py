"""A bundle, open for searching and for changes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.columns import as_groups, as_ids, as_payloads, text_ids, wanted_ids
from device_sim.errors import BudgetError, InputError
from device_sim.files import replacing
from device_sim.format import ENCODED_BYTES, JOURNAL_FILE
from device_sim.reader import Reader
from device_sim.runtime import Runtime
from device_sim.snapshot import Bytes, Columns, Snapshot, are_unsuited
from device_sim.store import Store
from device_sim.units import as_bytes

ROWS_A_REPORT = 16_384
HEADROOM = 256  # bytes kept free under a storage limit: a compaction may need them for the gaps in the ids


def columns_for(count: int, ids: Any, groups: Any, payloads: Any, *, among_text: bool = False) -> Columns:
    """Checked ids, groups and payloads for `count` items."""
    columns = (
        None if ids is None else text_ids(wanted_ids(ids)) if among_text else as_ids(ids),
        None if groups is None else as_groups(groups),
        None if payloads is None else as_payloads(payloads),
    )
    for name, column in zip(("ids", "groups", "payloads"), columns, strict=True):
        if column is not None and len(column) != count:
            raise InputError(f"there are {count:,} items but {len(column):,} {name}")
    return columns


class Index(Reader):
    """Every change is all or nothing, and survives a crash once its call returns."""

    def __init__(
        self,
        runtime: Runtime,
        bundle: str | PathLike[str],
        *,
        storage: int | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(runtime, bundle, **options)
        self._storage = None if storage is None else as_bytes(storage, "storage")

    def encode(self, vectors: Any) -> NDArray[np.uint64]:
        """The packed codes that these vectors would be stored as."""
        with self._store.reading() as snapshot:
            kind, rows, single = self._rows(snapshot, vectors, None)
            encoded = self._encode(snapshot, kind, rows)
            codes = encoded[:, ENCODED_BYTES : ENCODED_BYTES + 8 * snapshot.info.words].copy().view(np.uint64)
        return codes[0] if single else codes

    def _encode(self, snapshot: Snapshot, kind: int, rows: NDArray[Any]) -> Bytes:
        encoded = np.empty((len(rows), snapshot.info.encoded_size), np.uint8)
        with self._progress(len(rows)) as advance:
            for start in range(0, len(rows), ROWS_A_REPORT):
                part = slice(start, start + ROWS_A_REPORT)
                encoded[part] = snapshot.encode(kind, rows[part], self._threads, start)
                advance(len(encoded[part]))
        return encoded

    def _progress(self, rows: int) -> AbstractContextManager[Callable[[float], None]]:
        return nullcontext(lambda done: None)

    def _report_added(self, count: int, unsuited: int) -> None:
        pass

    def add(
        self,
        vectors: Any = None,
        ids: Any = None,
        *,
        codes: Any = None,
        groups: Any = None,
        payloads: Any = None,
        replace: bool = False,
    ) -> NDArray[Any]:
        """Add items and return their ids, which by default continue the bundle's counter.

        An id that is in use is refused or, with `replace`, given to the new item.
        """
        if replace and ids is None:
            raise InputError("replace needs the ids of the items")
        if (vectors is None) == (codes is None):
            raise InputError("give either vectors or codes to add")
        with self._store.writing():
            with self._store.reading() as snapshot:
                kind, rows, _ = self._rows(snapshot, vectors, codes)
                info = snapshot.info
                among_text = info.text_ids and info.count > 0
                columns = columns_for(len(rows), ids, groups, payloads, among_text=among_text)
                encoded = self._encode(snapshot, kind, rows)
            if len(rows):
                self._append(abi.REPLACE if replace else abi.ADD, encoded, columns, len(rows), info.origin)
                self._report_added(len(rows), int(are_unsuited(encoded).sum()))
        if columns[0] is None:
            return np.arange(len(rows), dtype=np.uint64) + np.uint64(info.next_id)
        return np.array(columns[0], object if isinstance(columns[0], list) else np.uint64)

    def remove(self, ids: Any = None, *, groups: Any = None) -> int:
        """Remove items by id, or every item of these groups, and return how many. `compact` erases them."""
        if (ids is None) == (groups is None):
            raise InputError("give either ids or groups to remove")
        with self._store.writing():
            with self._store.reading() as snapshot:
                items = (
                    self._members(snapshot, as_groups(groups)) if ids is None else self._items(snapshot, ids)
                )
                gone, origin = snapshot.stored_ids(np.unique(items)), snapshot.info.origin
            if len(gone):
                self._append(abi.REMOVE, None, (gone, None, None), len(gone), origin)
        return len(gone)

    def _members(self, snapshot: Snapshot, groups: list[str]) -> NDArray[np.int32]:
        items = snapshot.find_groups(groups)
        if unknown := set(groups) - set(snapshot.read(abi.GROUPS, items)):
            raise InputError(f"no item is in the group {min(unknown)!r}")
        return items

    def _append(self, action: int, encoded: Bytes | None, columns: Columns, count: int, origin: int) -> None:
        """Under a storage limit, compact to make room: before an add, or after a removal, which must work."""
        with self._store.reading() as snapshot:
            if snapshot.info.origin != origin:  # the lock of a folder of changes does not hold an export off
                raise InputError(f"{self.path} was exported anew during this change")
            record, info = snapshot.record(action, encoded, columns, slice(0, count)), snapshot.info
        limit = self._storage or info.storage_limit
        needed = self._store.stored_bytes() + len(record) + HEADROOM if limit else 0
        if needed > limit and action != abi.REMOVE:
            if not info.journal_length:
                raise BudgetError(
                    f"this add needs {needed:,} bytes of storage in all, and the limit is {limit:,}"
                )
            self._compact()
            self._append(action, encoded, columns, count, origin)
            return
        self._store.append(record, info.journal_length)
        if needed > limit:
            self._compact()

    def compact(self) -> None:
        """Fold the journal into a new index file, which holds no trace of removed items."""
        with self._store.writing():
            self._compact()

    def _compact(self) -> None:
        with self._store.reading() as snapshot:
            if snapshot.info.journal_length:
                self._store.rewrite(snapshot)
            else:
                self._store.journal.unlink(missing_ok=True)


def salvage(runtime: Runtime, bundle: Path, changes: Path) -> Path | None:
    """Compact every sound record of a damaged journal. Returns where it was kept, or None if it is sound."""
    store = Store(runtime, bundle, changes, salvage=True)
    with store.writing(), store.reading() as snapshot:
        with suppress(InputError):
            Store(runtime, bundle, changes)
            return None
        kept = changes / f"{JOURNAL_FILE}.damaged-{snapshot.identity % 2**32:08x}"
        with replacing(kept) as file:
            file.write(store.journal.read_bytes())
        store.rewrite(snapshot)  # even if no record is sound: the lost items' ids stay used
    return kept
