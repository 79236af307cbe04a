"""The simulator's work: users' queries and streams of changes, checked and written out as steps."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from device_sim.columns import as_groups, as_payloads, wanted_ids
from device_sim.errors import InputError
from device_sim.format import words_for
from device_sim.job import ACTIONS, Step
from device_sim.reader import Reader
from device_sim.values import as_codes, as_rows
from edgehash.data import batches, read_vectors

Stream = str | PathLike[str] | Iterable[Mapping[str, Any]]

OPTIONS = {
    "search": ("rows", "k", "allow", "by_group"),
    "add": ("rows", "ids", "groups", "payloads", "replace"),
    "remove": ("groups",),
    "compact": (),
}


class Workload:
    def __init__(
        self, index: Reader, steps: TextIO, rows: BinaryIO, search_options: dict[str, Any], column: Any
    ) -> None:
        self._index, self._steps, self._rows = index, steps, rows
        self._search_options, self._column = search_options, column
        self._read_file = lru_cache(8)(
            lambda name: read_vectors(name, column=column, features=index.features)
        )
        self.actions: set[str] = set()

    def add_queries(self, queries: Any) -> None:
        self._add("search", "the queries", self._write_rows(self._vectors(queries)), {})

    def add_stream(self, stream: Stream) -> None:
        folder = Path(stream).parent if isinstance(stream, str | PathLike) else Path()
        for place, entry in _entries(stream):
            try:
                self._add_entry(place, entry, folder)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None

    def _add_entry(self, place: str, entry: Any, folder: Path) -> None:
        actions = [action for action in ACTIONS if action in entry] if isinstance(entry, Mapping) else []
        if len(actions) != 1:
            raise InputError(f"a step is an object with exactly one of {', '.join(ACTIONS)}")
        action, options, count = actions[0], dict(entry), 0
        value = options.pop(action)
        if unknown := options.keys() - OPTIONS[action]:
            raise InputError(f"{action} takes no {min(map(str, unknown))!r}")
        if action in ("search", "add"):
            vectors = self._vectors(folder / value if isinstance(value, str | PathLike) else value)
            count = self._write_rows(_chosen(vectors, options.pop("rows", None)))
        elif action == "remove":
            options["ids"] = value
        elif value is not True:
            raise InputError(f"compact takes true, not {value!r}")
        self._add(action, place, count, {name: _plain(name, given) for name, given in options.items()})

    def _add(self, action: str, place: str, rows: int, options: dict[str, Any]) -> None:
        if rows or action not in ("search", "add"):
            options = self._search_options | options if action == "search" else options
            print(json.dumps(asdict(Step(action, place, rows, options)), default=_number), file=self._steps)
            self.actions.add(action)

    def _vectors(self, source: Any) -> Any:
        if isinstance(source, str | PathLike):
            return self._read_file(str(source))
        if isinstance(source, list) and not self._index.dimensions:
            try:
                source = np.array(source, np.uint64)
            except (ValueError, TypeError, OverflowError):
                raise InputError("this bundle has no encoder, so it takes codes as uint64 words") from None
        column = self._column if hasattr(source, "columns") else None
        return read_vectors(source, column=column, features=self._index.features)

    def _write_rows(self, vectors: Any) -> int:
        if not self._index.dimensions:
            self._rows.write(as_codes(vectors, words_for(self._index.bits))[0].tobytes())
        else:
            as_rows(np.broadcast_to(0, vectors.shape), self._index.dimensions, "vectors")
            self._rows.writelines(batch.data for batch in batches(vectors))
        return len(vectors)


def _entries(stream: Stream) -> Iterator[tuple[str, Any]]:
    if not isinstance(stream, str | PathLike):
        yield from ((f"step {number}", entry) for number, entry in enumerate(stream))
        return
    try:
        with Path(stream).open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield f"{stream}, line {number}", json.loads(line)
    except OSError as error:
        raise InputError(f"cannot read {stream}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{stream}, line {number}: this is not JSON") from None


def _chosen(vectors: Any, rows: Any) -> Any:
    match rows:
        case None:
            return vectors
        case [int(start), int(stop)] if 0 <= start <= stop <= len(vectors):
            return vectors[start:stop]
    raise InputError(f"rows must be [start, stop] within the {len(vectors):,} vectors, not {rows!r}")


def _plain(name: str, value: Any) -> Any:
    """An option in JSON's types."""
    if value is None:
        return None
    if name in ("replace", "by_group") and not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    if name in ("ids", "allow"):
        ids = wanted_ids(value)
        return ids if isinstance(ids, list) else ids.tolist()
    return as_groups(value) if name == "groups" else as_payloads(value) if name == "payloads" else value


def _number(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise InputError(f"{value!r} is not a number")
    return value.item()
