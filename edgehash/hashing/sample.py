"""The sample that training sees: distinct rows on their principal axes, with validation queries set apart."""

from concurrent.futures import Executor
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np
from numpy.random import Generator
from sklearn.utils.extmath import randomized_svd

from device_sim.encoder import Encoder, Floats, Metric
from device_sim.errors import InputError
from device_sim.format import LARGEST_SQUARE
from edgehash.data.vectors import Vectors, batch_rows, take
from edgehash.flow.graph import Indices
from edgehash.hashing.features import linear_encoder, take_features
from edgehash.hashing.nearest import nearest
from edgehash.hashing.workers import spans
from edgehash.progress import note, task

MIN_ROWS = 8
MAX_ROWS = 100_000
MIN_QUERIES, MAX_QUERIES = 50, 2_000
MAX_RANK = 1024
MAX_AXIS_ROWS, MAX_AXIS_VALUES = 30_000, 2**26  # what the principal axes are estimated from
MAX_EXACT_AXES = 2048  # above this many dimensions, a randomised SVD is quicker than the covariance
WILD = 20  # times the 99th percentile of the distances from the middle
NEIGHBORS = 10
KEPT_NEIGHBORS = 20  # costs no more than 10, and spares the weighted stage a second search


@dataclass(frozen=True)
class Sample:
    """Rows and queries are `(features - centre) @ basis / scale`, so their mean squared length is near 1.

    Under every metric, a query's nearest rows are those with the highest `query . row - handicap[row]`.
    """

    metric: Metric
    centre: Floats  # (dimensions,)
    basis: Floats  # (dimensions, rank): orthonormal, by falling variance
    scale: float
    variances: Floats  # (rank,)
    rows: Floats  # (rows, rank): distinct, in random order
    squares: Floats  # (rows,): squared lengths, including what lies outside the basis
    handicap: Floats  # (rows,)
    queries: Floats  # (queries, rank): held-out rows, or the user's sample queries
    query_rows: np.ndarray  # their numbers, in the user's queries if given; rows that fill in have none
    truth: Indices  # (queries, up to NEIGHBORS): their nearest rows
    training_queries: Floats  # (any number, rank): the user's sample queries that are not held out
    vectors: Vectors  # the user's, for validation in a real index
    item_rows: np.ndarray  # every row that was drawn and not held out, repeats and outliers too
    held_out_rows: np.ndarray
    query_vectors: Floats  # `queries` as the user gave them
    _found: list[Indices] = field(default_factory=list, repr=False)  # by `neighbors` so far, in row order

    def neighbors(self, anchors: int, k: int, pool: Executor) -> Indices:
        """(anchors, k <= KEPT_NEIGHBORS): the nearest other rows of the first `anchors` rows, best first."""
        known, kept = sum(map(len, self._found)), min(KEPT_NEIGHBORS + 1, len(self.rows))
        if len(missing := self.rows[known:anchors]):
            with task("Finding true neighbours", len(missing)) as advance:
                for span in spans(len(missing), 8192):
                    self._found.append(nearest(missing[span], self.rows, self.handicap, kept, pool))
                    advance(span.stop - span.start)
        found = np.vstack(self._found)[:anchors, : k + 1]
        is_self = found == np.arange(len(found))[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)  # under the dot metric, a row need not be its own best match
        return found[~is_self].reshape(-1, k)

    def encoder(self, weights: Floats, offset: Floats) -> Encoder:
        """The encoder whose projections are `rows[:, :len(weights)] @ weights + offset`."""
        folded = self.basis[:, : len(weights)].astype(np.float64) @ weights / self.scale
        return linear_encoder(self.metric, self.centre, folded.astype(np.float32), offset.astype(np.float32))


