"""Locality-sensitive hashing (Charikar, 2002): a bit is the side of a random hyperplane through the mean."""

import numpy as np


def lsh(vectors, bits, rng):
    centre, normals = vectors.mean(axis=0), rng.standard_normal((vectors.shape[1], bits), np.float32)
    return lambda rows: (rows - centre) @ normals > 0
