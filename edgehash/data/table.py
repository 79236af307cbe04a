"""The front door: any source to vectors, with the columns that go with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from device_sim.columns import Column, Ids, Untyped, as_column, as_groups, as_payloads
from device_sim.errors import InputError
from edgehash.data.columns import as_labels, table_ids
from edgehash.data.names import in_order, shares_names
from edgehash.data.sources import (
    Contents,
    Records,
    Stored,
    blaming,
    is_path,
    listing,
    locate,
    open_stream,
    opened,
    suffix_of,
)
from edgehash.data.vectors import Vectors, as_vectors, batches, spool

CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "ids": table_ids,
    "labels": as_labels,
    "payloads": as_payloads,
    "groups": as_groups,
}


@dataclass(frozen=True)
class Table:
    vectors: Vectors  # (rows, dimensions), of any real type: read it through `batches` or `take`
    ids: Ids | None = None
    labels: NDArray[Any] | None = None
    payloads: list[str] | None = None
    groups: list[str] | None = None
    features: tuple[str, ...] = ()  # the columns that the vectors came from, if several and named


def read_table(
    source: Any,
    *,
    column: str | Sequence[str] | None = None,
    ids: Any = None,
    labels: Any = None,
    payloads: Any = None,
    groups: Any = None,
    features: Sequence[str] = (),
) -> Table:
    """Read a path, `path:column`, array, DataFrame, Arrow table, scipy sparse matrix or `Table`.

    `column` names the array or columns that hold the vectors. Each other option is a column of the same
    source, a file of its own, or a sequence. `features` are the columns that a model was trained on: a
    table that has them is read in that order.
    """
    given = {"ids": ids, "labels": labels, "payloads": payloads, "groups": groups}
    given = {role: value for role, value in given.items() if value is not None}
    if (
        features
        and hasattr(source, "to_frame")
        and hasattr(source, "keys")
        and shares_names(features, list(map(str, source.keys())))
    ):
        source = source.to_frame().T.infer_objects()  # one row of a DataFrame
    if is_path(source):
        path, name = locate(source)
        with opened(path) as contents:
            table = _split(contents, name or column, given, features)
    elif isinstance(source, Table):
        cleared: dict[str, Any] = dict.fromkeys(given)
        table = _reordered(replace(source, **cleared), features)
    elif hasattr(source, "columns") and (hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__")):
        from edgehash.data.frames import frame

        table = _split(frame(source), column, given, features)
    else:
        table = _split({"": Stored((), lambda: source)}, column, given, features)

    rows = len(table.vectors)
    for role, value in given.items():
        if getattr(table, role) is None:
            table = replace(table, **{role: CONVERTERS[role](_read_column(value, role, rows))})
        if (count := len(getattr(table, role))) != rows:
            raise InputError(f"there are {count:,} {role} for {rows:,} vectors")
    return table


def read_vectors(
    source: Any, *, column: str | Sequence[str] | None = None, features: Sequence[str] = ()
) -> Vectors:
    return read_table(source, column=column, features=features).vectors


def read_ids(source: Any) -> Ids:
    """Ids from a file, `file:column` or a sequence: uint64 when all are integers, or else text."""
    return table_ids(_read_column(source, "ids"))


def choose_array(arrays: Mapping[str, Stored], name: str | None, candidates: Sequence[str]) -> Any:
    """Load the array with that name, or else the only candidate."""
    if name is None and len(candidates) == 1:
        name = candidates[0]
    if name is not None and name in arrays:
        return arrays[name].load()
    if not any(arrays):
        raise InputError(
            f"there is no {name!r}: the source has no named arrays" if name else "it holds no array"
        )
    held = ", ".join(f"{key!r} {stored.shape}" for key, stored in list(arrays.items())[:12])
    problem = "say which array to read" if name is None else f"there is no array {name!r}"
    example = repr(max(candidates or arrays, key=lambda key: arrays[key].shape))[1:-1]
    raise InputError(f"{problem}; it holds {held}. Put the name after the file's, as in FILE:{example}")


def _reordered(table: Table, features: Sequence[str]) -> Table:
    if not shares_names(features, table.features):
        return table
    names = tuple(in_order(features, table.features))
    if names == table.features:
        return table
    if len(table.features) != table.vectors.shape[1]:
        raise InputError(f"this Table's columns hold lists; read it again with features={list(features)}")
    order = [table.features.index(name) for name in names]
    blocks = batches(table.vectors) if len(table.vectors) else [table.vectors[:]]
    return replace(table, vectors=spool(block[:, order] for block in blocks), features=names)


def _split(contents: Contents, column: Any, given: dict[str, Any], features: Sequence[str]) -> Table:
    """The vectors, and the columns of `given` that are in the same source."""
    names = contents.names if isinstance(contents, Records) else [name for name in contents if name]
    wanted = {role: value for role, value in given.items() if isinstance(value, str) and value in names}
    for role, value in given.items():
        if isinstance(value, str) and names and role not in wanted:
            try:
                locate(value)
            except InputError:
                raise InputError(f"{role} {value!r} is neither a file nor one of {listing(names)}") from None

    if isinstance(contents, Records):
        from edgehash.data.records import read_records

        if contents.ids and "ids" not in given:
            wanted["ids"] = contents.ids
        vectors, used, columns = read_records(
            contents, column or contents.vectors, set(wanted.values()), features
        )
    else:
        if not isinstance(column, str | None):
            raise InputError(f"the vectors must be one array, not {column!r}")
        free = [name for name in contents if name not in wanted.values()]
        tables = [name for name in free if len(contents[name].shape) == 2 and contents[name].shape[1] > 1]
        vectors, used = choose_array(contents, column, tables or free), ()
        columns = {name: contents[name].load() for name in wanted.values()}
    found = {role: CONVERTERS[role](columns[name]) for role, name in wanted.items()}
    return Table(as_vectors(vectors), features=used, **found)


def _read_column(source: Any, role: str, rows: int | None = None) -> Column:
    if not is_path(source):
        return as_column(source, role)
    path, name = locate(source)
    if name is None and suffix_of(path) in ("", "txt"):
        with blaming(path), open_stream(path, "rt") as stream:
            lines = [line.removesuffix("\n") for line in stream]
        return Untyped(lines if len(lines) == rows else filter(str.strip, lines))
    if suffix_of(path) in ("csv", "tsv"):
        from edgehash.data.delimited import read_cells

        return read_cells(path, name, role, rows)
    with opened(path) as contents:
        if isinstance(contents, Records):
            from edgehash.data.records import read_one_column

            return as_column(read_one_column(contents, name, role), role)
        flat = [key for key, stored in contents.items() if sum(size != 1 for size in stored.shape) <= 1]
        return as_column(choose_array(contents, name, flat or list(contents)), role)
