"""A bundle, open for searching and for changes."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.errors import BudgetError, InputError
from device_sim.files import locked, replacing
from device_sim.format import ENCODED_BYTES, JOURNAL_FILE
from device_sim.reader import Reader
from device_sim.runtime import Runtime
from device_sim.snapshot import Bytes, Snapshot
from device_sim.store import Store
from device_sim.values import Ids, Values, as_ids, as_texts

ROWS_A_REPORT = 16_384
HEADROOM = 256  # bytes kept free under a storage limit: a compaction may need them for the gaps in the ids


def columns_for(
    count: int, ids: Ids | None, groups: Any, payloads: Any, *, text_ids: bool = False
) -> tuple[Any, Any, Any]:
    """Checked ids, groups and payloads for `count` items."""
    columns = (
        None if ids is None else as_ids(ids, text=text_ids),
        None if groups is None else as_texts(groups),
        None if payloads is None else as_texts(payloads),
    )
    for name, column in zip(("ids", "groups", "payloads"), columns, strict=True):
        if column is not None and len(column) != count:
            raise InputError(f"there are {count:,} items but {len(column):,} {name}")
    return columns


class Index(Reader):
    """Every change is all or nothing, and survives a crash once its call returns."""

    def __init__(
        self, runtime: Runtime, bundle: str | PathLike[str], *, storage: int | None = None, **options: Any
    ) -> None:
        super().__init__(runtime, bundle, **options)
        self.storage = storage

    def encode(self, vectors: Any) -> NDArray[np.uint64]:
        """The packed codes that these vectors would be stored as."""
        with self._store.reading() as snapshot:
            kind, rows, single = self._rows(snapshot, vectors, None)
            encoded = self._encode(snapshot, kind, rows, lambda rows: None)
            codes = encoded[:, ENCODED_BYTES : ENCODED_BYTES + 8 * snapshot.info.words].copy().view(np.uint64)
        return codes[0] if single else codes

    def _encode(
        self, snapshot: Snapshot, kind: int, rows: NDArray[Any], advance: Callable[[float], None]
    ) -> Bytes:
        encoded = np.empty((len(rows), snapshot.info.encoded_size), np.uint8)
        for start in range(0, len(rows), ROWS_A_REPORT):
            part = slice(start, start + ROWS_A_REPORT)
            encoded[part] = snapshot.encode(kind, rows[part], self._threads, start)
            advance(len(encoded[part]) / len(rows))
        return encoded

    def add(
        self,
        vectors: Any = None,
        ids: Ids | None = None,
        *,
        codes: Any = None,
        groups: Any = None,
        payloads: Any = None,
        replace: bool = False,
    ) -> NDArray[Any]:
        """Add items and return their ids, which by default continue the bundle's counter.

        An id that is in use is refused or, with `replace`, given to the new item.
        """
        return self._add(vectors, codes, (ids, groups, payloads), replace, lambda share: None)

    def _add(
        self,
        vectors: Any,
        codes: Any,
        given: tuple[Any, Any, Any],
        replace: bool,
        advance: Callable[[float], None],
    ) -> NDArray[Any]:
        if replace and given[0] is None:
            raise InputError("replace needs the ids of the items")
        with self._store.writing():
            with self._store.reading() as snapshot:
                kind, rows, _ = self._rows(snapshot, vectors, codes)
                columns = columns_for(
                    len(rows), *given, text_ids=snapshot.info.text_ids and snapshot.info.count > 0
                )
                encoded, first_id = self._encode(snapshot, kind, rows, advance), snapshot.info.next_id
            if len(rows):
                self._append(abi.REPLACE if replace else abi.ADD, encoded, columns, len(rows))
        if columns[0] is None:
            return np.arange(len(rows), dtype=np.uint64) + np.uint64(first_id)
        return np.array(columns[0], object if isinstance(columns[0], list) else np.uint64)

    def remove(self, ids: Ids | None = None, *, groups: Any = None) -> int:
        """Remove items by id, or every item of these groups, and return how many. `compact` erases them."""
        if (ids is None) == (groups is None):
            raise InputError("give either ids or groups to remove")
        with self._store.writing():
            with self._store.reading() as snapshot:
                items = (
                    self._members(snapshot, as_texts(groups)) if ids is None else self._items(snapshot, ids)
                )
                gone = as_ids(snapshot.read(abi.IDS, np.unique(items)))
            if len(gone):
                self._append(abi.REMOVE, None, (gone, None, None), len(gone))
        return len(gone)

    def _members(self, snapshot: Snapshot, groups: list[str]) -> NDArray[np.int32]:
        items = snapshot.find_groups(Values(groups))
        if unknown := set(groups) - set(snapshot.read(abi.GROUPS, items)):
            raise InputError(f"no item is in the group {min(unknown)!r}")
        return items

    def _append(self, action: int, encoded: Bytes | None, columns: tuple[Any, Any, Any], count: int) -> None:
        """Under a storage limit, compact to make room: before an add, or after a removal, which is never refused."""
        with self._store.reading() as snapshot:
            record, info = snapshot.record(action, encoded, columns, slice(0, count)), snapshot.info
        limit = self.storage or info.storage_limit
        needed = self._store.stored_bytes() + len(record) + HEADROOM if limit else 0
        if needed > limit and action != abi.REMOVE:
            if not info.journal_length:
                raise BudgetError(
                    f"this add needs {needed:,} bytes of storage in all, and the limit is {limit:,}"
                )
            self._compact()
            self._append(action, encoded, columns, count)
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
            self._store.compact(snapshot)


def salvage(runtime: Runtime, bundle: Path, changes: Path) -> Path | None:
    """Compact every sound record of a damaged journal. Returns where the journal was kept, if there was one."""
    store = Store(runtime, bundle, changes, salvage=True)
    with locked(changes), store.reading() as snapshot:
        if not store.journal.exists():
            return None
        kept = changes / f"{JOURNAL_FILE}.damaged-{snapshot.identity % 2**32:08x}"
        with replacing(kept) as file:
            file.write(store.journal.read_bytes())
        store.compact(snapshot)
    return kept
