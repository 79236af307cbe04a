"""Distances and affinities, checked and brought to the Hamming range as the target A."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, issparse

from device_sim.errors import InputError
from edgehash.hashing.pairwise.weights import REACH, UNIT, Codes, Int32s, Pairs
from edgehash.hashing.workers import spans
from edgehash.progress import note

MAX_DENSE_ROWS = 32_768  # a 4 GB target
LARGEST_VALUE = 1e100
TOLERANCE = 1e-4  # for the rounding errors of whatever computed the matrix
LEAST_SPREAD = 1.25  # of a kernel's targets, in standard deviations of the distance between random codes
NEIGHBORLY = 0.4  # pairs that differ in a smaller share of the starting bits are taken for neighbours

Rows = Callable[[slice], NDArray[np.floating]]  # some rows of a matrix, so that it is never copied whole


def check_shape(matrix: Any, name: str, rows: int | None) -> Any:
    matrix = matrix if issparse(matrix) else np.asarray(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"the {name} have shape {matrix.shape}; they must be a square matrix")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"the {name} hold {matrix.dtype} values; they must be real numbers")
    if rows not in (None, matrix.shape[0]):
        raise InputError(f"the {name} have {matrix.shape[0]:,} rows for {rows:,} vectors")
    if matrix.shape[0] < 2:
        raise InputError(f"the {name} have {matrix.shape[0]} row(s); at least 2 are needed")
    if not issparse(matrix) and len(matrix) > MAX_DENSE_ROWS:
        raise InputError(
            f"the {name} have {len(matrix):,} rows, and a dense matrix may have {MAX_DENSE_ROWS:,}; "
            "give a sparse matrix of some of the pairs"
        )
    return matrix


def dense_distances(matrix: NDArray, name: str, bits: int, scale: float | None) -> Rows:
    """Check a dense matrix of "distances" or "affinities", and return its distances."""
    size, diagonal = len(matrix), matrix.diagonal().astype(np.float64)

    def values(span: slice) -> NDArray[np.float64]:
        return matrix[span].astype(np.float64)

    def kernel_distances(span: slice) -> NDArray[np.float64]:
        return diagonal[span, None] + diagonal - 2 * values(span)

    for span in _row_spans(size):
        _check_finite(values(span), np.arange(size)[span, None], np.arange(size), name)
    slack = TOLERANCE * sum(np.abs(values(span)).sum() for span in _row_spans(size)) / size**2
    for span in _row_spans(size):
        mirrored = matrix[:, span].T.astype(np.float64)
        _check_symmetric(values(span), mirrored, np.arange(size)[span, None], np.arange(size), slack, name)

    if name == "distances":
        if diagonal.mean() > _mean_off_diagonal(values, size) + slack:
            raise InputError("the distances are largest on the diagonal; give similarities as affinities")
        return values
    if all(kernel_distances(span).min() >= -slack for span in _row_spans(size)):
        return (scale is None and _stretched_cosines(values, diagonal, bits)) or kernel_distances
    strongest = float(matrix.max())
    return lambda span: strongest - values(span)


def sparse_distances(matrix: Any, name: str) -> csr_array:
    """Check a sparse matrix, whose stored entries are the known pairs, and return them both ways round."""
    stored = coo_array(matrix, dtype=np.float64, copy=True)
    stored.sum_duplicates()
    _check_finite(stored.data, stored.row, stored.col, name)
    is_pair = stored.row != stored.col
    rows, columns, values = stored.row[is_pair], stored.col[is_pair], stored.data[is_pair]
    if len(values) == 0:
        raise InputError(f"the {name} hold no pair of two different items")

    keys = np.minimum(rows, columns).astype(np.int64) * stored.shape[0] + np.maximum(rows, columns)
    _, first, pair_of = np.unique(keys, return_index=True, return_inverse=True)
    _check_symmetric(values, values[first][pair_of], rows, columns, TOLERANCE * np.abs(values).mean(), name)
    rows, columns, values = rows[first], columns[first], values[first]
    if name == "affinities":
        values = values.max() - values if np.ptp(values) else np.ones_like(values)
    distances = csr_array((np.tile(values, 2), (np.r_[rows, columns], np.r_[columns, rows])), stored.shape)
    if len(alone := np.flatnonzero(np.diff(distances.indptr) == 0)):
        note(f"{len(alone):,} item(s), first row {alone[0]}, are in no known pair; their codes mean nothing")
    return distances


def complete_pairs(distances: Rows, size: int, bits: int, scale: float | None) -> Pairs:
    """Every pair. Unless `scale` is given, the mean target is bits / 2, which is what balanced codes give."""
    scale = scale or _scale(bits / 2, _mean_off_diagonal(distances, size))
    targets = np.empty((size, size), np.int32)
    for span in _row_spans(size):
        targets[span] = _fixed_point(distances(span), scale, bits)
        targets[span, : span.start] = targets[: span.start, span].T  # the cuts need exact symmetry
        upper = np.triu(targets[span, span], 1)
        targets[span, span] = upper + upper.T
    return Pairs(np.arange(size + 1, dtype=np.int64) * size, np.empty(0, np.int32), targets.ravel())


def known_pairs(distances: csr_array, start: Codes, scale: float | None, rng: Generator) -> Pairs:
    """The known pairs. Unless `scale` is given, their mean target is their mean distance in `start`.

    A low mean shows that they are neighbours. Nothing would then keep the other items apart, so as many
    unknown pairs are drawn at random, with the target bits / 2.
    """
    (size, bits), known = start.shape, distances.tocoo()
    every = slice(None, None, 1 + known.nnz // 20_000)
    share = float(np.mean(start[known.row[every]] != start[known.col[every]]))
    targets = _fixed_point(known.data, scale or _scale(max(share, 1 / 8) * bits, known.data.mean()), bits)
    keys = known.row.astype(np.int64) * size + known.col
    if scale is None and share < NEIGHBORLY:
        one, other = rng.integers(size, size=(2, known.nnz // 2))
        drawn = np.r_[one * size + other, other * size + one][np.tile(one != other, 2)]
        keys, first = np.unique(np.r_[keys, drawn], return_index=True)  # a known pair comes first
        targets = np.r_[targets, np.full(len(drawn), bits * UNIT // 2, np.int32)][first]
    return Pairs(np.searchsorted(keys, np.arange(size + 1) * size), (keys % size).astype(np.int32), targets)


def _stretched_cosines(kernel: Rows, diagonal: NDArray[np.float64], bits: int) -> Rows | None:
    """Distances with more contrast, for a kernel whose items are all nearly equally far apart; else None.

    Even random codes' distances vary by sqrt(bits) / 2. A target that varies less is met best by bits that
    are merely uncorrelated, so the cosines about the mean are stretched until they outweigh that noise.
    """
    size = len(diagonal)
    means = np.concatenate([kernel(span).mean(axis=1) for span in _row_spans(size)])
    means -= means.mean() / 2
    squares = diagonal - 2 * means
    lengths = np.sqrt(np.where(squares > 0, squares, np.inf))

    def cosines(span: slice) -> NDArray[np.float64]:
        return (kernel(span) - means[span, None] - means) / lengths[span, None] / lengths

    variance = (
        _mean_off_diagonal(lambda span: cosines(span) ** 2, size) - _mean_off_diagonal(cosines, size) ** 2
    )
    if not TOLERANCE**2 < variance < LEAST_SPREAD**2 / bits:
        return None
    stretch = LEAST_SPREAD / np.sqrt(bits * variance)
    return lambda span: np.clip(1 - stretch * cosines(span), 0, 2)


def _row_spans(size: int) -> list[slice]:
    return spans(size, max(1, 2**18 // size))


def _mean_off_diagonal(matrix: Rows, size: int) -> float:
    blocks = ((span.start, matrix(span)) for span in _row_spans(size))
    return sum(float(block.sum() - block.trace(start)) for start, block in blocks) / (size * (size - 1))


def _scale(wanted_mean: float, mean: float) -> float:
    if not mean > 1 / LARGEST_VALUE:
        raise InputError(f"the mean distance between items is {mean:g}; it must be positive")
    return float(wanted_mean / mean)


def _fixed_point(distances: NDArray[np.floating], scale: float, bits: int) -> Int32s:
    reach = REACH * bits * UNIT
    return np.rint(np.clip(distances * (scale * UNIT), -reach, reach)).astype(np.int32)


def _check_finite(values: NDArray, rows: NDArray, columns: NDArray, name: str) -> None:
    if (is_wrong := ~(np.abs(values) < LARGEST_VALUE)).any():
        value, row, column = _first(is_wrong, values, rows, columns)
        raise InputError(
            f"the {name} hold {value} at row {row}, column {column}; "
            f"they must be finite, and below {LARGEST_VALUE:g} in size"
        )


def _check_symmetric(
    values: NDArray, mirrored: NDArray, rows: NDArray, columns: NDArray, slack: float, name: str
) -> None:
    if (is_wrong := np.abs(values - mirrored) > slack + TOLERANCE * np.abs(values)).any():
        one, other, row, column = _first(is_wrong, values, mirrored, rows, columns)
        raise InputError(
            f"the {name} are not symmetric: ({row}, {column}) is {one:g}, but ({column}, {row}) is {other:g}"
        )


def _first(is_wrong: NDArray[np.bool_], *arrays: NDArray) -> list[Any]:
    return [np.broadcast_to(array, is_wrong.shape).flat[is_wrong.argmax()] for array in arrays]
