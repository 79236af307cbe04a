"""Spreading work over threads. No pool outlives a call, so forking afterwards is safe."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from device_sim.values import whole_number

Part = TypeVar("Part")
Result = TypeVar("Result")


def thread_count(wanted: int | None) -> int:
    """By default, one for each core."""
    if wanted is not None:
        return whole_number(wanted, "threads", 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[Part], Result], parts: Sequence[Part], threads: int) -> list[Result]:
    if threads == 1 or len(parts) <= 1:
        return [work(part) for part in parts]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(threads, len(parts))) as pool:
        return list(pool.map(work, parts))
