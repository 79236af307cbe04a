"""One value for each item: ids, groups and payloads, read by the same rules wherever they are given."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim.errors import InputError

Ids = NDArray[np.uint64] | list[str]
Column = NDArray[Any] | list[Any]

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")  # reads back as it was written: not 007, +7 or 7.0


class Untyped(list[str]):
    """Cells of a text file, which cannot say whether 7 is a number or a name."""


def as_column(values: Any, name: str) -> Column:
    if isinstance(values, Untyped):
        return values
    if not hasattr(values, "__array__"):  # numpy would round a list that mixes small and huge integers
        if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
            return [values]
        return [value.item() if isinstance(value, np.generic) else value for value in values]
    array = np.asarray(values)
    if sum(size != 1 for size in array.shape) > 1:
        raise InputError(f"the {name} have shape {array.shape}; expected one value for each row")
    array = array.reshape(-1)
    return array if array.dtype.kind in "iufb" else as_column(array.tolist(), name)


def _refuse(problem: str) -> None:
    raise InputError(f"{problem}; give such ids as text")


def as_ids(values: Any, out_of_range: Callable[[str], object] = _refuse) -> Ids:
    """uint64 if every value is an integer that fits, and otherwise text. No id is ever altered."""
    column = as_column(values, "ids")
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and column.min(initial=0) >= 0:
        return column.astype(np.uint64)
    limit = _exact_below(column)
    ids = [_as_id(value, row, "ids", limit) for row, value in enumerate(complete(column, "ids"))]
    if all(isinstance(value, int) for value in ids):
        row = next((row for row, value in enumerate(ids) if not 0 <= value < 2**64), None)
        if row is None:
            return np.array(ids, np.uint64)
        out_of_range(f"row {row} of the ids is {ids[row]}, outside 0 to 2^64 - 1")
    return [str(value) for value in ids]


def wanted_ids(values: Any) -> Ids:
    """Ids to look for, where a negative integer is no mistake."""
    return as_ids(values, lambda problem: None)


def text_ids(ids: Ids) -> list[str]:
    """Among text ids, an integer stands for its digits."""
    return ids if isinstance(ids, list) else list(map(str, ids.tolist()))


def integer_ids(ids: list[str]) -> tuple[list[int], NDArray[np.uint64]]:
    """The rows whose text spells an integer id, and those ids."""
    rows = [row for row, text in enumerate(ids) if PLAIN_INTEGER.fullmatch(text) and 0 <= int(text) < 2**64]
    return rows, np.array([int(ids[row]) for row in rows], np.uint64)


def rows_of(
    wanted: Ids | NDArray[Any], ids: Ids | None, count: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each wanted id, the first row that has it and how many do. Without `ids`, rows go by number."""
    sides = [np.arange(count, dtype=np.uint64) if ids is None else ids, wanted]
    if any(isinstance(side, list) or side.dtype == object for side in sides):
        sides = [np.array(list(map(str, side)), object) for side in sides]
    order = np.argsort(sides[0], kind="stable")
    first, end = (np.searchsorted(sides[0], sides[1], side, order) for side in ("left", "right"))
    return np.append(order, -1)[first], end - first


def as_groups(values: Any) -> list[str]:
    """Text: an integer becomes its digits, and an item with no group has an empty one."""
    column = as_column(values, "groups")
    limit, groups = _exact_below(column), enumerate(_stripped(column, "groups"))
    return ["" if _is_missing(value) else str(_as_id(value, row, "groups", limit)) for row, value in groups]


def as_payloads(values: Any) -> list[str]:
    """Text stays as it is, a missing value is empty, and anything else becomes JSON."""
    import json

    def as_text(value: Any) -> str:
        if _is_missing(value):
            return ""
        if isinstance(value, str):
            return value
        return json.dumps(
            value, ensure_ascii=False, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
        )

    column = [values] if isinstance(values, Mapping) else as_column(values, "payloads")
    return [as_text(value) for value in _python_values(column, "payloads")]


def _exact_below(column: Column) -> float:
    """Whole floats from here on may have been rounded."""
    is_floats = isinstance(column, np.ndarray) and column.dtype.kind == "f"
    return 2.0 ** (np.finfo(np.asarray(column).dtype if is_floats else float).nmant + 1)


def _as_id(value: Any, row: int, name: str, exact_below: float) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < exact_below:
        return int(value)
    if isinstance(value, float):
        raise InputError(
            f"row {row} of the {name} is the floating-point number {value}, which may have been rounded; "
            f"store {name} as integers or text"
        )
    if isinstance(value, bool | list | tuple | dict | np.ndarray):
        raise InputError(f"row {row} of the {name} is {value!r:.60}; {name} are integers or text")
    return value


def complete(column: Column, name: str) -> list[Any]:
    """Python values, none of them missing. Text cells that are all plain integers become integers."""
    values = _stripped(column, name)
    for row, value in enumerate(values):
        if _is_missing(value):
            raise InputError(f"row {row} of the {name} is empty")
    if isinstance(column, Untyped) and all(map(PLAIN_INTEGER.fullmatch, values)):
        return [int(value) for value in values]
    return values


def _stripped(column: Column, name: str) -> list[Any]:
    return list(map(str.strip, column)) if isinstance(column, Untyped) else _python_values(column, name)


def _python_values(column: Column, name: str) -> list[Any]:
    if isinstance(column, np.ndarray):
        return column.tolist()
    try:
        return [value.decode() if isinstance(value, bytes) else value for value in column]
    except UnicodeDecodeError as error:
        raise InputError(f"the {name} hold {error.object!r:.60}, which is not UTF-8 text") from None


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    return value is None or (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"
