"""Continuous random hashing, from "CRH: A Simple Benchmark Approach to Continuous Hashing".

New vectors get codes that fit beside existing ones, without the encoder that made those. A new code's
products with some coded items, the anchors, should equal its vector's products with theirs. That is a linear
least-squares problem, so nothing iterates, and the solution is a linear map that exports like any other.
"""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from device_sim.encoder import Floats, Metric
from device_sim.errors import InputError
from device_sim.format import MAX_BITS, MIN_BITS
from edgehash.data.vectors import Vectors, batches, some_rows
from edgehash.hashing.features import features_of, linear_encoder, take_features, unit_rows
from edgehash.hashing.inputs import check_columns, check_metric, checked_vectors, seeded

Codes = NDArray[np.uint8]  # (rows, bits) of 0 and 1

MIN_ANCHORS = 1000  # with fewer items than this, all of them are anchors
MIN_RANK = 64
LIFT = 0.3  # one constant coordinate, in typical lengths, lets a bit split elsewhere than at the centre
RATE = 0.1  # how far a batch moves the map, which averages out the luck of each draw
DAMPING = 0.2  # in anchors; keeps (3) solvable when they are rank-deficient


def low_rank_basis(anchors: Floats, batch: Floats, rank: int, seed: int) -> Floats:
    """Equation (4): U, the leading left singular vectors of [anchors batch], as (dimensions, rank)."""
    return randomized_svd(np.vstack([anchors, batch]), rank, n_iter=3, random_state=seed)[2].T


def literal_map(coordinates: NDArray, signs: NDArray) -> NDArray:
    """Objective (3), relaxed: s = z @ map minimises the sum over the anchors of (s't / bits - z'x)^2.

    With the anchors' signs T and their coordinates Z in U as rows, s = T' (T T' / bits)^+ Z z.
    """
    return _damped_solve(signs.T @ signs / signs.shape[1], signs.T @ coordinates).T


def ideal_map(coordinates: NDArray, signs: NDArray) -> NDArray:
    """The same solution if the existing codes are ideal, as the paper supposes: T T' / bits = Z Z'.

    Real codes are not, and `literal_map` then corrects for their faults, so its codes no longer match them.
    """
    return _damped_solve(coordinates.T @ coordinates, coordinates.T @ signs)


def _damped_solve(gram: NDArray, right: NDArray) -> NDArray:
    return np.linalg.solve(gram + DAMPING * np.eye(len(gram)), right)


def check_codes(codes: Any, rows: int) -> Codes:
    """Codes given as 0 and 1, as booleans or as signs."""
    codes = np.asarray(codes)
    if codes.ndim != 2 or len(codes) != rows or not MIN_BITS <= codes.shape[1] <= MAX_BITS:
        raise InputError(
            f"the codes have shape {codes.shape}; "
            f"{rows:,} rows of {MIN_BITS} to {MAX_BITS:,} bits are needed, one for each vector"
        )
    is_wrong = (codes != 1) & (codes != (-1 if (codes == -1).any() else 0))
    if is_wrong.any():
        row, bit = np.argwhere(is_wrong)[0]
        raise InputError(f"row {row} of the codes holds {codes[row, bit]}; unpack codes to 0 and 1")
    return (codes == 1).view(np.uint8)


