"""Tables whose columns have types: Parquet, Arrow, JSON, and data frames in memory."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from device_sim.errors import InputError
from edgehash.data.sources import (
    CHUNK_VALUES,
    Chunk,
    Contents,
    Records,
    Stored,
    listing,
    open_stream,
    require,
)

TYPED_ROWS = 2048  # rows in a chunk whose numbers stay in arrays


def parquet(path: Path, resources: ExitStack) -> Records:
    """One file, or a folder of shards in the order of their names."""
    library = require("pyarrow.parquet", "parquet")
    shards = sorted(path.rglob("*.parquet")) if path.is_dir() else [path]
    if not shards:
        raise InputError("this is a folder, and it holds no .parquet file")

    def record_batches() -> Iterator[Any]:
        for shard in shards:
            with library.ParquetFile(shard, buffer_size=1 << 20, pre_buffer=False) as file:
                yield from file.iter_batches(TYPED_ROWS, use_threads=False)

    return _arrow_records(library.read_schema(shards[0]), record_batches())


def arrow(path: Path, resources: ExitStack) -> Records:
    """Arrow's file format (Feather), or its stream format, which Hugging Face data sets use."""
    pyarrow = require("pyarrow", "parquet")
    file = resources.enter_context(pyarrow.memory_map(str(path)))
    if file.read_at(6, 0) == b"ARROW1":
        reader = pyarrow.ipc.open_file(file)
        return _arrow_records(reader.schema, map(reader.get_batch, range(reader.num_record_batches)))
    stream = pyarrow.ipc.open_stream(file)
    return _arrow_records(stream.schema, stream)


def frame(data: Any) -> Records:
    """A pandas DataFrame, or anything that streams as Arrow, such as a polars DataFrame."""
    if not hasattr(data, "iloc"):
        stream = require("pyarrow", "parquet").RecordBatchReader.from_stream(data)
        return _arrow_records(stream.schema, stream)

    columns = {str(name): series for name, series in data.items()}
    refuse_repeats([str(name) for name in data.columns])
    index = str(data.index.name or "index")
    has_index = index not in columns
    columns.setdefault(index, data.index)
    arrays = {name: series.to_numpy() for name, series in columns.items()}

    def column(rows: slice, name: str) -> Any:
        values = arrays[name][rows]
        return values.tolist() if values.dtype == object else values

    starts = range(0, max(len(data), 1), TYPED_ROWS)
    parts = (slice(start, start + TYPED_ROWS) for start in starts)
    chunks = (Chunk(partial(column, rows), range(len(data))[rows]) for rows in parts)
    return Records(list(columns), chunks, index=[index] if has_index else [])


def json_lines(path: Path, resources: ExitStack) -> Records:
    lines = enumerate(resources.enter_context(open_stream(path, "rt")), 1)
    return _json_records(((number, _parse(line, number)) for number, line in lines if line.strip()), "line")


def json_array(path: Path, resources: ExitStack) -> Contents:
    """One vector, a list of vectors or a list of objects. Unlike JSON Lines, it is read whole."""
    document = _parse(resources.enter_context(open_stream(path, "rt")).read(), 1)
    if isinstance(document, list) and not any(isinstance(value, list | dict) for value in document):
        return {"": Stored((len(document),), lambda: document)}
    return _json_records(enumerate(document if isinstance(document, list) else [document]), "row")


def refuse_repeats(names: list[str]) -> None:
    if repeats := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {listing(repeats)}")


def _arrow_records(schema: Any, record_batches: Iterable[Any]) -> Records:
    import pyarrow

    def chunks() -> Iterator[Chunk]:
        row = 0
        for batch in record_batches:
            for start in range(0, len(batch), TYPED_ROWS):
                part = batch.slice(start, TYPED_ROWS)
                yield Chunk(partial(_arrow_column, part), range(row, row + len(part)))
                row += len(part)
        if row == 0:
            yield Chunk(partial(_arrow_column, pyarrow.RecordBatch.from_pylist([], schema)), [])

    refuse_repeats(schema.names)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return Records(schema.names, chunks(), index=[name for name in index if isinstance(name, str)])


def _arrow_column(batch: Any, name: str) -> Any:
    """An array if the values are numbers, or lists of one length, with none missing; else Python values."""
    from pyarrow import types

    column = batch.column(name)
    values, shape = column, [-1]
    if hasattr(getattr(column, "storage", None), "value_lengths"):  # a tensor extension type
        column = column.storage
    if types.is_fixed_size_list(column.type):
        values, shape = column.flatten(), [-1, column.type.list_size]
    elif hasattr(column, "value_lengths") and len(lengths := column.value_lengths().unique()) == 1:
        values, shape = column.flatten(), [len(column), lengths[0].as_py()]
    is_numeric = types.is_floating(values.type) or types.is_integer(values.type)
    if is_numeric and not column.null_count and not values.null_count:
        return values.to_numpy().reshape(shape)
    return column.to_pylist()


def _parse(text: str, line: int) -> Any:
    with suppress(ValueError):  # json is slow, but it reads the NaN that it writes, and says where a fault is
        return msgspec.json.decode(text)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line += min(error.lineno - 1, text.rstrip().count("\n"))
        hint = "; a file with one record a line must be named .jsonl" if error.msg == "Extra data" else ""
        if text.strip() == "[":
            hint = "; a file with one list over many lines must be named .json"
        raise InputError(f"line {line} is not JSON: {error.msg}{hint}") from None


def _json_records(numbered: Iterator[tuple[int, Any]], unit: str) -> Records:
    """The keys of nested objects are joined by dots. A record that is no object is the column `value`."""
    head = list(islice(numbered, 100))
    if not head:
        raise InputError("it holds no record")
    names = list(dict.fromkeys(name for _, record in head for name in _fields(record)))
    size = sum(len(value) if isinstance(value, list) else 1 for value in _fields(head[0][1]).values())
    rest = chain(head, numbered)

    def column(records: list[dict[str, Any]], name: str) -> list[Any]:
        return [record.get(name) for record in records]

    def chunks() -> Iterator[Chunk]:
        while part := list(islice(rest, 1 + CHUNK_VALUES // (size + 1))):
            yield Chunk(
                partial(column, [_fields(record) for _, record in part]), [number for number, _ in part]
            )

    return Records(names, chunks(), unit)


def _fields(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        return {"value": record}
    nested = {key: _fields(value) for key, value in record.items() if isinstance(value, dict)}
    return record | {f"{key}.{name}": value for key, inner in nested.items() for name, value in inner.items()}
