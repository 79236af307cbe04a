"""CSV, TSV and columns of numbers, as programs and spreadsheets write them.

The first lines settle the delimiter, the decimal mark and the header. What they leave open is refused.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from device_sim.columns import Untyped
from device_sim.errors import InputError
from edgehash.data.cells import count_numbers, is_number
from edgehash.data.frames import refuse_repeats
from edgehash.data.records import read_one_column
from edgehash.data.sources import (
    CHUNK_VALUES,
    FOOT_ROWS,
    Chunk,
    Records,
    Row,
    blaming,
    open_stream,
    suffix_of,
)

DELIMITERS = "\t;,| "  # in order of preference among equals
SAMPLE_LINES = 40
CACHED_ROWS = 256  # a chunk is faster if it fits the CPU's cache; only the first, which is judged, is larger
WIDEST_CELL = 1 << 24


def delimited(path: Path, resources: ExitStack, *, is_named: bool = True) -> Records:
    """`is_named` says whether a table of nothing but text starts with a header."""
    csv.field_size_limit(max(csv.field_size_limit(), WIDEST_CELL))
    stream = resources.enter_context(open_stream(path, "rt"))
    delimiter = _delimiter(list(islice(stream, SAMPLE_LINES)), suffix_of(path))
    stream.seek(0)
    rows = _rows(stream, delimiter, strict=True)
    sample = list(islice(rows, SAMPLE_LINES))
    if not sample:
        raise InputError("the file is empty")
    width = _usual_width(sample)
    sample = _without_titles(sample, width)
    while width > 1 and not any("".join(cells[width - 1 :]).strip() for _, cells in sample):
        width -= 1  # every line ends in a delimiter
    names = [str(position) for position in range(width)]
    if _has_header(sample, width, is_named):
        header = [cell.strip() for cell in sample.pop(0)[1]]
        names = [""] * (width - len(header)) + header[:width]  # R writes no name over its row names
        names = [
            name or ("" if position == 0 else f"Unnamed: {position}") for position, name in enumerate(names)
        ]
        refuse_repeats(names)
    body = chain(sample, rows)
    positions = {name: position for position, name in enumerate(names)}
    row_size = max([width, *(_numbers(cells) for _, cells in sample[:1])])
    foot: deque[Row] = deque(maxlen=FOOT_ROWS)

    def cells_in(part: list[Row], *chosen: str) -> list[Any]:
        pick = itemgetter(*(positions[name] for name in chosen))
        return [pick(cells) for _, cells in part]

    def chunks() -> Iterator[Chunk]:
        size = 1 + CHUNK_VALUES // row_size
        while True:
            part = [(line, _fitted(line, cells, width)) for line, cells in islice(body, size)]
            foot.extend(part)
            yield Chunk(cache(partial(cells_in, part)), [line for line, _ in part], is_text=True)
            if len(part) < size:
                return
            size = min(size, CACHED_ROWS)

    return Records(names, chunks(), "line", _decimal_mark(sample, delimiter), foot=foot)


def read_cells(path: Path, name: str | None, role: str, rows: int | None) -> Untyped:
    """One column. A lone column of text has a header if `rows` leaves one over, or it reads like one."""
    with blaming(path), ExitStack() as resources:
        records = delimited(path, resources, is_named=name is not None)
        if name is None and len(records.names) > 1:
            records = delimited(path, resources)
        cells = read_one_column(records, name, role)
    if len(records.names) > 1 or len(cells) == rows:
        return cells
    if records.names == ["0"] and len(cells) - 1 == rows:
        return Untyped(cells[1:])
    headings = [
        at for at, cell in enumerate(cells[:5]) if cell.strip().lower() in (role, role.removesuffix("s"))
    ]
    return Untyped(cells[headings[0] + 1 :]) if headings else cells


def _rows(lines: Iterable[str], delimiter: str, *, strict: bool) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    lines, line = iter(lines), 1
    try:
        for text in lines:
            if '"' in text or (" " in text and delimiter + " " in delimiter + text):
                reader = csv.reader(
                    chain([text], lines), delimiter=delimiter, skipinitialspace=True, strict=strict
                )
                cells, span = next(reader), reader.line_num
            else:  # the same cells, in a third of the time
                cells, span = text.removesuffix("\n").split(delimiter), 1
            if any(map(str.strip, cells)):
                yield line, cells
            line += span
    except csv.Error as error:
        raise InputError(f"line {line} has a stray or unclosed quote ({error})") from None


def _numbers(cells: list[str]) -> int:
    return sum(count_numbers(cell, text_counts=True)[0] for cell in cells)


def _usual_width(rows: list[Row]) -> int:
    """The commonest width, where rows with numbers outvote titles, and later rows break a tie."""
    voters = [row for row in rows if any(map(is_number, row[1]))] or rows
    return Counter(len(cells) for _, cells in reversed(voters)).most_common(1)[0][0]


def _delimiter(lines: list[str], suffix: str) -> str:
    """The one that parts the lines into the most numbers, and then into the most rows of one width."""
    usual = "\t" if suffix == "tsv" else ","

    def merit(delimiter: str) -> tuple[int, int]:
        rows = list(_rows(lines, delimiter, strict=False))
        width = _usual_width(rows) if rows else 1
        even = [cells for _, cells in rows if len(cells) == width]
        numbers = sum(map(_numbers, even))
        if (
            width == 1
            or 3 * len(even) < len(rows)
            or (delimiter == " " and 2 * numbers <= width * len(even) - width)
        ):
            return (numbers, len(rows) // 2) if delimiter == usual and width == 1 else (-1, 0)
        return numbers, len(even)

    present = [
        delimiter
        for delimiter in DELIMITERS
        if delimiter == usual or any(delimiter in line for line in lines)
    ]
    merits = {delimiter: merit(delimiter) for delimiter in present}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best] >= (0, 0) else usual


def _without_titles(rows: list[Row], width: int) -> list[Row]:
    """Drop the lines of words above the table. A short line of numbers stays, to be refused."""
    filled = [[cell for cell in cells if cell.strip()] for _, cells in rows]
    usual = len(filled[-1])
    for position, (_, cells) in enumerate(rows[:-1]):
        is_words = not is_number(filled[position][0]) and _numbers(cells) <= 1
        fits = len(cells) in (width, width - 1) and 2 * len(filled[position]) > usual
        is_blank_corner = len(cells) == width == 2 and not cells[0]  # pandas names no index
        if not is_words or fits or is_blank_corner:
            return rows[position:]
    return rows[-1:]


def _has_header(rows: list[Row], width: int, is_named: bool) -> bool:
    (line, top), below = rows[0], [cells for _, cells in rows[1:] if len(cells) >= width]
    top = [""] * (width - len(top)) + top
    if below:
        numeric = [
            at for at in range(width) if 2 * sum(_numbers([cells[at]]) > 0 for cells in below) > len(below)
        ]
    else:
        numeric = [at for at in range(width) if _numbers([top[at]])]
    heads = [top[at].strip() for at in numeric]
    if not heads:
        return is_named
    numbered = [head for head in heads if _numbers([head])]
    if 2 * len(numbered) < len(heads) or len(rows[0][1]) == width - 1 > len(numbered) + 1:
        return True

    # pandas names columns 0, 1, 2, ..., which only the rows below can tell from data.
    counts = any(numbered == [str(start + step) for step in range(len(numbered))] for start in (0, 1))
    if not counts or len(numbered) < 2 or not below:
        return len(numbered) == 1 < len(heads)
    if len(numbered) < len(heads) or len(numbered) >= 16 or not top[0].strip():
        return True
    if numbered[0] == "1":
        return False
    if any(re.search(r"[.,]\d", cells[at]) for cells in below for at in numeric):
        return True
    raise InputError(
        f"line {line} ({', '.join(numbered[:3])}, ...) could be a header or a vector; give the columns names"
    )


def _decimal_mark(rows: list[Row], delimiter: str) -> str:
    numbers = [(line, cell) for line, cells in rows for cell in cells if is_number(cell)]
    commas = [(line, cell) for line, cell in numbers if "," in cell]
    if len(commas) <= sum("." in cell for _, cell in numbers):
        return "."
    if delimiter != ";" and all(re.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*", cell) for _, cell in commas):
        line, cell = commas[0]
        raise InputError(
            f"line {line}: the comma in {cell!r} could mark decimals or thousands; write it without one"
        )
    return ","


def _fitted(line: int, cells: list[str], width: int) -> list[str]:
    if len(cells) == width:
        return cells
    if len(cells) > width and not any(map(str.strip, cells[width:])):
        return cells[:width]
    raise InputError(f"line {line} has {len(cells)} cells, but the table has {width} columns")
