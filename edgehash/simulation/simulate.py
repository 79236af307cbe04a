"""`simulate`: run a bundle under a device's limits, and say whether it fits and what would."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from device_sim import abi, limits
from device_sim.errors import InputError
from device_sim.files import replacing
from device_sim.format import ENCODER_FILE
from device_sim.job import (
    ACTIONS,
    COLD_START,
    HITS_FILE,
    ROWS_FILE,
    STEPS_FILE,
    TIME,
    TIMES_FILE,
    Job,
    Outcome,
    SimulatorDied,
    run,
)
from device_sim.profiles import Amount, Profile, load_profile
from device_sim.reader import Reader
from device_sim.report import Check, Simulation, Timing
from device_sim.staging import current_file
from device_sim.units import as_seconds
from device_sim.values import whole_number
from edgehash import host, progress
from edgehash.simulation import advice
from edgehash.simulation.speed import slowdown
from edgehash.simulation.workload import Stream, Workload

FilePath = str | PathLike[str]


def simulate(
    bundle: FilePath,
    queries: Any = None,
    *,
    device: FilePath | Profile | None = None,
    memory: Amount | None = None,
    storage: Amount | None = None,
    latency: Amount | None = None,
    reserve_memory: Amount = 0,
    reserve_storage: Amount = 0,
    reserve_time: Amount = 0,
    k: int = 10,
    encoder: Literal["onnx", "raw"] | None = None,
    probes: int | Literal["all"] | None = None,
    rerank: int | None = None,
    deadline: Amount | None = None,
    batch: int = 1,
    stream: Stream | None = None,
    changes: FilePath | None = None,
    results: FilePath | None = None,
    column: Any = None,
    embedder: str | None = None,
) -> Simulation:
    """Replay the stream, then run the queries, in a separate process. The bundle is never changed.

    device     a profile's name or TOML file; `memory`, `storage` and `latency` replace its budgets
    reserve_*  what the app's embedding model needs, which is taken off the budgets
    encoder    "onnx", the default where the bundle has the model, or "raw" for the runtime's own weights
    deadline   for each query, on the device; `k`, `probes` and `rerank` are as in `Index.search`
    batch      queries in a request, which the profile's threads share; latency is that of a request
    stream     a JSON Lines file, or dicts, of adds, removes, searches and compactions
    changes    the folder where the app keeps its changes, when its bundle is read-only
    results    a JSON Lines file to write each query's hits to

    A broken budget raises nothing: see the report's `passed` and `advice`.
    """
    profile = load_profile(
        device,
        memory=memory,
        storage=storage,
        latency=latency,
        reserve_memory=reserve_memory,
        reserve_storage=reserve_storage,
        reserve_time=reserve_time,
    )
    runtime = host.runtime(profile.vector_bytes)
    index = Reader(runtime, bundle, changes=changes, embedder=embedder)
    info, onnx, factor = index.info(), _uses_onnx(index, encoder), slowdown(profile)
    folders = index.path.resolve(), Path(changes or bundle).resolve()
    if results is not None:
        _check_results(Path(results), folders)
    options: dict[str, Any] = {"k": whole_number(k, "k", abi.MAX_K), "probes": probes, "rerank": rerank}
    if deadline is not None:
        options["deadline"] = as_seconds(deadline, "the deadline") / factor

    with tempfile.TemporaryDirectory(prefix="edgehash-") as folder, progress.task("Simulating"):
        scratch = Path(folder)
        writes = _write_work(scratch, index, queries, stream, options, column) != {"search"}
        del index  # pages that are mapped here would stay cached for the cold start
        caps = profile.storage, info["storage_limit"] if writes else None
        job = Job(
            runtime=str(runtime.path.absolute()),
            bundle=str(folders[0]),
            changes=str(folders[1]),
            writes=writes,
            memory=profile.memory,
            enforce=limits.CAN_ENFORCE,
            storage=min(filter(None, caps), default=None),
            threads=profile.threads,
            onnx=onnx,
            batch=whole_number(batch, "batch", abi.MAX_QUERIES),
            keep_hits=results is not None,
        )
        outcome, starved = _run_to_the_end(job, scratch)
        timings, cold_start = _timings(np.fromfile(scratch / TIMES_FILE, TIME), factor)
        if results is not None:
            with replacing(Path(results)) as file, (scratch / HITS_FILE).open("rb") as hits:
                shutil.copyfileobj(hits, file)
        checks = (
            _memory_check(job, outcome, starved),
            _storage_check(job, outcome),
            _latency_check(profile, timings.get("search")),
        )
        findings = advice.Findings(profile, info, job, outcome, checks, factor, rerank)
        suggestions = advice.what_would_fit(findings, lambda job: _fits_in_memory(job, scratch))

    return Simulation(
        bundle=str(bundle),
        profile=profile,
        passed=all(check.passed for check in checks),
        checks=checks,
        timings=timings,
        cold_start=cold_start,
        estimated=profile.scan_ns is not None,
        slowdown=factor,
        items=outcome.items,
        k=int(k),
        encoder="onnx" if onnx else "raw",
        vector_bytes=min(profile.vector_bytes, host.widest_vector()),
        partial=outcome.partial,
        baseline_memory=outcome.baseline,
        memory_enforced=job.enforce and job.memory is not None,
        window=outcome.window,
        advice=suggestions,
        notes=advice.notes(findings),
    )


def _uses_onnx(index: Reader, encoder: str | None) -> bool:
    if encoder not in (None, "onnx", "raw"):
        raise InputError(f"the encoder must be 'onnx' or 'raw', not {encoder!r}")
    model = current_file(index.path / ENCODER_FILE)
    present = model.is_file() and model.stat().st_size > 0
    if encoder == "onnx" and not present:
        raise InputError(f"{index.path} has no ONNX model; choose the raw encoder")
    return present and encoder != "raw"


def _check_results(path: Path, folders: tuple[Path, Path]) -> None:
    if any(map(path.resolve().is_relative_to, folders)):
        raise InputError(f"{path} is inside the bundle, which a simulation never changes")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"the results need a file in a folder that exists, not {path}")
    with suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(7) not in (b"", b'{"ids":'):
            raise InputError(f"{path} exists and holds no earlier results; choose another file")


def _write_work(
    scratch: Path, index: Reader, queries: Any, stream: Stream | None, options: dict[str, Any], column: Any
) -> set[str]:
    """Returns the actions that the work holds."""
    with (scratch / STEPS_FILE).open("w") as steps, (scratch / ROWS_FILE).open("wb") as rows:
        workload = Workload(index, steps, rows, options, column)
        if stream is not None:
            workload.add_stream(stream)
        if queries is not None:
            workload.add_queries(queries)
    if not workload.actions:
        raise InputError("there is nothing to simulate: give at least one query, or a stream")
    return workload.actions


def _run_to_the_end(job: Job, scratch: Path) -> tuple[Outcome, bool]:
    """A run that the system refuses memory is repeated without the limit, to measure it. Says if it was."""
    if job.enforce and job.memory:
        with suppress(SimulatorDied):
            return run(job, scratch), False
    return run(replace(job, enforce=False), scratch), bool(job.enforce and job.memory)


def _fits_in_memory(job: Job, scratch: Path) -> bool:
    with suppress(SimulatorDied):
        return _memory_check(job, run(job, scratch), starved=False).passed
    return False


def _timings(times: NDArray[Any], factor: float) -> tuple[dict[str, Timing], float | None]:
    """A search is all computing. Of a write or a cold start, the wait for the disk is left unscaled."""
    working = np.where(times["action"] == ACTIONS.index("search"), times["wall"], times["cpu"])
    seconds = times["wall"] + (factor - 1) * np.minimum(working, times["wall"])
    timings = {}
    for number, action in enumerate(ACTIONS):
        if len(own := seconds[times["action"] == number]):
            at = tuple(np.percentile(own, range(101)).tolist())
            timings[action] = Timing(len(own), at[50], at[95], at[99], at[100], at)
    return timings, next(iter(seconds[times["action"] == COLD_START].tolist()), None)


def _memory_check(job: Job, outcome: Outcome, starved: bool) -> Check:
    basis = "peak resident growth, mapped pages included"
    if starved:
        basis = "the system refused an allocation; this is the peak of a second run without the limit"
    elif job.memory:
        basis += "; enforced" if job.enforce else "; measured, since this system cannot enforce it"
    passed = not starved and (job.memory is None or outcome.memory <= job.memory)
    return Check("memory", job.memory, outcome.memory, passed, basis)


def _storage_check(job: Job, outcome: Outcome) -> Check:
    basis = "every file of the bundle" + (" and its changes, at their largest" if job.writes else "")
    passed = not outcome.refused and (job.storage is None or outcome.storage <= job.storage)
    return Check("storage", job.storage, outcome.storage, passed, basis)


def _latency_check(profile: Profile, search: Timing | None) -> Check:
    if search is None:
        return Check("latency", profile.latency, None, True, "the stream has no search")
    basis = "p95 with encoding, " + ("measured here" if profile.scan_ns is None else "an estimate")
    passed = profile.latency is None or search.p95 <= profile.latency
    return Check("latency", profile.latency, search.p95, passed, basis)
