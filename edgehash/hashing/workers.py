"""Threads for training that cannot change its result."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from joblib import effective_n_jobs
from threadpoolctl import threadpool_limits


class Pool(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.threads = threads


@contextmanager
def workers(n_jobs: int | None) -> Iterator[Pool]:
    """A pool of `n_jobs` threads, or one for each core.

    BLAS sums in an order that depends on its thread count, so it is held to one thread meanwhile. Split work
    with `spans`, whose pieces do not depend on the pool, and combine the results in order.
    """
    with threadpool_limits(1), Pool(effective_n_jobs(n_jobs or -1)) as pool:
        yield pool


def spans(total: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
