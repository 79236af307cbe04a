"""Vectors of any size and number type, and the checked float32 rows that everything else works on."""

import mmap
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim.errors import InputError

BATCH_VALUES = 1 << 22  # 16 MB of float32
LARGE_MAP = 1 << 27  # bytes of a file above which the pages that were read are given back
SCATTERED_ROWS = 128  # read between two such releases: each may bring in megabytes around it


class SparseRows:
    """A scipy sparse matrix whose rows become dense only when they are asked for."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.reshape(-1, matrix.shape[-1]).tocsr()
        self.matrix.check_format()
        self.shape: tuple[int, int] = self.matrix.shape
        self.dtype: np.dtype = self.matrix.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return self.matrix[rows].toarray()


Vectors = NDArray[Any] | SparseRows


def as_vectors(values: Any, name: str = "the array") -> Vectors:
    """Check that `values` is a (rows, dimensions) table of real numbers, or one vector. Nothing is copied."""
    vectors: Vectors
    if isinstance(values, SparseRows):
        return values
    if hasattr(values, "tocsr"):
        vectors = SparseRows(values)
    else:
        vectors = _as_array(values, name)
        if vectors.ndim not in (1, 2) or vectors.shape[-1] == 0:
            raise InputError(
                f"{name} has shape {vectors.shape}; expected (rows, dimensions) or (dimensions,)"
            )
        vectors = np.atleast_2d(vectors)
    if vectors.dtype.kind in "USO" or not np.can_cast(vectors.dtype, np.longdouble):
        kind = "text" if vectors.dtype.kind in "US" else f"{vectors.dtype} values"
        raise InputError(f"{name} holds {kind}; vectors must be real numbers")
    return vectors


def _as_array(values: Any, name: str) -> NDArray[Any]:
    if hasattr(values, "filled"):  # a masked value is missing, whatever lies under the mask
        return values.astype(np.float32).filled(np.nan)
    try:
        array = np.asarray(values)
        return np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        shapes = [np.shape(np.array(row, dtype=object)) for row in values]
        row = next((row for row, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise InputError(f"row {row} of {name} has shape {shapes[row]}, but row 0 has {shapes[0]}") from None


def batches(vectors: Vectors, rows: int | None = None) -> Iterator[NDArray[np.float32]]:
    """Every row in order, as finite C-contiguous float32. A batch may share memory with `vectors`."""
    rows = rows or batch_rows(vectors.shape[1])
    large_map = _large_map(vectors)
    for start in range(0, len(vectors), rows):
        batch = _checked(vectors[start : start + rows], range(start, start + rows))
        if large_map:
            large_map.madvise(mmap.MADV_DONTNEED)
        yield batch


def take(vectors: Vectors, rows: NDArray[np.integer] | None = None) -> NDArray[np.float32]:
    """The given rows, or all of them, as one finite C-contiguous float32 array."""
    if rows is None:
        return _checked(vectors[:], range(len(vectors)))
    large_map = _large_map(vectors)
    if not large_map:
        return _checked(vectors[rows], rows)
    taken = np.empty((len(rows), vectors.shape[1]), np.float32)
    for start in range(0, len(rows), SCATTERED_ROWS):
        part = rows[start : start + SCATTERED_ROWS]
        taken[start : start + len(part)] = _checked(vectors[part], part)
        large_map.madvise(mmap.MADV_DONTNEED)
    return taken


def _large_map(vectors: Any) -> mmap.mmap | None:
    """The map under an array, if it is read-only: dropping a writable one's pages could lose changes."""
    while isinstance(vectors, np.ndarray):
        vectors = vectors.base
    if not (isinstance(vectors, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED")):
        return None
    return vectors if len(vectors) > LARGE_MAP and memoryview(vectors).readonly else None


def some_rows(total: int, limit: int, seed: "np.random.Generator | int" = 0) -> NDArray[np.int64]:
    """Up to `limit` random row numbers, ascending, as a file is best read."""
    return np.sort(np.random.default_rng(seed).choice(total, min(total, limit), replace=False))


def check_query_shape(queries: Vectors, dimensions: int) -> None:
    if not len(queries) or queries.shape[1] != dimensions:
        raise InputError(f"the queries have shape {queries.shape}; expected (rows, {dimensions})")


def batch_rows(dimensions: int) -> int:
    return max(1, BATCH_VALUES // max(1, dimensions))


def _checked(values: NDArray[Any], row_numbers: Any) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        floats = np.require(values, np.float32, ["C", "ALIGNED", "WRITEABLE", "ENSUREARRAY"])
    finite = np.isfinite(floats)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(
            f"row {row_numbers[row]} holds {values[row, column]} in column {column}; "
            "vectors must be finite float32 numbers, not NaN or infinity"
        )
    return floats


def spool(blocks: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Stack one or more blocks of one type and width. Several go to a nameless temporary file, not to RAM."""
    blocks = iter(blocks)
    first, second = next(blocks), next(blocks, None)
    if second is None:
        return first

    import tempfile

    with tempfile.TemporaryFile() as file:
        for block in chain([first, second], blocks):
            file.write(block.tobytes())
        file.flush()
        return np.memmap(file, first.dtype, "r").reshape(-1, *first.shape[1:])
