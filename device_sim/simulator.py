"""The simulated device: a process that holds a bundle and one request at a time, under a memory limit.

`python -m device_sim.simulator SCRATCH` runs the job that `device_sim.job.run` left in that folder.
"""

import errno
import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor  # noqa: F401 (imported before the baseline)
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
import numpy.ma  # np.unique would import it later, and compiling it would count against the budget
from numpy.typing import NDArray

from device_sim import limits
from device_sim.errors import BudgetError, InputError
from device_sim.format import ENCODER_FILE, INDEX_FILE, words_for
from device_sim.hits import Hits
from device_sim.index import Index
from device_sim.job import (
    ACTIONS,
    COLD_START,
    HITS_FILE,
    JOB_FILE,
    OUTCOME_FILE,
    ROWS_FILE,
    STEPS_FILE,
    TIMES_FILE,
    Job,
    Outcome,
    Step,
    pack_time,
)
from device_sim.runtime import KernelError, Runtime
from device_sim.searcher import ROW_ERRORS
from device_sim.staging import current_file
from device_sim.store import drop_pages
from device_sim.units import LARGEST

THREAD_STACK = 512 * 1024  # a phone's; the desktop's 8 MB would count against the limit
FITTING_SHARE = 0.8  # of the spare memory: an index within it stays mapped
WINDOW_SHARE = 0.4  # a larger one gets this, since the system maps more than a search reads
WINDOWS = 256_000, 16_000_000  # the least, and the most that makes a search any faster

Rows = NDArray[Any]


class DeviceIndex(Index):
    """With the controls that an app has over its memory and storage."""

    def set_window(self, window: int) -> None:
        self._store.window = window

    def release_pages(self) -> None:
        with self._store.reading() as snapshot:
            drop_pages(snapshot.maps)

    def lift_storage_limit(self) -> None:
        self._storage = LARGEST


