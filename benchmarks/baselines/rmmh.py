"""Random maximum margin hashing (Joly and Buisson, 2011).

Each bit is the widest-margin hyperplane between two random halves of a few random rows.
"""

import numpy as np
from sklearn.svm import SVC

from benchmarks.baselines.parts import some_rows

ROWS = 32
PENALTY = 1000  # a hard margin in effect, for rows whose mean squared length is 1


def rmmh(vectors, bits, rng):
    centre, scale = vectors.mean(axis=0), np.sqrt(vectors.var(axis=0).sum())
    halves = np.arange(ROWS) % 2
    machines = [
        SVC(kernel="linear", C=PENALTY).fit((some_rows(vectors, ROWS, rng) - centre) / scale, halves)
        for _ in range(bits)
    ]
    normals, offsets = np.vstack([m.coef_ for m in machines]).T, np.hstack([m.intercept_ for m in machines])
    return lambda rows: (rows - centre) / scale @ normals + offsets > 0