def draw_sample(
    vectors: Vectors, metric: Metric, queries: Vectors | None, rng: Generator, pool: Executor
) -> Sample:
    """Read at most MAX_ROWS rows, a batch at a time. A repeated row is kept once, so it cannot leak."""
    drawn = rng.choice(len(vectors), min(len(vectors), MAX_ROWS + MAX_QUERIES), replace=False)
    chosen, too_large = _usable(vectors, drawn, metric)
    if len(chosen) < MIN_ROWS:
        raise InputError(
            f"training needs at least {MIN_ROWS} distinct vectors, "
            f"but found {len(chosen)} among {len(vectors):,} sample(s)"
        )
    axis_rows = np.sort(chosen[: min(MAX_AXIS_ROWS, MAX_AXIS_VALUES // vectors.shape[1])])
    centre, basis, scale = _principal_axes(take_features(vectors, axis_rows, metric), rng, pool)

    def project(source: Vectors, wanted: np.ndarray) -> tuple[Floats, Floats]:
        order = np.argsort(wanted)  # files are read in order
        projected = np.empty((len(wanted), basis.shape[1]), np.float32)
        squares = np.empty(len(wanted), np.float32)

        def fill(span: slice) -> None:
            centred = (take_features(source, wanted[order[span]], metric) - centre) / scale
            projected[order[span]], squares[order[span]] = centred @ basis, np.vecdot(centred, centred)

        list(pool.map(fill, spans(len(wanted), batch_rows(len(centre)))))
        return projected, squares

    rows, squares = project(vectors, chosen)
    given, wanted = rows[:0], chosen[:0]
    if queries is not None:
        wanted = rng.choice(len(queries), min(len(queries), MAX_ROWS), replace=False)
        wanted, _ = _usable(queries, wanted, metric)
        given, _ = project(queries, wanted)
    held_out, training_queries = np.split(given, [min(len(given) // 2, MAX_QUERIES)])
    # Rows stand in for the queries, or make up for too few of them.
    lacking = MAX_QUERIES if queries is None else max(0, MIN_QUERIES - len(held_out))
    spared = min(lacking, -(-len(rows) // 10))
    query_rows = chosen[:spared] if queries is None else wanted[: len(held_out)]
    query_vectors = take(vectors, chosen[:spared])
    if queries is not None:
        query_vectors = np.vstack([take(queries, query_rows), query_vectors])
    held_out, rows, squares = np.vstack([held_out, rows[:spared]]), rows[spared:], squares[spared:]

    handicap = rows @ (-centre / scale @ basis) if metric == "dot" else np.einsum("ij,ij->i", rows, rows) / 2
    truth = nearest(held_out, rows, handicap, min(NEIGHBORS, len(rows) // 3), pool)
    variances = np.einsum("ij,ij->j", rows, rows) / len(rows)
    return Sample(
        metric,
        centre,
        basis,
        scale,
        variances,
        rows,
        squares,
        handicap,
        held_out,
        query_rows,
        truth,
        training_queries,
        vectors,
        drawn[~np.isin(drawn, np.r_[chosen[:spared], too_large])],
        chosen[:spared],
        query_vectors,
    )


def _usable(vectors: Vectors, rows: np.ndarray, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """`rows` in the same order, without repeats, and without the few so wild that they would own the axes.

    Also those of the wild ones that the kernel would refuse.
    """
    if len(rows) == 0:
        return rows, rows
    middle = np.quantile(take_features(vectors, np.sort(rows[:101]), metric), 0.5, axis=0, method="lower")
    ascending = np.sort(rows)
    seen: dict[bytes, tuple[int, float]] = {}
    for span in spans(len(rows), batch_rows(vectors.shape[1]) // 2):
        features = take_features(vectors, ascending[span], metric) + 0.0  # -0.0 is 0.0
        offsets = np.subtract(features, middle, dtype=np.float64)
        for row, values, square in zip(ascending[span], features, np.vecdot(offsets, offsets), strict=True):
            seen.setdefault(blake2b(values.data, digest_size=16).digest(), (row, square))

    distinct, squares = map(np.array, zip(*seen.values(), strict=True))
    is_wild = squares > WILD**2 * np.quantile(squares, 0.99, method="lower")
    too_large = distinct[is_wild & (squares > LARGEST_SQUARE)]
    if len(distinct) > MIN_ROWS and is_wild.any():
        note(
            f"left {is_wild.sum():,} outlier(s) out of the training sample: row {distinct[is_wild][0]} "
            f"lies over {WILD} times as far out as nearly all others"
        )
        distinct = distinct[~is_wild]
    return rows[np.isin(rows, distinct)], too_large


def _principal_axes(features: Floats, rng: Generator, pool: Executor) -> tuple[Floats, Floats, float]:
    """(centre, basis, scale). Overwrites `features`."""
    centre = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    features -= centre
    scale = float(np.sqrt(np.einsum("ij,ij->", features, features, dtype=np.float64) / len(features)))
    if not 1e-30 < scale < 1e30:
        raise InputError(f"the vectors lie about {scale:.1e} from their mean; float32 needs 1e-30 to 1e30")
    features /= scale

    if features.shape[1] <= MAX_EXACT_AXES:
        parts = pool.map(lambda span: features[span].T @ features[span], spans(len(features), 4096))
        squares, axes = np.linalg.eigh(sum(part.astype(np.float64) for part in parts))
        squares, axes = squares[::-1], axes[:, ::-1]
    else:
        _, singular, axes = randomized_svd(features, MAX_RANK, n_iter=2, random_state=rng.integers(2**32))
        squares, axes = singular**2, axes.T
    rank = min(MAX_RANK, np.count_nonzero(squares > 1e-9 * squares[0]))
    return centre, np.ascontiguousarray(axes[:, :rank], np.float32), scale
