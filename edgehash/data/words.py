"""word2vec, fastText and GloVe files: a word and then its numbers, under an optional `count dimensions`."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from device_sim.errors import InputError
from edgehash.data.arrays import big_ann
from edgehash.data.cells import is_number, plain_numbers
from edgehash.data.delimited import delimited
from edgehash.data.sources import CHUNK_VALUES, FOOT_ROWS, Chunk, Contents, Records, Row, open_stream

HEADER = re.compile(r"\s*(\d+)[ \t]+(\d+)\s*")

Entry = tuple[int, str, Any]  # line or row, word, numbers


def text(path: Path, resources: ExitStack) -> Contents:
    """Word vectors if the lines start with words, and otherwise a plain table."""
    stream = resources.enter_context(open_stream(path, "rt"))
    lines = ((number, _spaced(line)) for number, line in enumerate(stream, 1) if line.strip())
    head = list(islice(lines, 40))
    sample = [line.split(" ") for _, line in head]
    header = HEADER.fullmatch(head[0][1]) if head else None
    if header and (len(sample) == 1 or len(sample[1]) > 2):
        count, dimensions = int(header[1]), int(header[2])
        return _records(_entries(chain(head[1:], lines), dimensions), dimensions, count, "line")
    starts = [at for at, parts in enumerate(sample) if len(parts) > 2 and all(map(is_number, parts[1:]))]
    if 2 * sum(not is_number(sample[at][0]) for at in starts) > len(starts):
        start = starts[0]
        dimensions = len(sample[start]) - 1
        if start == 0 or len(sample[start - 1]) != dimensions + 1:  # a title may be above, but no header
            return _records(_entries(chain(head[start:], lines), dimensions), dimensions, None, "line")
    return delimited(path, resources)


def binary(path: Path, resources: ExitStack) -> Contents:
    """word2vec's binary format. DiskANN's float32 files share its suffix, but not its line of text."""
    stream = resources.enter_context(open_stream(path, "rb"))
    header = HEADER.fullmatch(stream.readline(64).decode("latin-1"))
    if not header:
        return big_ann(path, resources)
    count, dimensions = int(header[1]), int(header[2])
    return _records(_binary_entries(stream, dimensions), dimensions, count, "row")


def _spaced(line: str) -> str:
    """With one space for each run of spaces and tabs. Other kinds of space occur inside words."""
    line = line.replace("\t", " ").strip(" \n")
    return re.sub(" +", " ", line) if "  " in line else line


def _entries(lines: Iterator[tuple[int, str]], dimensions: int) -> Iterator[Entry]:
    for number, line in lines:
        spaces = line.count(" ")
        *word, values = line.split(" ", max(0, spaces + 1 - dimensions))  # some GloVe words hold spaces
        if not word or (len(word) > 1 and "." in word[-1] and is_number(word[-1])):
            raise InputError(f"line {number} has {spaces} numbers after its word, not {dimensions}")
        yield number, " ".join(word), values


def _parsed(vectors: Sequence[str], dimensions: int) -> Any:
    """An array, or else the cells, for `to_numbers` to read or to find fault with."""
    values = plain_numbers((f"[{text.replace(' ', ',')}]" for text in vectors), dimensions, ".", np.float32)
    return [text.split(" ") for text in vectors] if values is None else values


def _binary_entries(stream: IO[bytes], dimensions: int) -> Iterator[Entry]:
    row = 0
    while word := b"".join(iter(lambda: stream.read(1).strip(b" "), b"")).lstrip(b"\n"):
        values = stream.read(4 * dimensions)
        if len(values) < 4 * dimensions:
            raise InputError(f"the file ends in the middle of row {row}")
        yield row, word.decode(errors="backslashreplace"), np.frombuffer(values, "<f4")  # word2vec cuts words
        row += 1


def _records(entries: Iterator[Entry], dimensions: int, count: int | None, unit: str) -> Records:
    foot: deque[Row] = deque(maxlen=FOOT_ROWS)

    def chunks() -> Iterator[Chunk]:
        found = 0
        while part := list(islice(entries, 1 + CHUNK_VALUES // dimensions)):
            if count is None:  # no spreadsheet writes a count
                foot.extend((line, [word, text.split(" ")]) for line, word, text in part[-FOOT_ROWS:])
            numbers, words, vectors = zip(*part, strict=True)
            values = _parsed(vectors, dimensions) if unit == "line" else vectors
            columns: Mapping[str, Any] = {"word": words, "vector": values}
            yield Chunk(columns.__getitem__, numbers)
            found += len(part)
        if count not in (None, found):
            raise InputError(f"the first line promises {count:,} words, but there are {found:,}")

    if not 0 < dimensions <= CHUNK_VALUES or count == 0:
        raise InputError(f"the first line promises {count} words of {dimensions} numbers")
    return Records(["word", "vector"], chunks(), unit, ids="word", vectors="vector", foot=foot)
