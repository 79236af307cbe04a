"""Which columns of a table are the vectors, and one pass that collects them with the other columns."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim.columns import Untyped
from device_sim.errors import InputError
from edgehash.data.cells import count_numbers, plain_numbers, to_numbers
from edgehash.data.names import are_made_up, in_order, shares_names, spellings
from edgehash.data.sources import Chunk, Records, listing
from edgehash.data.totals import count_totals
from edgehash.data.vectors import spool
from edgehash.progress import note, task

ID_NAME = re.compile(
    r"(?i:|unnamed: ?\d+(\.\d+)?|level_\d+|__index_level_\d+__|#|(.*[_ .-])?(ids?|idx|index|key|uuid|uid|pk)"
    r"|row([_ .]?(id|no|nr|num|number|names?))?)|.*[a-z]I[dD]"
)
LABEL_NAME = re.compile(r"(?i)(.*[_ .-])?(labels?|class|target|category|group)")
SAMPLE_ROWS = 32  # cells looked at to tell what a column holds


def read_records(
    records: Records, column: str | Sequence[str] | None, others: set[str], features: Sequence[str]
) -> tuple[NDArray[np.float32], tuple[str, ...], dict[str, Any]]:
    """The vectors, the names of their columns if they have any, and the columns named in `others`."""
    first = next(records.chunks)
    names = _chosen(records, first, column, others, features)
    parts: dict[str, list[Any]] = {name: [] for name in others}
    vectors = spool(_blocks(records, first, names, parts, np.float32))
    rows = len(vectors) - count_totals(records, names, vectors)
    columns = {name: _joined(records, parts[name], rows) for name in others}
    is_named = len(names) > 1 and not are_made_up(names, records.names)
    return vectors[:rows], tuple(names) if is_named else (), columns


def read_numbers(records: Records, column: str | None) -> NDArray[np.float64]:
    """Every column that holds numbers, in full precision, but for a pandas index."""
    first = next(records.chunks)
    names = [
        name
        for name in records.names
        if name and name not in records.index and _holds(records, first, name)[0]
    ]
    if not names:
        raise InputError("no column holds numbers")
    return spool(
        _blocks(records, first, _named(records.names, column, set()) if column else names, {}, np.float64)
    )


def read_one_column(records: Records, name: str | None, role: str) -> Any:
    """The column `name`, or else the one named for its `role` (such as `id` for ids), or the only one."""
    candidates = [name for name in records.names if name.lower() in (role, role.removesuffix("s"))]
    candidates = candidates or [name for name in records.names if name and name not in records.index]
    if name is None:
        name = records.ids or (candidates[0] if len(candidates) == 1 else None)
    if name is None or name not in records.names:
        problem = "say which column to read" if name is None else f"there is no column {name!r}"
        raise InputError(
            f"{problem}; it has {listing(records.names)}. Put the name after the file's: FILE:NAME"
        )
    return _joined(records, [chunk.column(name) for chunk in records.chunks])


def _blocks(
    records: Records, first: Chunk, names: list[str], parts: dict[str, list[Any]], dtype: Any
) -> Iterator[NDArray[Any]]:
    """Each chunk's numbers in the columns `names`. The cells of other columns are added to `parts`."""
    widths = {
        name: size if is_list else None for name in names for size, is_list in [_holds(records, first, name)]
    }
    total = sum(width or 1 for width in widths.values())
    is_plain = len(names) == 1 if any(widths.values()) else len(names) > 1

    def block(chunk: Chunk) -> NDArray[Any]:
        if chunk.is_text and is_plain:
            values = plain_numbers(chunk.column(*names), total, records.decimal_mark, dtype)
            if values is not None:
                return values
        return np.hstack(
            [
                to_numbers(
                    chunk.column(name),
                    width,
                    records.decimal_mark,
                    f"{records.unit} {{}}, column {name!r:.60}",
                    chunk.numbers,
                    dtype,
                )
                for name, width in widths.items()
            ]
        )

    with task("Reading"):
        for chunk in chain([first], records.chunks):
            for name, cells in parts.items():
                cells.append(chunk.column(name))
            yield block(chunk)


def _joined(records: Records, parts: list[Any], rows: int | None = None) -> Any:
    if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):
        return np.concatenate(parts)[:rows]
    cells = chain.from_iterable(part.tolist() if isinstance(part, np.ndarray) else part for part in parts)
    return (Untyped if records.decimal_mark else list)(islice(cells, rows))


def _holds(records: Records, chunk: Chunk, name: str) -> tuple[int, bool]:
    """(numbers in a cell, whether they are a list), going by the first cell that has any."""
    cells = chunk.column(name)
    if isinstance(cells, np.ndarray):
        return (cells.shape[1], True) if cells.ndim == 2 else (int(cells.dtype.kind in "iufbc"), False)
    if len(cells) == 0 and records.decimal_mark:
        return 1, False
    found = [count_numbers(cell, text_counts=bool(records.decimal_mark)) for cell in cells[:SAMPLE_ROWS]]
    lists = [(size, is_list) for size, is_list in found if is_list]
    return lists[0] if 2 * len(lists) >= len(found) > 0 else (int((1, False) in found), False)


