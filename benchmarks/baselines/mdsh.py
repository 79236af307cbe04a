"""Multidimensional spectral hashing (Weiss, Fergus and Torralba, 2012).

The bits are the signs of the Gaussian affinity's leading eigenfunctions along single principal axes. They are
found from each axis's histogram, so the data need not be uniform as in spectral hashing.
"""

import numpy as np

from benchmarks.baselines.parts import principal_axes

BINS = 100
WIDTH = 0.2  # of the affinity, as a share of the rows' typical distance from their mean


def eigenfunctions(coordinates, width):
    """(grid, eigenvalues, functions on the grid as rows), falling, without the first, which has one sign."""
    counts, edges = np.histogram(coordinates, BINS)
    grid, root = (edges[1:] + edges[:-1]) / 2, np.sqrt(counts / counts.sum())
    affinity = np.exp(-((grid[:, None] - grid) ** 2) / (2 * width**2))
    values, vectors = np.linalg.eigh(root[:, None] * affinity * root)
    return grid, values[-2::-1] / values[-1], (affinity * root @ vectors).T[-2::-1]


def mdsh(vectors, bits, rng):
    project, width = principal_axes(vectors, bits), WIDTH * np.sqrt(vectors.var(axis=0).sum())
    grids, values, functions = zip(*(eigenfunctions(axis, width) for axis in project(vectors).T), strict=True)
    chosen = [divmod(index, BINS - 1) for index in np.argsort(-np.ravel(values))[:bits]]

    def encode(rows):
        points = project(rows).T
        return np.transpose([np.interp(points[a], grids[a], functions[a][mode]) > 0 for a, mode in chosen])

    return encode
