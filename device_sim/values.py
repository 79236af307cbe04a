"""Users' arrays, ids and texts, checked and put in the form that the kernel reads."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.columns import Ids
from device_sim.errors import InputError
from device_sim.runtime import address


class Values:
    """An array of `abi.VALUE`, and the text that it points into."""

    def __init__(self, values: Ids) -> None:
        self.array = np.empty(len(values), abi.VALUE)
        if isinstance(values, list):
            encoded = [to_utf8(text) for text in values]
            self._text = np.frombuffer(b"".join(encoded) + b"\0", np.uint8)
            lengths = self.array["length"] = np.fromiter(map(len, encoded), np.int64, len(encoded))
            self.array["number"] = (np.cumsum(lengths) - lengths).astype(np.uint64) + address(self._text)
        else:
            self.array["number"], self.array["length"] = values, abi.NUMBER
        self.address = address(self.array)

    def __len__(self) -> int:
        return len(self.array)


def to_utf8(text: str) -> bytes:
    """A file name that is not UTF-8 keeps its bytes, so that it comes back as it was given."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise InputError(f"the text {text!r:.60} holds half of a surrogate pair") from None


def whole_number(value: Any, name: str, most: int) -> int:
    if not (hasattr(value, "__index__") and 1 <= value <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
    return int(value)


def from_values(values: NDArray[Any]) -> NDArray[Any]:
    """The reverse of `Values`: uint64, or an object array of str."""
    if (values["length"] == abi.NUMBER).all():
        return values["number"].copy()
    texts = np.empty(len(values), object)
    texts[:] = [
        number
        if length == abi.NUMBER
        else ctypes.string_at(number, length).decode("utf-8", "surrogateescape")
        for number, length in values.tolist()
    ]
    return texts


def as_rows(rows: Any, width: int, what: str) -> tuple[NDArray[Any], bool]:
    """A (count, width) array of real numbers, and whether it was given as a single row."""
    try:
        # A table that makes its rows on demand, such as a sparse one, is left to do so.
        array = rows if hasattr(rows, "dtype") and len(rows.shape) == 2 else np.asarray(rows)
    except ValueError:
        raise InputError(f"the {what} differ in length") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"the {what} must be real numbers, not {array.dtype}")
    if len(array.shape) not in (1, 2) or array.shape[-1] != width:
        raise InputError(f"this bundle takes {what} of shape ({width},) or (n, {width}), not {array.shape}")
    return (array[None], True) if len(array.shape) == 1 else (array, False)


def as_codes(codes: Any, words: int) -> tuple[NDArray[np.uint64], bool]:
    array, single = as_rows(codes, words, "codes")
    if array.dtype != np.uint64:
        raise InputError(f"codes must be packed into uint64 words, not {array.dtype}")
    return array, single


def pack_bits(bits: NDArray[Any]) -> NDArray[np.uint64]:
    """(n, bits) of 0 and 1 -> (n, words), with bit j in word j // 64 at position j % 64."""
    packed = np.packbits(np.asarray(bits, bool), axis=1, bitorder="little")
    return np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))).view("<u8")
