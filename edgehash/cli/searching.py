"""Printing a search's results, a line of JSON or a small table for each query."""

import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from device_sim.errors import InputError
from device_sim.hits import Hits
from device_sim.reader import Filter
from edgehash.data import read_ids, read_vectors
from edgehash.index import Index, search_together
from edgehash.reports.text import printable

Line = dict[str, Any]


def print_search(
    bundle: str,
    queries: str | None,
    *,
    k: int,
    as_json: bool = False,
    ids: Sequence[str] | None = None,
    radius: float | None = None,
    also: Sequence[str] | None = None,
    allow: str | None = None,
    column: str | None = None,
    changes: str | None = None,
    embedder: str | None = None,
    **options: Any,
) -> None:
    if (queries is None) == (not ids):
        raise InputError("give either a file of queries or --id")
    index = Index(bundle, changes=changes, embedder=embedder)
    options = {name: value for name, value in options.items() if value is not None}
    options |= {"allow": None if allow is None else Filter(read_ids(allow))}
    if ids:
        options["ids"] = ids
    elif not also:
        options["vectors"] = read_vectors(queries, column=column, features=index.features)

    if also:
        if ids or radius is not None:
            raise InputError("--also goes with a file of queries and -k, not with --id or --radius")
        indexes = {bundle: index} | {path: Index(path, embedder=embedder) for path in also}
        lines: Iterator[Line] = (
            _named_line(indexes, hits)
            for hits in search_together(indexes, queries, k, column=column, **options)
        )
    elif radius is None:
        lines = _lines(index, index.search(k=k, **options))
    elif options.keys() & {"deadline", "rerank"}:
        raise InputError("--radius does not go with --deadline or --rerank")
    else:
        each: Any = index.within(radius=radius, **options)
        lines = (line for hits in each for line in _lines(index, hits))
    for query, line in enumerate(lines):
        sys.stdout.write(json.dumps(line) + "\n" if as_json else _table(query, line))


def _rounded(distances: Any) -> list[float]:
    return [float(f"{distance:.7g}") for distance in distances]


def _named_line(indexes: dict[str, Index], hits: Any) -> Line:
    line: Line = {
        "ids": [hit.id for hit in hits],
        "distances": _rounded(hit.distance for hit in hits),
        "bundles": [hit.bundle for hit in hits],
    }
    for name, read in {"groups": Index.groups, "payloads": Index.payloads}.items():
        if any(texts := [read(indexes[hit.bundle], hit.id)[0] for hit in hits]):
            line[name] = texts
    return line | ({"partial": True} if any(hit.partial for hit in hits) else {})


def _lines(index: Index, hits: Hits) -> Iterator[Line]:
    ids, distances = np.atleast_2d(hits.ids, hits.distances)
    texts = {"groups": index.groups(ids.ravel()), "payloads": index.payloads(ids.ravel())}
    columns = {
        name: np.array(column, object).reshape(ids.shape) for name, column in texts.items() if any(column)
    }
    for row in range(len(ids)):
        line: Line = {"ids": ids[row].tolist(), "distances": _rounded(distances[row].tolist())}
        yield (
            line
            | {name: column[row].tolist() for name, column in columns.items()}
            | ({"partial": True} if hits.partial else {})
        )


def _table(query: int, line: Line) -> str:
    title = f"query {query}" + (" (partial: the deadline came first)" if line.pop("partial", False) else "")
    columns = [[name.removesuffix("s"), *map(printable, values)] for name, values in line.items()]
    widths = [max(map(len, column)) for column in columns]
    rows = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True))
    return title + "".join(f"\n  {row}" for row in (rows if line["ids"] else ["no hits"])) + "\n"
