"""Kernelised LSH (Kulis and Grauman, 2009): random hyperplanes in a kernel's feature space.

The mean of a few landmarks is nearly Gaussian there, so once whitened it serves as a random normal.
"""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

from benchmarks.baselines.parts import some_rows

LANDMARKS, SUMMED = 300, 30


def klsh(vectors, bits, rng):
    landmarks = some_rows(vectors, LANDMARKS, rng).astype(np.float64)
    gamma = 1 / (2 * landmarks.var(axis=0).sum())  # one over the mean squared distance
    gram = rbf_kernel(landmarks, gamma=gamma)
    centerer = KernelCenterer().fit(gram)
    values, axes = np.linalg.eigh(centerer.transform(gram))
    values, axes = values[values > 1e-8], axes[:, values > 1e-8]
    is_summed = rng.permuted(np.tile(np.arange(len(gram)) < min(SUMMED, len(gram) // 4), (bits, 1)), axis=1)
    weights = axes / np.sqrt(values) @ (axes.T @ is_summed.T)
    return lambda rows: centerer.transform(rbf_kernel(rows, landmarks, gamma=gamma)) @ weights > 0
