"""Users' arrays, ids and texts, checked and put in the form that the kernel reads."""

import ctypes
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.errors import InputError
from device_sim.runtime import address

Id = int | str
Ids = Iterable[Id] | NDArray[Any] | Id


class Values:
    """An array of `abi.VALUE`, and the text that it points into."""

    def __init__(self, values: NDArray[np.uint64] | list[str]) -> None:
        self.given, self.array = values, np.empty(len(values), abi.VALUE)
        if isinstance(values, list):
            encoded = [text.encode("utf-8", "surrogatepass") for text in values]
            self._text = np.frombuffer(b"".join(encoded) + b"\0", np.uint8)
            lengths = self.array["length"] = np.fromiter(map(len, encoded), np.int64, len(encoded))
            self.array["number"] = (np.cumsum(lengths) - lengths).astype(np.uint64) + address(self._text)
        else:
            self.array["number"], self.array["length"] = values, abi.NUMBER
        self.address = address(self.array)

    def __len__(self) -> int:
        return len(self.array)


def whole_number(value: Any, name: str, most: int) -> int:
    if not (hasattr(value, "__index__") and 1 <= value <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
    return int(value)


def _listed(values: Any) -> Any:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    return np.atleast_1d(values) if hasattr(values, "__array__") else list(values)


def as_ids(ids: Ids, *, text: bool = False) -> NDArray[np.uint64] | list[str]:
    """uint64, or text if any id is text. With `text`, integers stand for their digits."""
    given = _listed(ids)
    if isinstance(given, np.ndarray) and given.ndim > 1:
        raise InputError(f"ids must be one-dimensional, not of shape {given.shape}")
    if not (isinstance(given, np.ndarray) and given.dtype.kind in "iu"):
        for row, one in enumerate(given):
            if isinstance(one, bool) or not isinstance(one, int | str | Integral):
                raise InputError(f"row {row}: an id is an integer or text, not {one!r}")
        text = text or any(isinstance(one, str) for one in given)
        given = np.array([one if isinstance(one, str) else int(one) for one in given], object)
    if text:
        return [str(one) for one in given]
    if len(given) and not 0 <= int(given.min()) <= int(given.max()) < 2**64:
        bad = given.min() if given.min() < 0 else given.max()
        raise InputError(f"the id {bad} is outside 0 to 2^64 - 1; give such ids as text")
    return given.astype(np.uint64, copy=False)


def as_texts(texts: Any) -> list[str]:
    return [
        "" if text is None else text.decode() if isinstance(text, bytes) else str(text)
        for text in _listed(texts)
    ]


def from_values(values: NDArray[Any]) -> NDArray[Any]:
    """The reverse of `Values`: uint64, or an object array of str."""
    if (values["length"] == abi.NUMBER).all():
        return values["number"].copy()
    texts = np.empty(len(values), object)
    texts[:] = [
        number
        if length == abi.NUMBER
        else ctypes.string_at(number, length).decode("utf-8", "backslashreplace")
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
