"""Spectral hashing (Weiss, Torralba and Fergus, 2008).

If the data fill a box on their principal axes, the Laplacian's eigenfunctions are cosines along its sides.
The bits are the signs of the slowest ones.
"""

import numpy as np

from benchmarks.baselines.parts import principal_axes


def spectral_hashing(vectors, bits, rng):
    project = principal_axes(vectors, bits)
    points = project(vectors)
    corner, sides = points.min(axis=0), np.ptp(points, axis=0)
    frequencies = np.pi * np.arange(1, bits + 1) / sides[:, None]
    axis, mode = np.unravel_index(np.argsort(frequencies, axis=None)[:bits], frequencies.shape)
    return lambda rows: np.cos((project(rows) - corner)[:, axis] * frequencies[axis, mode]) > 0
