"""Writing packed sections and columns into a zeroed file. A column is measured first, then written."""

import numpy as np

from device_sim.abi import IDS, NUMBER
from device_sim.format import fields
from device_sim.kernel.columns import Value, column_sections, compare
from device_sim.kernel.memory import (
    Struct,
    address_of,
    bit_length,
    copy,
    function,
    inline,
    low_bits,
    shift_down,
    structure,
    words,
)

COLUMN = np.dtype(fields("<i8", "runs run_text all_text number_bits numbers last last_length"))
COLUMN_BYTES = COLUMN.itemsize
column_at = structure(COLUMN)


@inline
def shape(part: Struct, count: int, width: int) -> None:
    part.count, part.width = count, width


@function
def put(header: Struct, part: Struct, position: int, value: int) -> None:
    """OR a value into a section of the file that starts at `header`."""
    if 0 <= position < part.count and part.width:
        bit, value = position * part.width, value & low_bits(part.width)
        target = words(address_of(header) + part.offset) + (bit >> 6)
        target[0] |= value << (bit & 63)
        if (bit & 63) + part.width > 64:
            target[1] |= shift_down(value, 64 - (bit & 63))


@function
def _starts_run(column: Struct, rank: int, value: Value) -> bool:
    previous, column.last, column.last_length = (column.last, column.last_length), value[0], value[1]
    if rank == 0:
        return True
    if value[1] == NUMBER:
        return np.uint64(value[0]) != np.uint64(previous[0]) + np.uint64(1)
    return compare(value, previous) != 0


@function
def measure_value(column: Struct, rank: int, value: Value) -> None:
    starts = _starts_run(column, rank, value)
    column.runs += starts
    if value[1] == NUMBER:
        column.numbers += 1
        column.number_bits |= value[0]
    else:
        column.all_text += value[1]
        column.run_text += value[1] if starts else 0


@function
def shape_column(header: Struct, which: int, column: Struct) -> None:
    """Take runs or a value an item, whichever is smaller. Row numbers and empty text need neither."""
    starts, values, text = column_sections(header, which)
    count, is_text = header.count, column.numbers == 0
    if column.all_text == 0 and (
        count == 0 or which != IDS or (column.runs == 1 and column.last == count - 1)
    ):
        return
    width = bit_length(column.all_text if is_text else column.number_bits)
    if column.runs * (bit_length(count) + width) + 8 * column.run_text < count * width + 8 * column.all_text:
        shape(starts, column.runs, bit_length(count))
    shape(values, (starts.count or count) + is_text, width)
    if is_text:
        shape(text, column.run_text if starts.count else column.all_text, 8)
    column.runs = column.run_text = 0


@function
def write_value(header: Struct, which: int, column: Struct, rank: int, value: Value) -> None:
    starts, values, text = column_sections(header, which)
    if values.count == 0 or not (_starts_run(column, rank, value) or starts.count == 0):
        return
    put(header, starts, column.runs, rank)
    if value[1] == NUMBER:
        put(header, values, column.runs, value[0])
    elif column.run_text + value[1] <= text.count:
        copy(address_of(header) + text.offset + column.run_text, value[0], value[1])
        column.run_text += value[1]
        put(header, values, column.runs + 1, column.run_text)
    column.runs += 1
