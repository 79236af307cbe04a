"""Writing files so that a crash or a full disk leaves the old state or the new one."""

import mmap
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from device_sim.errors import InputError

LOCK_PATIENCE = 30.0  # seconds that a second writer waits

if sys.platform == "win32":
    import msvcrt

    def _open_lock(folder: Path) -> int:
        return os.open(folder / ".lock", os.O_RDWR | os.O_CREAT)

    def _try_lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def sync_folder(folder: Path) -> None:
        """Windows cannot open a folder, and journals its entries by itself."""

else:
    import fcntl

    def _open_lock(folder: Path) -> int:
        return os.open(folder, os.O_RDONLY)

    def _try_lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def sync_folder(folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync(file: BinaryIO) -> None:
    file.flush()
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
        fcntl.fcntl(file, fcntl.F_FULLFSYNC)
    else:
        os.fsync(file)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The operating system releases the lock of a process that dies."""
    descriptor, give_up = _open_lock(folder), time.monotonic() + LOCK_PATIENCE
    try:
        while True:
            try:
                _try_lock(descriptor)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() > give_up:
                    raise InputError(f"another writer has held {folder} for {LOCK_PATIENCE:g} s") from None
                time.sleep(0.002)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[BinaryIO]:
    """Write a file that replaces `path` whole, or not at all."""
    draft = draft or path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("w+b") as file:
            with suppress(OSError):  # a private file stays private, where there is one and modes can be set
                draft.chmod(path.stat().st_mode)
            yield file
            sync(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def writable_map(file: BinaryIO, size: int) -> mmap.mmap:
    """Grow an empty file and map it. Its space is taken now: a full disk under a map kills the process."""
    if sys.platform == "linux":
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.writelines(bytes(min(size - at, 1 << 20)) for at in range(0, size, 1 << 20))
        file.flush()
    return mmap.mmap(file.fileno(), size)


def folder_bytes(*folders: Path) -> int:
    total = 0
    for file in (file for folder in set(folders) for file in folder.rglob("*")):
        with suppress(FileNotFoundError):  # a writer has just renamed it
            total += file.stat().st_size if file.is_file() else 0
    return total