class Device:
    def __init__(self, job: Job, rows: BinaryIO, times: BinaryIO, hits: TextIO) -> None:
        self.job, self.rows, self.times, self.hits = job, rows, times, hits
        self.runtime = Runtime(Path(job.runtime))
        interpreter = limits.usage().resident
        self.open_model = _model_opener() if job.onnx else None
        self.project: Callable[[Rows], Rows] | None = None
        threading.stack_size(THREAD_STACK)
        self.baseline = limits.usage()
        self.outcome = Outcome(self.baseline.resident, library=self.baseline.resident - interpreter)

    def run(self, steps: Callable[[], Iterator[Step]]) -> Outcome:
        if self.job.memory and self.job.enforce:
            limits.limit_data(self.baseline.data + self.job.memory)
        stored = [file for folder in {self.job.bundle, self.job.changes} for file in Path(folder).glob("*")]
        for file in filter(Path.is_file, stored):
            limits.evict(file)
        reads = limits.disk_reads()
        self.start(steps())
        self.outcome.from_disk = limits.disk_reads() > reads
        self.warm_cache()
        for step in steps():
            (self.search_all if step.action == "search" else self.write)(step)
        self.outcome.items = len(self.index)
        self.outcome.memory = limits.usage().peak - self.baseline.resident
        return self.outcome

    def start(self, steps: Iterator[Step]) -> None:
        """Open everything and answer the first query, which is then run again in its turn."""
        skipped, first = 0, None
        for step in steps:
            if step.action == "search":
                first = step
                break
            skipped += step.rows

        wall, cpu = time.perf_counter(), time.process_time()
        job = self.job
        self.index = DeviceIndex(
            self.runtime, job.bundle, changes=job.changes, storage=job.storage, threads=job.threads
        )
        self.row_type = np.dtype(np.float32 if self.index.dimensions else np.uint64)
        self.row_length = self.index.dimensions or words_for(self.index.bits)
        if self.open_model:
            before = limits.usage().resident
            self.project = self.open_model(current_file(Path(job.bundle, ENCODER_FILE)))
            self.outcome.encoder_memory = limits.usage().resident - before
        self.opened = limits.usage()
        self.fit_window()
        if first:
            self.rows.seek(skipped * self.row_length * self.row_type.itemsize)
            self.search(first, self.read(1), 0)
            self.record(COLD_START, wall, cpu)
            self.rows.seek(0)
            self.fit_window()
        self.outcome.storage = self.index.info()["total_bytes"]

    def index_file(self) -> Path:
        compacted = Path(self.job.changes, INDEX_FILE)
        return compacted if compacted.exists() else Path(self.job.bundle, INDEX_FILE)

    def warm_cache(self) -> None:
        """Cache the index afresh, so that the results do not depend on what has read it before."""
        self.index.release_pages()
        limits.evict(self.index_file())
        limits.preload(self.index_file())

    def fit_window(self) -> None:
        """Share out the memory that the encoder, the journal and the workspace have left."""
        if self.job.memory is None:
            return
        held = self.opened.resident - self.baseline.resident + limits.usage().private - self.opened.private
        spare, size = self.job.memory - held, self.index_file().stat().st_size
        window = size if size <= FITTING_SHARE * spare else int(np.clip(WINDOW_SHARE * spare, *WINDOWS))
        self.index.set_window(window)
        if window < size:
            self.outcome.window = min(window, self.outcome.window or window)

    def read(self, count: int) -> Rows:
        rows = np.empty((count, self.row_length), self.row_type)
        self.rows.readinto(rows.data)  # type: ignore[attr-defined]
        return rows

    def given(self, rows: Rows) -> dict[str, Any]:
        return {"vectors" if self.index.dimensions else "codes": rows}

    def record(self, action: int, wall: float, cpu: float) -> None:
        self.times.write(pack_time(action, time.perf_counter() - wall, time.process_time() - cpu))

    def search_all(self, step: Step) -> None:
        for start in range(0, step.rows, self.job.batch):
            rows = self.read(min(self.job.batch, step.rows - start))
            cpu, wall = time.process_time(), time.perf_counter()
            hits = self.search(step, rows, start)
            self.record(ACTIONS.index("search"), wall, cpu)
            self.outcome.partial += hits.partial
            if self.job.keep_hits:
                for ids, distances in zip(*map(np.atleast_2d, hits), strict=True):
                    line = {"ids": ids.tolist(), "distances": distances.tolist(), "partial": hits.partial}
                    print(json.dumps(line), file=self.hits)

    def search(self, step: Step, rows: Rows, start: int) -> Hits:
        options: dict[str, Any] = self.given(rows[0] if len(rows) == 1 else rows) | step.options
        try:
            if self.project and np.isfinite(projections := self.project(rows)).all():
                options["projections"] = projections  # otherwise the runtime names the bad row
            return self.index.search(**options)
        except InputError as error:
            if isinstance(error, KernelError) and error.status in ROW_ERRORS:
                error.context = f"row {start + int(str(error.context).split()[-1])}"
            raise InputError(f"{step.place}: {error}") from None

    def write(self, step: Step) -> None:
        options = step.options | (self.given(self.read(step.rows)) if step.action == "add" else {})
        before = self.index_file().stat().st_ino
        wall, cpu = time.perf_counter(), time.process_time()
        try:
            try:
                getattr(self.index, step.action)(**options)
            except BudgetError:  # go on without the limit, to learn how much the stream needs
                self.outcome.refused = step.place
                self.index.lift_storage_limit()
                getattr(self.index, step.action)(**options)
        except InputError as error:
            raise InputError(f"{step.place}: {error}") from None
        self.record(ACTIONS.index(step.action), wall, cpu)

        self.outcome.storage = max(self.outcome.storage, self.index.info()["total_bytes"])
        if (after := self.index_file().stat()).st_ino != before:
            self.outcome.compacted = max(self.outcome.compacted, after.st_size)
            self.warm_cache()
        self.fit_window()


def _model_opener() -> Callable[[Path], Callable[[Rows], Rows]]:
    """Start onnxruntime, which loads the rest of itself with its first model, here one of a single node."""
    import onnxruntime
    from onnxruntime.datasets import get_example

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    onnxruntime.InferenceSession(get_example("sigmoid.onnx"), options, ["CPUExecutionProvider"])

    def open_model(path: Path) -> Callable[[Rows], Rows]:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        wanted = [session.get_outputs()[0].name]
        return lambda rows: session.run(wanted, {"vectors": rows})[0]

    return open_model


def main(scratch: Path) -> None:
    def steps() -> Iterator[Step]:
        with (scratch / STEPS_FILE).open() as lines:
            yield from (Step(**json.loads(line)) for line in lines)

    job = Job(**json.loads((scratch / JOB_FILE).read_text()))
    with (
        (scratch / ROWS_FILE).open("rb") as rows,
        (scratch / TIMES_FILE).open("wb") as times,
        (scratch / HITS_FILE).open("w") as hits,
    ):
        try:
            outcome = Device(job, rows, times, hits).run(steps)
        except (InputError, OSError) as error:
            if getattr(error, "errno", None) == errno.ENOMEM:
                raise
            outcome = Outcome(error=str(error))
    (scratch / OUTCOME_FILE).write_text(json.dumps(asdict(outcome)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
