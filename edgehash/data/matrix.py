"""Distances or affinities between items: a full matrix, a sparse one, or a list of the known pairs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim.errors import InputError
from edgehash.data.sources import Records, is_path, locate, opened
from edgehash.data.table import choose_array
from edgehash.data.vectors import SparseRows, as_vectors


def read_matrix(source: Any, *, items: int | None = None) -> Any:
    """A square array, or a scipy CSR array whose stored entries (zeros too) are the known pairs.

    A table with three columns lists pairs as `row, row, value`, and each pair is stored both ways. `items`
    is the size that the matrix must have; a list of pairs need not mention every item.
    """
    if not is_path(source):
        return _square(as_vectors(source, "the matrix"), items)
    path, name = locate(source)
    with opened(path) as contents:
        if not isinstance(contents, Records):
            square = [key for key, array in contents.items() if array.shape[:1] == array.shape[1:] != (1,)]
            return _square(as_vectors(choose_array(contents, name, square or list(contents))), items)

        from edgehash.data.records import read_numbers

        values = read_numbers(contents, name)
        is_matrix = len(values) == 3 and items in (None, 3) and np.array_equal(values, values.T)
        return _pairs(values, items) if values.shape[1] == 3 and not is_matrix else _square(values, items)


def _square(matrix: Any, items: int | None) -> Any:
    rows, columns = matrix.shape
    if rows != columns:
        raise InputError(f"the matrix has shape {matrix.shape}; it must be square")
    if items not in (None, rows):
        raise InputError(f"the matrix has {rows:,} rows for {items:,} vectors")
    if isinstance(matrix, SparseRows):
        from scipy.sparse import csr_array

        return csr_array(matrix.matrix)
    return matrix


def _pairs(table: NDArray[np.float64], items: int | None) -> Any:
    from scipy.sparse import csr_array

    ends, limit = table[:, :2], items or 10**8
    if len(wrong := np.argwhere((ends != np.round(ends)) | (ends < 0) | (ends >= limit))):
        pair, end = wrong[0]
        raise InputError(f"pair {pair} names item {ends[pair, end]:g}; items are rows 0 to {limit - 1:,}")
    entries = np.unique(np.vstack([table, table[:, [1, 0, 2]]]), axis=0)
    rows, columns = entries[:, :2].T.astype(np.int64)
    if len(clashes := np.flatnonzero((rows[1:] == rows[:-1]) & (columns[1:] == columns[:-1]))):
        (row, column, one), (_, _, other) = entries[clashes[0] : clashes[0] + 2]
        raise InputError(f"the pair ({row:.0f}, {column:.0f}) is given as both {one:g} and {other:g}")
    size = items or int(rows.max(initial=-1)) + 1
    return csr_array((entries[:, 2], (rows, columns)), shape=(size, size))
