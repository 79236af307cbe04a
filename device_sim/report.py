"""What a simulation found. Sizes are bytes and times are seconds."""

from dataclasses import dataclass

from device_sim.profiles import Profile
from device_sim.units import size_text, time_text


@dataclass(frozen=True)
class Check:
    name: str  # memory, storage or latency
    budget: float | None  # less the reserve; None is no limit
    measured: float | None  # None if the run ended before it could be measured
    passed: bool
    basis: str  # how the value was got, and whether the limit was enforced

    def text(self, amount: float | None) -> str:
        """The budget or the measured value, with its unit."""
        return "-" if amount is None else (time_text if self.name == "latency" else size_text)(amount)


@dataclass(frozen=True)
class Timing:
    count: int
    p50: float
    p95: float
    p99: float
    worst: float
    percentiles: tuple[float, ...]  # 0 to 100, for plots


@dataclass(frozen=True)
class Simulation:
    """Times are this machine's multiplied by `slowdown`, and are estimates when `estimated`."""

    bundle: str
    profile: Profile
    passed: bool
    checks: tuple[Check, ...]
    timings: dict[str, Timing]  # of search, add, remove and compact, where they ran
    cold_start: float | None  # opening the bundle and answering the first query
    estimated: bool
    slowdown: float
    items: int  # at the end
    k: int
    encoder: str  # onnx or raw
    vector_bytes: int
    partial: int  # searches that the deadline cut short
    baseline_memory: int  # the interpreter and its imports, which are not counted
    memory_enforced: bool
    window: int | None  # bytes of the index read between releases of its pages; None if it stayed mapped
    advice: tuple[str, ...]  # what would fit, for each broken budget
    notes: tuple[str, ...]  # what is not counted, and the basis of estimates
