"""What passes between `simulate` and the simulator's process, as files in a scratch folder.

The work and its timings are streamed, so that the process's memory does not grow with their number.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from device_sim.errors import InputError

JOB_FILE, OUTCOME_FILE = "job.json", "outcome.json"
STEPS_FILE = "steps.jsonl"  # a `Step` a line
ROWS_FILE = "rows.bin"  # the steps' float32 vectors or packed codes, end to end
TIMES_FILE = "times.bin"  # a `TIME` for each call
HITS_FILE = "hits.jsonl"

ACTIONS = ("search", "add", "remove", "compact")
COLD_START = len(ACTIONS)
TIME = np.dtype([("action", "u1"), ("wall", "<f8"), ("cpu", "<f8")])
pack_time = struct.Struct("<Bdd").pack


@dataclass(frozen=True)
class Step:
    action: str
    place: str  # where the user wrote it, for messages
    rows: int
    options: dict[str, object]  # for the method of `Index` that `action` names


@dataclass(frozen=True)
class Job:
    runtime: str
    bundle: str
    changes: str
    writes: bool
    memory: int | None
    enforce: bool
    storage: int | None
    threads: int
    onnx: bool
    batch: int
    keep_hits: bool


@dataclass
class Outcome:
    baseline: int = 0
    library: int = 0  # the part of the baseline that is onnxruntime's
    memory: int = 0  # the peak resident growth
    encoder_memory: int = 0  # the part that onnxruntime took for the model
    storage: int = 0  # the most after any step
    compacted: int = 0  # the largest index file that a compaction wrote beside the old one
    refused: str | None = None  # where an add first found no room
    from_disk: bool = False  # whether the cold start found the file cache empty
    items: int = 0
    partial: int = 0
    window: int | None = None
    error: str | None = None  # of bad input


class SimulatorDied(RuntimeError):
    """Under an enforced limit, this is how running out of memory shows."""


def run(job: Job, scratch: Path) -> Outcome:
    """Run the job in a new process. One that writes gets a fresh copy of the folder that it changes."""
    (scratch / JOB_FILE).write_text(
        json.dumps(asdict(_on_a_copy(job, scratch / "copy") if job.writes else job))
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(
        [sys.executable, "-P", "-m", "device_sim.simulator", scratch],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if process.returncode:
        reason = process.stderr.decode(errors="replace").strip()
        raise SimulatorDied(f"the simulator ended with status {process.returncode}\n{reason}")
    outcome = Outcome(**json.loads((scratch / OUTCOME_FILE).read_text()))
    if outcome.error:
        raise InputError(outcome.error.replace(str(scratch / "copy"), str(_changed_folder(job))))
    return outcome


def _changed_folder(job: Job) -> Path:
    return Path(job.bundle if Path(job.changes).is_relative_to(job.bundle) else job.changes)


def _on_a_copy(job: Job, copy: Path) -> Job:
    original = _changed_folder(job)
    shutil.rmtree(copy, ignore_errors=True)
    for file in filter(Path.is_file, original.rglob("*")):  # not copytree, which would keep it read-only
        target = copy / file.relative_to(original)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    return replace(
        job,
        bundle=str(copy) if original == Path(job.bundle) else job.bundle,
        changes=str(copy / Path(job.changes).relative_to(original)),
    )