def _chosen(
    records: Records,
    first: Chunk,
    column: str | Sequence[str] | None,
    others: set[str],
    features: Sequence[str],
) -> list[str]:
    """The columns that hold the vectors: a model's `features` by name where that can be done."""
    if column is not None:
        names = _named(records.names, column, others)
        if len(spellings(features, names)) < len(features) and names == _parts(records.names, column):
            return names  # spelled out one by one, so they are meant to stand in for the model's
        is_by_name = shares_names(features, names) and not are_made_up(names, records.names)
        return in_order(features, records.names) if is_by_name else names
    if shares_names(features, records.names):
        held = {name: _holds(records, first, name) for name in records.names if name not in others}
        numeric = [name for name, (size, _) in held.items() if size and not ID_NAME.fullmatch(name)]
        is_complete = len(spellings(features, records.names)) == len(features)
        has_lists = any(is_list for _, is_list in held.values())
        if is_complete or not (has_lists or are_made_up(numeric, records.names)):
            return in_order(features, records.names)
    return _features(records, first, others)


def _parts(names: list[str], column: str | Sequence[str]) -> list[str]:
    if isinstance(column, str):
        return [column] if column in names else column.split(",")
    return list(map(str, column))


def _named(names: list[str], column: str | Sequence[str], others: set[str]) -> list[str]:
    """Names, patterns such as `dim_*` and ranges such as `x1..x64`, in a list or joined by commas."""
    chosen = []
    for part in _parts(names, column):
        start, _, end = part.partition("..")
        if part in names:
            matches = [part]
        elif start in names and end in names:
            matches = [
                name for name in names[names.index(start) : names.index(end) + 1] if name not in others
            ]
        else:
            matches = [name for name in names if fnmatchcase(name, part) and name not in others]
        if not matches:
            raise InputError(f"there is no column {part!r}; it has {listing(names)}")
        chosen += matches
    return list(dict.fromkeys(chosen))


def _features(records: Records, first: Chunk, others: set[str]) -> list[str]:
    """The one column of lists, or else every column of numbers that is not an id, an index or a label."""
    free = {name: _holds(records, first, name) for name in records.names if name not in others}
    lists = [name for name, (_, is_list) in free.items() if is_list]
    numbers = [
        name
        for name, holds in free.items()
        if holds == (1, False)
        and name not in records.index
        and not ID_NAME.fullmatch(name)
        and not LABEL_NAME.fullmatch(name)
    ]
    if len(lists) > 1 or (lists and free[lists[0]][0] < len(numbers)):
        raise InputError(f"the vectors could be in any of {listing(lists + numbers)}: choose with --column")
    if lists:
        return lists

    text = [name for name, (size, _) in free.items() if not size]
    if not numbers or (len(numbers) == 1 and text):
        if not text or not len(first.numbers):
            raise InputError(
                f"found no vectors among the columns {listing(records.names)}: name them with --column"
            )
        raise InputError(
            f"found no vectors: {records.unit} {first.numbers[0]} holds {first.column(text[0])[0]!r:.40} "
            f"in column {text[0]!r:.60}. Vectors are numbers: embed text and one-hot encode categories first"
        )
    _refuse_hidden_ids(records, first, numbers)
    if left_out := sorted(free.keys() - {*numbers, *records.index}):
        note(f"not used as features: {listing(left_out)}. To choose the columns yourself, use --column")
    return numbers


def _refuse_hidden_ids(records: Records, first: Chunk, names: list[str]) -> None:
    """Stop at a column of distinct integers that is unlike the rest, whatever its name."""
    rows = len(first.numbers)
    columns = {name: _integers(first.column(name)) for name in names}
    integers = {name: values for name, values in columns.items() if values is not None}
    distinct = [name for name, values in integers.items() if len(set(values)) == rows > 1]
    stands_out = 2 * len(integers) < len(names) or (rows >= 100 and 2 * len(distinct) < len(names))
    for name in distinct:
        counts_up = rows > 3 and name == names[0] and set(np.diff(integers[name])) == {1}
        if stands_out or counts_up:
            examples = ", ".join(map(str, integers[name][:3]))
            raise InputError(
                f"column {name!r:.60} looks like ids ({examples}, ...). If it is, pass it as --ids or name "
                "the features with --column; if it is a feature, use --column '*'"
            )


def _integers(cells: Any) -> list[int] | None:
    if isinstance(cells, np.ndarray):
        is_whole = cells.dtype.kind in "iu" or (cells.dtype.kind == "f" and _counts_up(cells))
        return cells.tolist() if is_whole else None
    try:
        return [int(str(cell)) for cell in cells]
    except ValueError:
        return None


def _counts_up(values: NDArray[np.floating]) -> bool:
    return len(values) > 3 and bool(np.all(np.diff(values) == 1))
