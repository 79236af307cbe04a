"""word2vec, fastText and GloVe files: a word and then its numbers, under an optional `count dimensions`."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from device_sim.errors import InputError
from edgehash.data.arrays import big_ann
from edgehash.data.cells import is_number
from edgehash.data.delimited import delimited
from edgehash.data.sources import CHUNK_VALUES, FOOT_ROWS, Chunk, Contents, Records, Row, open_stream

HEADER = re.compile(r"\s*(\d+)[ \t]+(\d+)\s*")
SPACES = re.compile(r"[ \t]+")  # not \s: other kinds of space occur inside words

Entry = tuple[int, str, Any]  # line or row, word, numbers


def text(path: Path, resources: ExitStack) -> Contents:
    """Word vectors if the lines start with words, and otherwise a plain table."""
    stream = resources.enter_context(open_stream(path, "rt"))
    lines = (
        (number, SPACES.split(line.strip(" \t\n"))) for number, line in enumerate(stream, 1) if line.strip()
    )
    sample = list(islice(lines, 40))
    header = HEADER.fullmatch(" ".join(sample[0][1])) if sample else None
    if header and (len(sample) == 1 or len(sample[1][1]) > 2):
        count, dimensions = int(header[1]), int(header[2])
        return _records(_entries(chain(sample[1:], lines), dimensions), dimensions, count, "line")
    starts = [at for at, (_, parts) in enumerate(sample) if len(parts) > 2 and all(map(is_number, parts[1:]))]
    if 2 * sum(not is_number(sample[at][1][0]) for at in starts) > len(starts):
        start = starts[0]
        dimensions = len(sample[start][1]) - 1
        if start == 0 or len(sample[start - 1][1]) != dimensions + 1:  # a title may be above, but no header
            return _records(_entries(chain(sample[start:], lines), dimensions), dimensions, None, "line")
    return delimited(path, resources)


def binary(path: Path, resources: ExitStack) -> Contents:
    """word2vec's binary format. DiskANN's float32 files share its suffix, but not its line of text."""
    stream = resources.enter_context(open_stream(path, "rb"))
    header = HEADER.fullmatch(stream.readline(64).decode("latin-1"))
    if not header:
        return big_ann(path, resources)
    count, dimensions = int(header[1]), int(header[2])
    return _records(_binary_entries(stream, dimensions), dimensions, count, "row")


def _entries(lines: Iterator[tuple[int, list[str]]], dimensions: int) -> Iterator[Entry]:
    for number, parts in lines:
        word = parts[:-dimensions]  # some GloVe words hold spaces
        if not word or (len(word) > 1 and "." in word[-1] and is_number(word[-1])):
            raise InputError(f"line {number} has {len(parts) - 1} numbers after its word, not {dimensions}")
        yield number, " ".join(word), parts[-dimensions:]


def _binary_entries(stream: IO[bytes], dimensions: int) -> Iterator[Entry]:
    row = 0
    while word := b"".join(iter(lambda: stream.read(1).strip(b" "), b"")).lstrip(b"\n"):
        values = stream.read(4 * dimensions)
        if len(values) < 4 * dimensions:
            raise InputError(f"the file ends in the middle of row {row}")
        yield row, word.decode(errors="backslashreplace"), np.frombuffer(values, "<f4")  # word2vec cuts words
        row += 1


def _records(entries: Iterator[Entry], dimensions: int, count: int | None, unit: str) -> Records:
    foot: deque[Row] = deque(maxlen=FOOT_ROWS if count is None else 0)  # no spreadsheet writes a count

    def chunks() -> Iterator[Chunk]:
        found = 0
        while part := list(islice(entries, 1 + CHUNK_VALUES // dimensions)):
            foot.extend((number, cells) for number, *cells in part[-FOOT_ROWS:])
            numbers, words, vectors = zip(*part, strict=True)
            columns: Mapping[str, Any] = {"word": words, "vector": vectors}
            yield Chunk(columns.__getitem__, numbers)
            found += len(part)
        if count not in (None, found):
            raise InputError(f"the first line promises {count:,} words, but there are {found:,}")

    if not 0 < dimensions <= CHUNK_VALUES or count == 0:
        raise InputError(f"the first line promises {count} words of {dimensions} numbers")
    return Records(["word", "vector"], chunks(), unit, ids="word", vectors="vector", foot=foot)
