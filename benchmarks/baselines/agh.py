"""Anchor graph hashing (Liu, Wang, Kumar and Chang, 2011), with one layer or two.

Rows are tied to their nearest k-means anchors by Z. The graph Z diag(1 / degrees) Z' has low rank, so its
Laplacian's smoothest eigenvectors come from a small matrix, and extend to any row through its own ties.
"""

import numpy as np
from scipy.special import softmax
from sklearn.cluster import KMeans

from benchmarks.baselines.parts import seed_from, squared_distances

ANCHORS, TIES = 300, 3


def anchor_ties(vectors, rng):
    """A function from rows to Z, whose rows sum to 1."""
    count = min(ANCHORS, len(vectors) // 2)
    means = KMeans(count, init="random", n_init=1, max_iter=5, random_state=seed_from(rng)).fit(vectors)
    anchors = means.cluster_centers_
    width = np.sqrt(np.sort(squared_distances(vectors, anchors))[:, TIES - 1]).mean()

    def ties(rows):
        squares = squared_distances(rows, anchors)
        is_tied = squares <= np.partition(squares, TIES - 1)[:, TIES - 1, None]
        return softmax(np.where(is_tied, -squares / width**2, -np.inf), axis=1)

    return ties


def smoothest_functions(z, count):
    """(anchors, count) weights. Centring Z removes the constant eigenvector."""
    root = np.sqrt(z.sum(axis=0) + 1e-12)
    scaled = (z - z.mean(axis=0)) / root
    return np.linalg.eigh(scaled.T @ scaled)[1][:, : -count - 1 : -1] / root[:, None]


def one_layer_agh(vectors, bits, rng):
    ties = anchor_ties(vectors, rng)
    weights = smoothest_functions(ties(vectors), bits)
    return lambda rows: ties(rows) @ weights > 0


def two_layer_agh(vectors, bits, rng):
    """Each eigenvector y gives a second bit, which reunites the neighbours that its sign parted.

    That bit is the sign of |y| less one threshold for each side: the two that make it smoothest at mean zero.
    """
    ties = anchor_ties(vectors, rng)
    z = ties(vectors)
    weights = smoothest_functions(z, -(-bits // 2))
    y = z @ weights
    size, side = np.abs(y), (y > 0) - np.mean(y > 0, axis=0)
    roughness = side - z / (z.sum(axis=0) + 1e-12) @ (z.T @ side)  # the Laplacian times `side`
    shift = -np.sum(roughness * size, axis=0) / (np.sum(roughness * side, axis=0) + 1e-9)
    threshold = np.mean(size + shift * (y > 0), axis=0)

    def encode(rows):
        y = ties(rows) @ weights
        return np.hstack([y > 0, np.abs(y) + shift * (y > 0) > threshold])[:, :bits]

    return encode
