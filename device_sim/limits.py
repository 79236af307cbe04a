"""What the operating system can measure and enforce. Only Linux enforces; the others give the peak."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

if sys.platform != "win32":
    import resource

CAN_ENFORCE = sys.platform == "linux"


class Usage(NamedTuple):
    """This process's memory, in bytes."""

    resident: int
    peak: int  # the most that was ever resident
    private: int = 0  # the resident part that no file backs
    data: int = 0  # what RLIMIT_DATA counts: private writable mappings, resident or not


if sys.platform == "linux":

    def usage() -> Usage:
        status = dict(line.split(b":", 1) for line in Path("/proc/self/status").read_bytes().splitlines())
        return Usage(*(1024 * int(status[name][:-2]) for name in (b"VmRSS", b"VmHWM", b"RssAnon", b"VmData")))

    def evict(path: Path) -> None:
        """Take a file out of the page cache, as after a reboot."""
        with path.open("rb") as file:
            if os.access(path, os.W_OK):
                os.fsync(file)  # dirty pages would stay
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def disk_reads() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_inblock

    def preload(path: Path) -> None:
        """Put a file in the page cache, in small pages: read-ahead makes megabyte ones, which map whole."""
        chunk = bytearray(1 << 16)
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            while file.readinto(chunk):
                pass

else:

    def usage() -> Usage:
        if sys.platform == "win32":
            import ctypes

            counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS on 64 bits
            ctypes.windll.kernel32.K32GetProcessMemoryInfo(
                ctypes.c_void_p(-1), counters, ctypes.sizeof(counters)
            )
            return Usage(resident=counters[2], peak=counters[1])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Usage(peak, peak)

    def evict(path: Path) -> None:
        """Only Linux lets a user control the page cache."""

    def disk_reads() -> int:
        return 0

    preload = evict


def limit_data(size: int) -> None:
    """Make allocations beyond `size` fail. Read-only maps stay allowed, much as phones count memory."""
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    size = size if hard == resource.RLIM_INFINITY else min(size, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (size, size))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a library may abort when it is refused memory
