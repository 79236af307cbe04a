"""Fitting what turns an index's raw estimates into distances; `device_sim.kernel.distances` applies it.

It has two anchors. An item lies at 0 from its own vector, and a query's n-th hit lies, on average, as far as
its true n-th neighbour. So a radius takes in about as many items as it should, and so does each of several
bundles that are searched as one, however well its model ranks.
"""

from typing import Any

import numpy as np

from device_sim import abi
from device_sim.columns import Ids, rows_of, wanted_ids
from device_sim.encoder import DistanceCalibration, Encoder
from device_sim.searcher import Options, Search, Searcher
from device_sim.snapshot import Bytes, Snapshot, are_unsuited
from edgehash.data.vectors import Vectors, take
from edgehash.exact import Doubles, Rows

QUERIES, FEWEST_QUERIES = 600, 8
NEIGHBORS, LISTED = 10, 100  # the true neighbours are taken to be the nearest of those listed
QUERIES_A_TERM = 30  # with this many, a fitted slope is taken at half its size
USUAL_ERROR_QUANTILE = 0.8
# Where a copy's raw estimate is hard to foresee, taking all of it away would blur the neighbours' distances.
OWN_SHARES, MOST_ERROR, COPY_GAP = (1.0, 0.75, 0.5, 0.25, 0.0), 0.08, 0.9
STEEPENING = 1.2  # leaves most neighbours to the far line, which does not rest on that foresight
# Looking for copies takes time, so it waits until this share of the items rank this low for themselves.
FEW_CROWDED, CROWDED_RANK = 0.01, 10


def fit_calibration(
    index: Snapshot, encoder: Encoder, vectors: Vectors, ids: Ids | None, own_rows: Rows, threads: int
) -> DistanceCalibration:
    """The index is uncalibrated, and the queries are its items of `own_rows`.

    If too few of them serve, the encoder's own calibration stands.
    """
    queries = take(vectors, own_rows)
    is_suited = ~are_unsuited(index.encode(abi.VECTORS, queries, threads))
    queries, own_rows = queries[is_suited], own_rows[is_suited]
    if len(queries) < FEWEST_QUERIES:
        return encoder.calibration

    def ranked(k: int, selection: Bytes | None = None) -> tuple[Rows, Doubles]:
        """The rows of each query's hits, and their raw estimates."""
        search = Search(index, abi.VECTORS, queries, Options(k, shortlist=-1), selection)
        hits = Searcher().batch(search, threads)
        found = hits.distances.astype(np.float64)
        raw = {"euclidean": found**2, "cosine": 2 * found, "dot": found}[encoder.metric]
        return rows_of(hits.ids.ravel(), ids, len(vectors))[0].reshape(hits.ids.shape), raw

    listed, raw = ranked(min(LISTED, index.info.count))
    features = encoder.features(queries).astype(np.float64)
    items = (encoder.features(take(vectors, rows)) for rows in listed)
    is_own = listed == own_rows[:, None]

    def of_neighbors(values: Any) -> Doubles:
        others = np.sort(np.where(is_own, np.inf, values), axis=1)
        return others[:, : min(NEIGHBORS, index.info.count // 3)]

    if encoder.metric == "dot":
        term = -(features @ encoder.centre)[:, None]
        true = of_neighbors([-(rows @ query) for rows, query in zip(items, features, strict=True)])
        return DistanceCalibration(_gain(true - term, of_neighbors(raw) - term))

    true = of_neighbors(
        [((rows - query) ** 2).sum(axis=1) for rows, query in zip(items, features, strict=True)]
    )
    own_ids = own_rows.astype(np.uint64) if ids is None else [ids[row] for row in own_rows]
    among_queries, their_raw = ranked(len(queries), index.make_filter(index.find(wanted_ids(own_ids))))
    own = their_raw[among_queries == own_rows[:, None]]
    if encoder.product and not index.header["residual_planes"]:
        usual_error = max(np.quantile(own, USUAL_ERROR_QUANTILE), 1e-3 * np.median(true), 1e-37)
        return DistanceCalibration(_gain(true, of_neighbors(raw) - own[:, None]), usual_error=usual_error)

    term = ((features - encoder.centre) ** 2).sum(axis=1) + 1e-37
    response = 0 * term if encoder.product else (encoder.project(queries).astype(np.float64) ** 2).sum(axis=1)
    terms, raw_of_neighbors = np.c_[np.ones(len(term)), term, response], of_neighbors(raw)
    own_weights = _least_squares(terms, own)
    far_gain = _gain(true, raw_of_neighbors)
    for share in OWN_SHARES:
        weights = share * own_weights
        above_zero = raw_of_neighbors - (terms @ weights)[:, None]
        gain = STEEPENING * _gain(true, above_zero)
        estimates = np.minimum(gain * above_zero, far_gain * raw_of_neighbors).clip(min=0)
        if np.abs(estimates**0.5 - true**0.5).mean() <= MOST_ERROR * (true**0.5).mean():
            break

    surprises = (own - terms @ weights) / np.maximum(term / term.mean(), 1)
    are_crowded = (raw <= own[:, None]).sum(axis=1) > CROWDED_RANK
    return DistanceCalibration(
        gain=gain,
        far_gain=far_gain,
        own=weights[0],
        own_per_term=weights[1],
        own_per_response=weights[2],
        least_term=term.min(),
        most_term=term.max(),
        least_share=(response / term).min(),
        most_share=(response / term).max(),
        usual_term=term.mean(),
        copy_margin=surprises.max() + surprises.std() if are_crowded.mean() > FEW_CROWDED else -np.inf,
        copy_gap=COPY_GAP if share < 1 else 0,
    )


def _gain(true: Doubles, raw: Doubles) -> float:
    """The middle query's, so that a few far-out ones do not decide it."""
    true, raw = true.sum(axis=1), raw.sum(axis=1)
    ratios = true[true * raw > 0] / raw[true * raw > 0]
    return float(np.median(ratios)) if len(ratios) else 1.0


def _least_squares(terms: Doubles, targets: Doubles) -> Doubles:
    """The first term is constant. The others are held back when there are few queries."""
    means, spreads = terms[:, 1:].mean(axis=0), terms[:, 1:].std(axis=0)
    spreads = np.maximum(spreads, 0.01 * means) + 1e-300
    standard = (terms[:, 1:] - means) / spreads
    ridge = QUERIES_A_TERM**2 / len(terms) * np.eye(len(means))
    slopes = np.linalg.solve(standard.T @ standard + ridge, standard.T @ targets) / spreads
    return np.r_[targets.mean() - means @ slopes, slopes]
