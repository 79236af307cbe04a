"""The simulator's words: what would fit a broken budget, and what its figures leave out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from device_sim.format import ENCODER_FILE, INDEX_FILE, MODEL_SECTIONS, Section
from device_sim.index import HEADROOM
from device_sim.job import Job, Outcome
from device_sim.profiles import Profile
from device_sim.report import Check
from device_sim.store import MappedSnapshot
from device_sim.units import rounded_up, size_text, time_text
from edgehash import host

MEMORY_TRIALS = 6
MEMORY_MARGIN = 300_000  # two runs' peaks differ by about this much


@dataclass(frozen=True)
class Findings:
    profile: Profile
    info: dict[str, Any]  # of the bundle before the run
    job: Job
    outcome: Outcome
    checks: tuple[Check, Check, Check]  # memory, storage, latency
    slowdown: float
    rerank: int | None


def what_would_fit(findings: Findings, fits_in_memory: Callable[[Job], bool]) -> tuple[str, ...]:
    memory, storage, latency = findings.checks
    return (
        *(() if memory.passed else _memory(findings, fits_in_memory)),
        *(() if storage.passed else _storage(findings)),
        *(() if latency.passed else _latency(findings, latency.measured or 0)),
    )


def _budget(needed: float, reserved: float, text: Callable[[float], str]) -> str:
    """The value to give as the budget, which the reserve then comes off."""
    return text(rounded_up(needed + reserved)) + (f", with {text(reserved)} reserved," if reserved else "")


def _memory(findings: Findings, fits: Callable[[Job], bool]) -> Iterator[str]:
    """Each suggestion has passed a run of its own."""
    job, outcome = findings.job, findings.outcome
    trial = max(outcome.memory, job.memory or 0) * 1.1 + MEMORY_MARGIN
    for _ in range(MEMORY_TRIALS):
        if fits(replace(job, memory=int(trial))):
            budget = _budget(trial + MEMORY_MARGIN, findings.profile.reserved_memory, size_text)
            yield f"A memory budget of {budget} would fit."
            break
        trial *= 1.5
    else:
        yield f"It needs more than {size_text(trial / 1.5)} of memory."
    if job.onnx and fits(replace(job, onnx=False)):
        yield (
            f"It fits this memory budget with --encoder raw: the ONNX model took "
            f"{size_text(outcome.encoder_memory)} of it, and the runtime encodes without it."
        )
    elif job.writes:
        yield "The journal is held in memory: compact more often, or add fewer items at a time."


def _storage(findings: Findings) -> Iterator[str]:
    job, outcome, info = findings.job, findings.outcome, findings.info
    needed = outcome.storage + (HEADROOM if job.writes else 0)
    if outcome.refused:
        yield f"{outcome.refused}: the add found no room, even after compaction."
    if job.storage != findings.profile.storage:
        yield f"The limit is the bundle's own: export it with a storage of {size_text(rounded_up(needed))}."
        return
    yield f"A storage budget of {_budget(needed, findings.profile.reserved_storage, size_text)} would fit."
    if job.writes or not job.storage:
        return

    index, excess = Path(job.bundle, INDEX_FILE), needed - job.storage
    sections = MappedSnapshot(host.runtime(), index).header["sections"]
    sizes, model = (sections["count"] * sections["width"] // 8).tolist(), Path(job.bundle, ENCODER_FILE)
    savings = {
        f"Shipping without {ENCODER_FILE} (--encoder raw)": model.stat().st_size if model.exists() else 0,
        "Exporting without --rerank": sizes[Section.VECTORS],
        "Exporting without payloads": sum(sizes[Section.PAYLOAD_STARTS : Section.VECTORS]),
    }
    words, a_word = info["code_bytes"] // 8, sizes[Section.CODES] * 8 // info["code_bytes"]
    if a_word and (fewer := -(-excess // a_word)) < words:
        savings[f"Training with --bits {64 * (words - fewer)}"] = fewer * a_word
    for change, saving in savings.items():
        if saving >= excess:
            yield f"{change} would fit: it saves {size_text(saving)} of the {size_text(excess)} too many."
    growing = sum(sizes[MODEL_SECTIONS:])
    if growing > excess and not info["journal_bytes"]:
        fitting = int(info["items"] * (1 - excess / growing))
        yield f"About {fitting:,} of the {info['items']:,} items would fit."


def _latency(findings: Findings, p95: float) -> Iterator[str]:
    profile, info = findings.profile, findings.info
    yield f"A latency budget of {_budget(p95, profile.reserved_latency, time_text)} would fit this run."
    remedies = {
        "fewer --probes": info["probes"] > 1,
        "exporting with --partitions": not info["partitions"] and info["items"] >= 100_000,
        "a shorter --rerank list": info["rerank"] and findings.rerank not in (0, 1),
        "a shorter code": info["bits"] > 64,
        "enough memory to keep the index mapped": findings.outcome.window,
        "a smaller --batch": findings.job.batch > 1,
        "--encoder raw": findings.job.onnx,
        "a --deadline, which returns the best hits so far": True,
    }
    yield f"Searches get faster with {'; '.join(name for name, helps in remedies.items() if helps)}."


def embedder_note(profile: Profile) -> str:
    reserves = {
        f"{size_text(profile.reserved_memory)} of memory": profile.reserved_memory,
        f"{size_text(profile.reserved_storage)} of storage": profile.reserved_storage,
        f"{time_text(profile.reserved_latency)} a query": profile.reserved_latency,
    }
    reserved = ", ".join(text for text, amount in reserves.items() if amount)
    return "The app's embedding model is not counted" + (
        f"; the budgets are less what is reserved for it: {reserved}."
        if reserved
        else "; make room for it with --reserve-memory, --reserve-storage and --reserve-time."
    )


def notes(findings: Findings) -> tuple[str, ...]:
    return tuple(_notes(findings.profile, findings.job, findings.outcome, findings.slowdown))


def _notes(profile: Profile, job: Job, outcome: Outcome, slowdown: float) -> Iterator[str]:
    yield embedder_note(profile)
    if profile.scan_ns is not None:
        yield (
            f"Times are estimates: this machine's, multiplied by {slowdown:.3g}. The reference scan takes "
            f"{profile.scan_ns / slowdown:.3g} ns an item here and {profile.scan_ns:.3g} ns on "
            f"{profile.name} ({profile.speed_basis})."
        )
    if job.onnx:
        yield (
            f"onnxruntime itself is {size_text(outcome.library)} of the baseline memory, and is not counted; "
            f"the {size_text(outcome.encoder_memory)} of memory that its model takes is. An app that encodes "
            "with the runtime (--encoder raw) needs neither."
        )
    if outcome.window:
        yield f"The index does not fit in memory, so it was read in windows of {size_text(outcome.window)}."
    if outcome.compacted:
        yield f"While it runs, a compaction needs {size_text(outcome.compacted)} more storage, not counted."
    if outcome.partial:
        yield f"The deadline cut {outcome.partial:,} searches short; their hits are marked partial."
    if not outcome.from_disk:
        yield "The bundle stayed in the system's file cache, so the cold start has no wait for the disk."
    if job.memory and not job.enforce:
        yield "This system cannot enforce a memory limit, so the peak was measured instead."
