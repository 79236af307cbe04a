"""Binary reconstructive embedding (Kulis and Darrell, 2009).

A bit is the sign of a weighted sum of kernel values. Coordinate descent sets each weight in turn to the exact
minimiser of the squared error between scaled Hamming distances and the true ones, on near and far pairs.
"""

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.baselines.parts import some_rows
from edgehash.jit import kernel

ROWS, LANDMARKS, SWEEPS = 1000, 50, 100
NEAR, FAR = 0.01, 0.02  # shares of all pairs


def training_pairs(points):
    """(one, other, target in [0, 1]) for unit-length points. Near pairs are to get the same code."""
    one, other = np.triu_indices(len(points), 1)
    distances = (1 - points @ points.T)[one, other].astype(np.float64) / 2
    near, far = np.quantile(distances, [NEAR, 1 - FAR])
    kept = (distances <= near) | (distances >= far)
    return one[kept], other[kept], np.where(distances <= near, 0, distances)[kept]


@kernel
def best_step(margins, slopes, order, one, other, errors):
    """The step in one weight that minimises the squared `errors`, which are in bits and are updated.

    As the step grows, rows change sign in `order`. A pair's distance differs from the one at minus infinity
    only while just one of its rows has changed, so a running sum gives the loss of every interval.
    """
    rank, changes = np.empty_like(order), np.zeros(len(order))
    rank[order] = np.arange(len(order))
    for k in range(len(errors)):
        i, j = one[k], other[k]
        errors[k] -= (margins[i] > 0) != (margins[j] > 0)
        cost = (2 * errors[k] + 1) * (1 - 2 * ((slopes[i] < 0) != (slopes[j] < 0)))
        changes[min(rank[i], rank[j])] += cost
        changes[max(rank[i], rank[j])] -= cost
    last, crossings = np.argmin(np.cumsum(changes)), (-margins / slopes)[order]
    step = crossings[-1] + 1 if last == len(order) - 1 else (crossings[last] + crossings[last + 1]) / 2
    margins += step * slopes
    for k in range(len(errors)):
        errors[k] += (margins[one[k]] > 0) != (margins[other[k]] > 0)
    return step


def bre(vectors, bits, rng):
    centre = vectors.mean(axis=0)
    points = normalize(some_rows(vectors, ROWS, rng) - centre).astype(np.float64)
    one, other, targets = training_pairs(points)
    gram, landmarks = points @ points.T, rng.integers(len(points), size=(bits, LANDMARKS))
    gram[gram == 0] = 1e-12  # so that every row changes sign at some finite step
    weights = np.zeros((bits, len(points)))
    np.put_along_axis(weights, landmarks, rng.standard_normal(landmarks.shape), axis=1)
    margins = weights @ gram
    errors = sum((bit[one] != bit[other]).astype(float) for bit in margins > 0) - bits * targets
    for _ in range(SWEEPS):
        for bit, landmark in enumerate(landmarks[np.arange(bits), rng.integers(LANDMARKS, size=bits)]):
            order = np.argsort(-margins[bit] / gram[landmark])
            weights[bit, landmark] += best_step(margins[bit], gram[landmark], order, one, other, errors)
    normals = (weights @ points).T
    return lambda rows: (rows - centre) @ normals > 0
