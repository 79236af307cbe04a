"""What several baselines share."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import euclidean_distances


def seed_from(rng):
    return int(rng.integers(2**31))


def some_rows(vectors, limit, rng):
    return vectors[rng.permutation(len(vectors))[:limit]]


def principal_axes(vectors, limit):
    """A function from rows to their coordinates on at most `limit` axes. Flat axes are left out."""
    pca = PCA(min(limit, *vectors.shape), random_state=0).fit(vectors)
    axes = pca.components_[pca.explained_variance_ > 1e-5 * pca.explained_variance_[0]].T
    return lambda rows: (rows - pca.mean_) @ axes


def squared_distances(rows, others):
    return euclidean_distances(rows, others, squared=True).astype(np.float64)