class ContinuousHasher(TransformerMixin, BaseEstimator):
    """Codes a stream of vectors to match existing codes, whose encoder is not needed.

    share: how many of the items coded so far serve as anchors for a batch.
    max_anchors: the size of the reservoir that they are drawn from, which bounds time and memory.
    rank: of the decomposition (4); by default, twice the number of bits, and at least 64.
    literal: follow the paper to the letter: `literal_map`, rounded anchors, a fresh map a batch, no LIFT.

    After a call, `codes_` holds the codes of its rows, and `encoder_` the map as it then stands.

    >>> rng = np.random.default_rng(0)
    >>> old, new = rng.normal(size=(2000, 8)), rng.normal(size=(100, 8))
    >>> hasher = ContinuousHasher().fit(old, old > 0)
    >>> bool(np.mean(hasher.partial_fit(new).codes_ == (new > 0)) > 0.95)
    True
    """

    def __init__(
        self,
        *,
        metric: Metric = "euclidean",
        share: float = 0.1,
        max_anchors: int = 4096,
        rank: int | None = None,
        literal: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.metric = metric
        self.share = share
        self.max_anchors = max_anchors
        self.rank = rank
        self.literal = literal
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Start from vectors (rows, dimensions) and their existing codes (rows, bits)."""
        self._check_options()
        vectors = checked_vectors(X, self.metric)
        if y is None:
            raise InputError("continuous hashing starts from vectors and their existing codes, given as y")
        codes = check_codes(y, len(vectors))
        if len(vectors) < 2:
            raise InputError(f"at least 2 coded vectors are needed to start from, not {len(vectors)}")

        self._rng = seeded(self.random_state)
        check_columns(self, X, vectors, reset=True)
        self.centre_ = np.zeros(vectors.shape[1], np.float32)
        self.items_ = self._given = 0
        self.reservoir_ = np.empty((0, vectors.shape[1]), np.float32)
        self.reservoir_signs_ = np.empty((0, codes.shape[1]), np.float32)
        return self._absorb(vectors, codes)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Code a batch, or take it in with the codes `y`. The first batch needs its codes."""
        if not hasattr(self, "encoder_"):
            return self.fit(X, y)
        vectors = self._checked(X)
        codes = None if y is None else check_codes(y, len(vectors))
        if codes is not None and codes.shape[1] != self.encoder_.bits:
            raise InputError(f"the codes have {codes.shape[1]} bits, not {self.encoder_.bits} as before")
        return self._absorb(vectors, codes)

    def transform(self, X: Any) -> Codes:
        """(rows, bits) of 0 and 1, by the map as it stands. Nothing is learned."""
        check_is_fitted(self, "encoder_")
        vectors = self._checked(X)
        codes = [self.encoder_.project(batch) > 0 for batch in batches(vectors)]
        return np.vstack([np.empty((0, self.encoder_.bits), bool), *codes]).view(np.uint8)

    def _absorb(self, vectors: Vectors, codes: Codes | None) -> Self:
        if codes is not None:
            self.codes_ = codes
            self._remember(vectors, codes)
            self._recentre(vectors)
            anchors = self._unit(self.reservoir_)
            self._freeze(self._solve(anchors, self.reservoir_signs_, anchors[:0]))
            return self

        chosen = self._draw(len(self.reservoir_), max(round(self.share * self.items_), MIN_ANCHORS))
        anchors, signs = self._unit(self.reservoir_[chosen]), self.reservoir_signs_[chosen]
        batch = self._unit(take_features(vectors, self._draw(len(vectors), self.max_anchors), self.metric))
        if self.literal:
            self._freeze(self._solve(anchors, signs, batch))
        else:  # the solution is linear in the signs, so this moves the last map part of the way to it
            self._freeze(self._map + RATE * self._solve(anchors, signs - anchors @ self._map, batch))
        self.codes_ = self.transform(vectors)
        self._remember(vectors, self.codes_ if self.literal else None)
        return self

    def _solve(self, anchors: Floats, signs: Floats, batch: Floats) -> Floats:
        """Decompose the anchors with the batch, and solve (3)."""
        rank = self.rank or max(2 * signs.shape[1], MIN_RANK)
        basis = low_rank_basis(anchors, batch, rank, int(self._rng.integers(2**32)))
        solve = literal_map if self.literal else ideal_map
        return (basis @ solve((anchors @ basis).astype(float), signs.astype(float))).astype(np.float32)

    def _recentre(self, vectors: Vectors) -> None:
        """The centre is the mean of the items that came with codes: the best guess at their encoder's."""
        total = self._given * self.centre_.astype(np.float64)
        for batch in batches(vectors):
            total += features_of(batch, self.metric).sum(axis=0, dtype=np.float64)
        self._given += len(vectors)
        self.centre_ = (total / self._given).astype(np.float32)
        spread = np.sqrt(np.square(self.reservoir_ - self.centre_, dtype=np.float64).sum(axis=1).mean())
        self._lift = np.float32(0 if self.literal else LIFT * spread)

    def _freeze(self, solved: Floats) -> None:
        self._map: Floats = solved
        self.encoder_ = linear_encoder(self.metric, self.centre_, solved[:-1], self._lift * solved[-1])

    def _remember(self, vectors: Vectors, codes: Codes | None) -> None:
        """Keep the reservoir a uniform sample of all the items so far.

        Without `codes`, the items enter with their signs unrounded. Such anchors teach the next batch the map
        that coded them, whereas rounded ones would bend it a little further every time.
        """
        size = min(self.max_anchors, self.items_ + len(vectors))
        old = self._draw(len(self.reservoir_), self._rng.hypergeometric(self.items_, len(vectors), size))
        new = self._draw(len(vectors), size - len(old))
        entering = take_features(vectors, new, self.metric)
        signs = self._unit(entering) @ self._map if codes is None else 2 * codes[new].astype(np.float32) - 1
        self.reservoir_ = np.vstack([self.reservoir_[old], entering])
        self.reservoir_signs_ = np.vstack([self.reservoir_signs_[old], signs])
        self.items_ += len(vectors)

    def _draw(self, total: int, count: int) -> NDArray[np.int64]:
        return some_rows(total, count, self._rng)

    def _unit(self, features: Floats) -> Floats:
        """The paper's x'x = 1."""
        return unit_rows(np.c_[features - self.centre_, np.full(len(features), self._lift)])

    def _checked(self, X: Any) -> Vectors:
        vectors = checked_vectors(X, self.metric)
        if vectors.shape[1] != self.n_features_in_:
            raise InputError(f"the vectors have {vectors.shape[1]} dimensions, not {self.n_features_in_}")
        check_columns(self, X, vectors, reset=False)
        return vectors

    def _check_options(self) -> None:
        check_metric(self.metric)
        if not (isinstance(self.share, Real) and 0 < self.share <= 1):
            raise InputError(f"share must be above 0 and at most 1, not {self.share!r}")
        for name, value in ("max_anchors", self.max_anchors), ("rank", 1 if self.rank is None else self.rank):
            if not (isinstance(value, Integral) and value >= 1):
                raise InputError(f"{name} must be a positive whole number, not {value!r}")
