"""The numbers in a column, whether its cells are numbers, lists of them, or the text of either."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from device_sim.errors import InputError

SWAP_MARKS = str.maketrans(",.", ".,")  # under a decimal comma, 1.234 must fail and not read as one and a bit
FROM_DECIMAL_COMMA = str.maketrans(",;.", ".,;")
JSON_NUMBERS = msgspec.json.Decoder(list[float])  # rounds as float() does, in a sixth of the time


def is_number(text: str) -> bool:
    """With either decimal mark."""
    try:
        float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return False
    return "_" not in text


def listed(text: str) -> list[str] | None:
    """The numbers in `[1, 2]`, `{1,2}`, `[1 2]` or `1 2 3`; None if the text is not such a list."""
    inner = text.strip().strip("[]{}()")
    is_bracketed = inner != text.strip()
    parts = inner.split("," if "," in inner else None)
    is_list = (
        len(parts) > (0 if is_bracketed else 2)
        and "\t" not in inner
        and is_number(parts[0])
        and is_number(parts[-1])
    )
    return parts if is_list else None


def count_numbers(cell: Any, *, text_counts: bool) -> tuple[int, bool]:
    """(how many numbers the cell holds, whether they are a list)."""
    if isinstance(cell, str):
        parts = listed(cell)
        return (len(parts), True) if parts else (int(text_counts and is_number(cell)), False)
    if isinstance(cell, list | tuple | np.ndarray):
        is_numeric = len(cell) > 0 and (
            is_number(cell[0]) if isinstance(cell[0], str) else not isinstance(cell[0], bytes | dict)
        )
        return len(cell) * is_numeric, is_numeric
    return int(isinstance(cell, int | float | np.number | np.bool_) or hasattr(cell, "is_finite")), False


def plain_numbers(
    rows: Iterable[Sequence[str] | str], width: int, decimal_mark: str | None, dtype: Any
) -> NDArray[Any] | None:
    """The quick way to `to_numbers` for rows of text; None unless all are numbers as JSON writes them."""

    def as_json(row: Sequence[str] | str) -> str:
        if isinstance(row, str):  # one cell, which holds a list
            return row if row.startswith("[") and "," in row else f"[{','.join(listed(row) or ())}]"
        text = ";".join(row).translate(FROM_DECIMAL_COMMA) if decimal_mark == "," else ",".join(row)
        return f"[{text}]"

    try:
        with np.errstate(over="ignore"):
            values = np.array([JSON_NUMBERS.decode(as_json(row)) for row in rows], dtype)
    except ValueError:
        return None
    return values if values.shape[1:] == (width,) and np.isfinite(values).all() else None


def to_numbers(
    cells: Any, width: int | None, decimal_mark: str | None, where: str, numbers: Sequence[int], dtype: Any
) -> NDArray[Any]:
    """A finite (rows, width) array. `width` is None for one number a cell; `where` has a {} for the line."""

    def convert(cells: Any) -> NDArray[Any]:
        if not isinstance(cells, np.ndarray) and len(cells) and isinstance(cells[0], str):
            if width:
                cells = [listed(cell) if isinstance(cell, str) else cell for cell in cells]
            elif decimal_mark == ",":
                cells = [cell.translate(SWAP_MARKS) for cell in cells]
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "cmM":
            raise TypeError
        with np.errstate(over="ignore"):
            values = np.array(cells, dtype)
        if values.shape[1:] != ((width,) if width else ()) or not np.isfinite(values).all():
            raise ValueError
        return values.reshape(len(cells), width or 1)

    if len(cells) == 0:
        return np.empty((0, width or 1), dtype)
    try:
        return convert(cells)
    except (ValueError, TypeError, OverflowError):
        pass  # go cell by cell, to say which one is wrong
    rows = []
    for number, cell in zip(numbers, cells, strict=True):
        try:
            rows.append(convert([cell.replace("\N{MINUS SIGN}", "-") if isinstance(cell, str) else cell]))
        except (ValueError, TypeError, OverflowError):
            raise InputError(
                f"{where.replace('{}', str(number), 1)} {_fault(cell, width, decimal_mark)}"
            ) from None
    return np.vstack(rows)


def _fault(cell: Any, width: int | None, decimal_mark: str | None) -> str:
    cell = cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return "is empty"
    if not width:
        if isinstance(cell, str) and is_number(cell) and {".": ",", ",": "."}[decimal_mark or "."] in cell:
            return f"holds {cell!r:.40}, but the file's decimal mark is {decimal_mark or '.'!r}"
        return f"holds {cell!r:.40}, which is not a finite float32 number"
    values = listed(cell) if isinstance(cell, str) else cell
    if not isinstance(values, list | tuple):
        return f"holds {cell!r:.40}, which is not a list of numbers"
    if "..." in [str(value).strip() for value in values]:
        return "holds a printed summary with '...' in place of most of its numbers; save lists, not arrays"
    if len(values) != width:
        return f"has {len(values)} numbers, but the first has {width}"
    position = next((position for position, value in enumerate(values) if not _is_float32(value)), 0)
    return f"holds {values[position]!r:.40} at position {position}, which is not a finite float32 number"


def _is_float32(value: Any) -> bool:
    try:
        return abs(float(value)) <= float(np.finfo(np.float32).max)
    except (ValueError, TypeError, OverflowError):
        return False
