"""Devices: what an app may use on each, and how fast each is. See docs/simulator.md for sources."""

import tomllib
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from device_sim.errors import InputError
from device_sim.units import as_bytes, as_seconds, size_text, time_text

Amount = int | float | str

MB = 1_000_000
BUDGETS = {
    "memory": (as_bytes, size_text),
    "storage": (as_bytes, size_text),
    "latency": (as_seconds, time_text),
}
SETTINGS = ("base", "name", *BUDGETS, "threads", "vector_bytes", "scan_ns", "speed_basis")
STALLS = 2  # assumed: a scan waits for memory as long as it computes


@dataclass(frozen=True)
class Profile:
    """Budgets are bytes and seconds, less the reserves for the app's embedding model. None is no limit."""

    name: str = "this machine"
    memory: int | None = None
    storage: int | None = None
    latency: float | None = None  # for the 95th percentile
    threads: int = 1
    vector_bytes: int = 64  # the widest vectors that its processor has
    scan_ns: float | None = None  # an item of the reference scan; None leaves times as they were measured
    speed_basis: str = ""
    reserved_memory: int = 0
    reserved_storage: int = 0
    reserved_latency: float = 0.0


def _arm(name: str, memory: int, storage: int, threads: int, core: str, ghz: float, cycles: float) -> Profile:
    basis = (
        f"llvm-mca's {cycles:g} cycles an item on the {core} at {ghz:g} GHz, times {STALLS} for memory; "
        "not measured on a device"
    )
    return Profile(name, memory, storage, None, threads, 16, STALLS * cycles / ghz, basis)


DEVICES = {
    profile.name: profile
    for profile in (
        _arm("ios-extension", 24 * MB, 200 * MB, 1, "Apple A13", 2.65, 1.1),
        _arm("android-go", 128 * MB, 200 * MB, 2, "Cortex-A53", 1.5, 6.4),
        _arm("mid-range-phone", 256 * MB, 200 * MB, 2, "Cortex-A78", 2.4, 2.0),
        _arm("pi-zero-2w", 430 * MB, 4000 * MB, 4, "Cortex-A53", 1.0, 6.4),
    )
}


def load_profile(
    device: str | PathLike[str] | Profile | None = None,
    *,
    memory: Amount | None = None,
    storage: Amount | None = None,
    latency: Amount | None = None,
    reserve_memory: Amount = 0,
    reserve_storage: Amount = 0,
    reserve_time: Amount = 0,
) -> Profile:
    """A built-in device or a TOML file, with these budgets in place of its own, less the reserves.

    Amounts are bytes and seconds, or text such as "24MB", "1.5 GiB" and "10ms".
    """
    profile = _with_budgets(_find(device), {"memory": memory, "storage": storage, "latency": latency})
    reserves = {
        "memory": as_bytes(reserve_memory, "the reserved memory"),
        "storage": as_bytes(reserve_storage, "the reserved storage"),
        "latency": as_seconds(reserve_time, "the reserved time"),
    }
    changes: dict[str, Any] = {}
    for name, reserve in reserves.items():
        budget, text = getattr(profile, name), BUDGETS[name][1]
        if budget is not None and reserve >= budget:
            raise InputError(f"reserving {text(reserve)} leaves nothing of the {name} budget, {text(budget)}")
        changes[name] = budget and budget - reserve
        changes[f"reserved_{name}"] = getattr(profile, f"reserved_{name}") + reserve
    return replace(profile, **changes)


def _with_budgets(profile: Profile, given: dict[str, Any]) -> Profile:
    budgets: dict[str, Any] = {
        name: parse(given[name], name) for name, (parse, _) in BUDGETS.items() if given.get(name) is not None
    }
    for name, budget in budgets.items():
        if not budget:
            raise InputError(f"{name} must be more than zero, not {given[name]!r}")
    return replace(profile, **budgets)


def _find(device: str | PathLike[str] | Profile | None) -> Profile:
    if device is None or isinstance(device, Profile):
        return device or Profile()
    if str(device).lower() in DEVICES:
        return DEVICES[str(device).lower()]
    path = Path(device)
    if not path.is_file():
        raise InputError(f"the device {str(device)!r} is neither a TOML file nor one of {', '.join(DEVICES)}")
    try:
        return _from_settings(tomllib.loads(path.read_text("utf-8-sig")), path.stem)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None


def _from_settings(settings: dict[str, Any], name: str) -> Profile:
    if unknown := settings.keys() - SETTINGS:
        raise InputError(f"{min(unknown)!r} is not a setting; a profile has {', '.join(SETTINGS)}")
    base = Profile(vector_bytes=16)
    if "base" in settings:
        if str(settings["base"]).lower() not in DEVICES:
            raise InputError(f"base must be one of {', '.join(DEVICES)}, not {settings['base']!r}")
        base = _find(settings["base"])
    threads, width = settings.get("threads", base.threads), settings.get("vector_bytes", base.vector_bytes)
    scan_ns = settings.get("scan_ns", base.scan_ns)
    if type(threads) is not int or not 1 <= threads <= 1024:
        raise InputError(f"threads must be a whole number from 1 to 1,024, not {threads!r}")
    if type(width) is not int or width not in (16, 32, 64):
        raise InputError(f"vector_bytes must be 16, 32 or 64, not {width!r}")
    if scan_ns is not None and not (type(scan_ns) in (int, float) and 0 < scan_ns < 1e6):
        raise InputError(f"scan_ns must be the positive number that the benchmark printed, not {scan_ns!r}")
    basis = "the profile's own figure" if "scan_ns" in settings else base.speed_basis
    return replace(
        _with_budgets(base, settings),
        name=str(settings.get("name", name)),
        threads=threads,
        vector_bytes=width,
        scan_ns=scan_ns,
        speed_basis=str(settings.get("speed_basis", basis)),
    )
