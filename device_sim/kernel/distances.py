"""From a raw estimate, which is made for ranking, to the distance that a caller sees, and back.

A code keeps only part of its item, so raw estimates suit typical neighbours, and put a copy far from 0. Each
query mends that with the lower of two rising lines, which leaves the order as it is:

    squared distance, or minus the dot product  =  min(gain * (raw - zero), far_gain * raw + far_shift)
"""

import math

import numpy as np

from device_sim.format import COSINE, DOT
from device_sim.kernel.memory import Struct, function, inline

STEEPEST = 16.0  # times the gain; steeper, and float32 could not tell near outliers apart


@function
def calibrate(index: Struct, query: Struct, response: float) -> None:
    """`response` is the squared length of the projections.

    For product codes it is what a copy scores, or infinity if that would be an outlier.
    """
    query.gain = np.float64(index.gain) if index.gain > 0 else 1.0
    query.far_gain, query.far_shift = 1.0, np.inf
    if index.far_gain > 0:
        query.far_gain, query.far_shift = index.far_gain, 0.0
    if index.metric == DOT:
        query.zero = -query.term / query.gain
    elif response == np.inf and index.parts:
        query.gain, query.zero = 1.0, 0.0  # only an outlier can be near this query
    elif index.usual_error > 0:
        # A query that is coded worse than the items are lies apart from them all, and their own error is
        # all that is missing from its raw estimates.
        query.gain *= min(max(response / index.usual_error, 1.0), STEEPEST)
        query.zero, query.far_shift = response, min(response, np.float64(index.usual_error))
    else:
        # What a copy of the query would score. Far from the items, its `term` must count once, and no more.
        usual = min(max(query.term, np.float64(index.least_term)), np.float64(index.most_term))
        share = usual / query.term if query.term > usual else 1.0
        own = index.own + index.own_per_term * usual + index.own_per_response * response * share
        query.zero = own + (query.term - usual) * (1 - 1 / query.gain)


@inline
def calibrated(query: Struct, raw: float) -> float:
    return min(query.gain * (raw - query.zero), query.far_gain * raw + query.far_shift)


@inline
def uncalibrated(query: Struct, estimate: float) -> float:
    return max(estimate / query.gain + query.zero, (estimate - query.far_shift) / query.far_gain)


@function
def to_distance(index: Struct, estimate: float) -> np.float32:
    if index.metric == DOT:
        return np.float32(estimate)
    squared = max(estimate, 0.0)
    return np.float32(min(squared / 2, 2.0) if index.metric == COSINE else math.sqrt(squared))


@inline
def from_distance(index: Struct, distance: float) -> float:
    if index.metric == DOT:
        return distance
    return 2 * distance if index.metric == COSINE else distance * distance
