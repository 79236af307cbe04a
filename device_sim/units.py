"""Sizes and times, as users type them and as reports show them."""

import math
import re
from numbers import Real

from device_sim.errors import InputError

BYTES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
LARGEST = 2**62
_QUANTITY = re.compile(r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*(\D*)")


def _amount(value: object, units: dict[str, int] | dict[str, float]) -> float:
    """NaN for anything but a number, or a number and one of the units. Zero needs no unit."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return math.nan if value < 0 or not value < LARGEST else float(value)
    parts = _QUANTITY.fullmatch(value.strip().casefold()) if isinstance(value, str) else None
    if parts is None:
        return math.nan
    number, unit = float(parts[1]), parts[2]
    return number * units.get(unit, math.nan) if number or unit else 0


def as_bytes(value: object, name: str) -> int:
    amount = _amount(value, BYTES)
    if not 0 <= amount < LARGEST:
        raise InputError(f"{name} must be a size such as 24MB or 1.5GiB, not {value!r}")
    return round(amount)


def as_seconds(value: object, name: str) -> float:
    amount = _amount(value, SECONDS)
    if not 0 <= amount < LARGEST:
        raise InputError(f"{name} must be a time with its unit, such as 10ms or 0.5s, not {value!r}")
    return amount


def size_text(size: float) -> str:
    return _text(size, {"GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1})


def time_text(seconds: float) -> str:
    return _text(seconds, {"s": 1, "ms": 1e-3})


def rounded_up(amount: float) -> float:
    """To the three digits that are shown, so that a suggested budget is never short."""
    step = 10.0 ** (math.floor(math.log10(amount)) - 2)
    return math.ceil(amount / step) * step


def _text(amount: float, units: dict[str, float]) -> str:
    unit = next((name for name, size in units.items() if abs(amount) >= 0.9995 * size), list(units)[-1])
    return f"{float(f'{amount / units[unit]:.3g}'):g} {unit}"
