"""The command lines that build and check the option that `plan` chose."""

import os
import shlex
from typing import Any

from device_sim.profiles import Profile
from edgehash.data.sources import is_path
from edgehash.planning.trials import Option

DEFAULTS = {"metric": "euclidean", "k": 10}
BUDGETS = ("device", "memory", "storage", "latency", "reserve_memory", "reserve_storage", "reserve_time")
MOST_SIMULATED = 100_000  # up to this many, the vectors themselves stand in for missing queries


def commands_for(
    best: Option, vectors: Any, rows: int, profile: Profile, given: dict[str, Any]
) -> tuple[str, ...]:
    """`given` holds `plan`'s own arguments. An array or the like appears as a name in capitals."""

    def flags(*names: str, **others: Any) -> str:
        return "".join(
            _flag(name, value) for name, value in ({name: given[name] for name in names} | others).items()
        )

    source = _word("vectors", vectors)
    queries = _word("queries", given["queries"])
    if given["queries"] is None and rows <= MOST_SIMULATED:
        queries = source + flags("column")
    storage = profile.storage if profile.reserved_storage else given["storage"]
    return (
        f"edgehash train {source} -o model.edgehash --bits {best.bits}"
        + " --no-regions" * (not best.regions)
        + flags("metric", "column", "queries", "seed"),
        f"edgehash export model.edgehash {source} -o bundle"
        + " --rerank" * best.rerank
        + flags("column", "ids", "groups", "payloads", "queries", "device", storage=storage),
        f"edgehash simulate bundle {queries}"
        + flags(*BUDGETS, "k")
        + " --encoder raw" * (best.encoder == "raw"),
    )


def _flag(name: str, value: Any) -> str:
    word = _word(name, value)
    default = DEFAULTS.get(name, 0 if name == "seed" or name.startswith("reserve") else None)
    if value is None or (default is not None and word == str(default)):
        return ""
    unit = "s" if name in ("latency", "reserve_time") and not isinstance(value, str) else ""
    return f" {'-k' if name == 'k' else '--' + name.replace('_', '-')} {word}{unit}"


def _word(name: str, value: Any) -> str:
    if isinstance(value, int | float):
        return str(value)
    return shlex.quote(os.fspath(value)) if is_path(value) else name.upper()
