"""What an estimator is given, checked: its metric, its seed, and rows that are read a batch at a time."""

from typing import Any, cast

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from device_sim.encoder import Metric
from device_sim.errors import InputError
from device_sim.format import MAX_DIMENSIONS, METRICS
from edgehash.data.vectors import SparseRows, Vectors, as_vectors, batches, check_query_shape, take


class LazyRows:
    """A DataFrame, an HDF5 dataset or the like, whose rows become an array only when they are asked for."""

    def __init__(self, table: Any) -> None:
        self.rows = getattr(table, "iloc", table)
        self.shape = tuple(table.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, slice):
            return self._read(rows)
        ascending, places = np.unique(rows, return_inverse=True)
        return self._read(ascending)[places]

    def _read(self, rows: Any) -> np.ndarray:
        block = self.rows[rows]
        if hasattr(block, "iloc") and block.isna().any(axis=None):
            block = block.astype(object).to_numpy(na_value=np.nan)  # pandas' NA is not a number to numpy
        return cast(np.ndarray, as_vectors(block, "X"))


def check_metric(metric: Any) -> None:
    if metric not in METRICS:
        raise InputError(f"the metric must be one of {', '.join(METRICS)}, not {metric!r}")


def seeded(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"the seed must be a whole number of 0 or more, not {seed!r}") from None


def checked_vectors(values: Any, metric: Metric, name: str = "X") -> Vectors:
    """A (rows, dimensions) table whose every row is finite and, under cosine, not zero. Nothing is copied."""
    if isinstance(values, SparseRows) or hasattr(values, "tocsr"):
        vectors = as_vectors(values, name)
    elif _is_lazy(values):
        vectors = cast(Vectors, LazyRows(values))
    else:
        vectors = as_vectors(_as_table(values, name), name)
    if vectors.shape[1] > MAX_DIMENSIONS:
        raise InputError(f"{name} has {vectors.shape[1]:,} dimensions; the limit is {MAX_DIMENSIONS:,}")
    check_rows(vectors, metric)
    return vectors


def checked_queries(values: Any, metric: Metric, dimensions: int) -> Vectors:
    try:
        queries = checked_vectors(values, metric, "queries")
    except InputError as error:
        raise InputError(f"in the sample queries: {error}") from None
    check_query_shape(queries, dimensions)
    return queries


def check_columns(estimator: Any, given: Any, vectors: Vectors, *, reset: bool) -> None:
    """Record or compare the number of columns and their names, as scikit-learn does."""
    try:
        validate_data(
            estimator, given if hasattr(given, "columns") else vectors, reset=reset, skip_check_array=True
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def check_rows(vectors: Vectors, metric: Metric) -> None:
    """Refuse a row that is not finite, or that has no cosine, by its number."""
    if isinstance(vectors, SparseRows):  # from the stored values: the zeros may be a thousand times as many
        largest = abs(vectors.matrix).max(axis=1).toarray().ravel() if len(vectors) else np.empty(0)
        take(vectors, np.flatnonzero(~(largest <= np.finfo(np.float32).max))[:1])
        if metric == "cosine":
            _refuse_zeros(largest.astype(np.float32) != 0, 0)
        return
    row = 0
    for batch in batches(vectors):
        if metric == "cosine":
            _refuse_zeros(batch.any(axis=1), row)
        row += len(batch)


def _refuse_zeros(has_direction: Any, first_row: int) -> None:
    if not has_direction.all():
        raise InputError(f"row {first_row + has_direction.argmin()} is a zero vector, which has no cosine")


def _is_lazy(values: Any) -> bool:
    shape = getattr(values, "shape", ())
    return not isinstance(values, np.ndarray) and len(shape) == 2 and hasattr(values, "__getitem__")


def _as_table(values: Any, name: str) -> Any:
    """scikit-learn's checks of shape and type, in the words that its users know."""
    if isinstance(values, np.ma.MaskedArray | np.matrix) and values.ndim == 2:
        return values
    try:
        return check_array(values, ensure_all_finite=False, ensure_min_samples=0, input_name=name)
    except ValueError as error:
        raise InputError(str(error)) from None
