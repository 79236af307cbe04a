"""The names of feature columns, by which a table is put in the order that a model was trained on."""

from collections import Counter
from collections.abc import Sequence

from device_sim.errors import InputError
from edgehash.data.sources import listing


def are_made_up(chosen: Sequence[str], names: Sequence[str]) -> bool:
    """Whether `chosen` are among the 0, 1, 2, ... that pandas, and we, call columns that have no name."""
    numbered = [name for name in names if name.isdecimal()]
    return numbered == list(map(str, range(len(numbered)))) and set(chosen) <= set(numbered)


def shares_names(features: Sequence[str], names: Sequence[str]) -> bool:
    return not set(map(_folded, features)).isdisjoint(map(_folded, names))


def spellings(features: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Each feature that is among `names`, as they spell it. Case and spaces count only to tell two apart."""
    exact, loose = set(names), {_folded(name): name for name in names}
    wanted, held = Counter(map(_folded, features)), Counter(map(_folded, names))
    return {
        feature: feature if feature in exact else loose[key]
        for feature, key in zip(features, map(_folded, features), strict=True)
        if feature in exact or wanted[key] == held[key] == 1
    }


def in_order(features: Sequence[str], names: Sequence[str]) -> list[str]:
    """The name of every feature's column."""
    found = spellings(features, names)
    if missing := [feature for feature in features if feature not in found]:
        raise InputError(
            f"the model was trained on columns that are missing here: {listing(missing)}. "
            "Rename the columns, or list them in the model's order with --column"
        )
    return list(found.values())


def _folded(name: str) -> str:
    return name.strip().casefold()
