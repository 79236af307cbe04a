"""A bundle on disk: finding its files, following their changes, and changing them safely.

Writers hold the folder's lock. Readers hold none: they check that nothing moved while they read.
"""

import ctypes
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from device_sim.abi import Status
from device_sim.errors import InputError
from device_sim.files import folder_bytes, locked, replacing, sync, sync_folder, writable_map
from device_sim.format import ENCODER_FILE, INDEX_FILE, JOURNAL_FILE, RECORD_BYTES
from device_sim.runtime import KernelError, Runtime, buffer
from device_sim.snapshot import Bytes, Items, Snapshot
from device_sim.staging import current_file, settle, staged

Stamp = tuple[int, int, int] | None
VALUES_A_READ = 8


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (runs before every search)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def drop_pages(maps: list[mmap.mmap], context: object = None) -> None:
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapped in maps:
            mapped.madvise(mmap.MADV_DONTNEED)


class MappedSnapshot(Snapshot):
    def __init__(self, runtime: Runtime, path: Path) -> None:
        with path.open("rb") as file:
            if not file.read(1):
                raise KernelError(Status.NOT_AN_INDEX, path)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        super().__init__(runtime, np.frombuffer(mapped, np.uint8), path)
        self.readers: list[None] = []
        self._buffer, self.window, self.maps = buffer(0), 0, [mapped]
        self._release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(partial(drop_pages, self.maps))

    def set_window(self, window: int) -> None:
        """Keep no more than about this many bytes of the file, and of a compaction's output, in memory."""
        self.window = window
        self.runtime.set_window(self.handle, window if len(self.file) > window else 0, self._release, None)

    def read(self, column: int, items: Items) -> NDArray[Any]:
        """Text is copied after the kernel has counted its pages, so under a window take a few at a time."""
        if not 0 < self.window < len(self.file) or len(items) <= VALUES_A_READ:
            return super().read(column, items)
        read, parts = super().read, range(0, len(items), VALUES_A_READ)
        return np.concatenate([read(column, items[start : start + VALUES_A_READ]) for start in parts])

    def read_journal(self, path: Path, *, salvage: bool) -> None:
        """The journal is copied, not mapped: a writer may cut its torn tail off at any time."""
        with path.open("rb", buffering=0) as file:
            size, known = os.fstat(file.fileno()).st_size, self.info.journal_length
            if known and not (known <= size and self._still_holds_last_record(file)):
                raise KernelError(Status.FOREIGN_JOURNAL, path)
            if size > len(self._buffer):
                self._buffer, old = buffer(size + size // 4 + 4096), self._buffer
                self._buffer[:known] = old[:known]
            file.seek(known)
            while known < size and (got := file.readinto(self._buffer[known:size].data)):
                known += got
        self.attach(
            self._buffer[:known],
            spare=(self.info.item_limit - int(self.header["count"])) // 2 + 256,
            salvage=salvage,
        )

    def _still_holds_last_record(self, file: BinaryIO) -> bool:
        """A writer that fails takes its record back, perhaps after it was read here."""
        known = self._buffer[: self.info.journal_length]
        start = ~int(known[-8:].view("<i8")[0])
        if not 0 <= start < len(known):
            return False
        file.seek(start)
        return file.read(RECORD_BYTES) == known[start : start + RECORD_BYTES].tobytes()


class Store:
    def __init__(self, runtime: Runtime, bundle: Path, changes: Path, *, salvage: bool = False) -> None:
        self.runtime, self.bundle, self.changes, self._salvage = runtime, bundle, changes, salvage
        self.journal, self.window = changes / JOURNAL_FILE, 0
        self._watched = [
            str(self.journal),
            *dict.fromkeys(str(folder / INDEX_FILE) for folder in (changes, bundle)),
        ]
        self._lock, self._seen = threading.Lock(), list[Stamp]()
        self._snapshot: MappedSnapshot
        self.release(self.acquire())

    def _stamps(self) -> list[Stamp]:
        """All but the bundle's index are usually absent, and asking costs less than an exception."""
        *others, index = self._watched
        return [*[_stamp(path) if os.access(path, os.F_OK) else None for path in others], _stamp(index)]

    def acquire(self) -> MappedSnapshot:
        """The latest state. It stays as it is until `release`."""
        with self._lock:
            while (stamps := self._stamps()) != self._seen:
                if self._catch_up(stamps):
                    break
            if self._snapshot.window != self.window:
                self._snapshot.set_window(self.window)
            self._snapshot.readers.append(None)
            return self._snapshot

    def release(self, snapshot: MappedSnapshot) -> None:
        snapshot.readers.pop()

    @contextmanager
    def reading(self) -> Iterator[MappedSnapshot]:
        snapshot = self.acquire()
        try:
            yield snapshot
        finally:
            self.release(snapshot)

    def _catch_up(self, stamps: list[Stamp]) -> bool:
        """False if the files moved meanwhile."""
        extends = stamps[0] is not None and stamps[1:] == self._seen[1:] and not self._snapshot.readers
        self._seen = []
        try:
            snapshot = self._snapshot if extends else self._open()
            if stamps[0]:
                snapshot.read_journal(self.journal, salvage=self._salvage)
        except (InputError, FileNotFoundError) as error:
            if extends or stamps != self._stamps():
                return False
            if isinstance(error, KernelError) and error.status == Status.DAMAGED_JOURNAL:
                raise InputError(
                    f"{self.journal} is damaged after byte {snapshot.info.journal_length:,}; "
                    "`edgehash compact --salvage` keeps every record that is still sound"
                ) from None
            raise
        self._snapshot = snapshot
        if stamps[1:] != self._stamps()[1:]:
            return False
        self._seen = stamps
        return True

    def _open(self) -> MappedSnapshot:
        if not (self.bundle / INDEX_FILE).is_file():
            lack = f"it has no {INDEX_FILE}" if self.bundle.is_dir() else "no such folder"
            raise InputError(f"{self.bundle} is not a bundle: {lack}")
        if self.changes != self.bundle and (self.bundle / JOURNAL_FILE).exists():
            raise InputError(f"{self.bundle} has changes of its own; compact it before keeping others apart")
        snapshot = MappedSnapshot(self.runtime, self.bundle / INDEX_FILE)
        self._check_encoder(snapshot)
        if self.changes != self.bundle and (self.changes / INDEX_FILE).exists():
            base, snapshot = snapshot.header, MappedSnapshot(self.runtime, self.changes / INDEX_FILE)
            if snapshot.header["origin"] != (base["origin"] or base["identity"]):
                raise InputError(f"the changes in {self.changes} belong to another bundle than {self.bundle}")
        return snapshot

    def _check_encoder(self, snapshot: Snapshot) -> None:
        with suppress(FileNotFoundError):  # an app may ship without it
            model = current_file(self.bundle / ENCODER_FILE).read_bytes()
            if model and self.runtime.checksum_of(model) != snapshot.header["encoder_checksum"]:
                raise InputError(f"{self.bundle / ENCODER_FILE} is damaged, or is another bundle's encoder")

    def stored_bytes(self) -> int:
        return folder_bytes(
            self.bundle, *([] if self.changes.is_relative_to(self.bundle) else [self.changes])
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.changes != self.bundle:
            self.changes.mkdir(parents=True, exist_ok=True)
        with locked(self.changes):
            settle(self.changes)
            yield

    def append(self, record: Bytes, valid_length: int) -> None:
        """Durable on return. On failure the journal is as it was."""
        with self.journal.open("ab", buffering=0) as file:
            try:
                if file.tell() != valid_length:
                    file.truncate(valid_length)
                    sync(file)  # or a crash could leave the new record in front of the old tail
                written = 0
                while written < len(record):
                    written += file.write(record[written:].data)
                sync(file)
                if valid_length == 0:
                    sync_folder(self.changes)
                    sync_folder(self.changes.parent)
            except BaseException:
                file.truncate(valid_length)
                raise

    def rewrite(self, snapshot: MappedSnapshot) -> None:
        """Replace the index file and the journal by one file that holds the snapshot."""
        plan, size = snapshot.plan_compaction()
        with replacing(self.changes / INDEX_FILE, staged(self.changes / INDEX_FILE)) as file:
            out = writable_map(file, size)
            if snapshot.window and hasattr(mmap, "MADV_RANDOM"):
                out.madvise(mmap.MADV_RANDOM)  # reading ahead would map megabytes at a time
            snapshot.maps.append(out)
            try:
                snapshot.compact(plan, np.frombuffer(out, np.uint8))
            finally:
                snapshot.maps.pop().flush()
            del out
        self.journal.unlink(missing_ok=True)
