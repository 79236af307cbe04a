"""Section 5.4: one max-margin linear classifier a bit, to code vectors that training never saw."""

from concurrent.futures import Executor

import numpy as np
from sklearn.svm import LinearSVC

from device_sim.encoder import Floats
from edgehash.hashing.pairwise.weights import Codes
from edgehash.progress import task

PENALTY = 1.0  # the SVM's C, for points whose mean squared length is 1


def fit_classifiers(points: Floats, codes: Codes, pool: Executor) -> tuple[Floats, Floats]:
    """(weights, offset), with `points @ weights + offset > 0` where a bit is 1."""
    inputs = points.astype(np.float64)

    def fit(bit: Codes) -> np.ndarray:
        if bit.min() == bit.max():
            return np.r_[np.zeros(inputs.shape[1]), 2.0 * bit[0] - 1]
        svm = LinearSVC(C=PENALTY, dual=False, tol=0.1, random_state=0).fit(inputs, bit)
        return np.r_[svm.coef_[0], svm.intercept_]

    planes = np.empty((inputs.shape[1] + 1, codes.shape[1]), np.float32)
    with task("Fitting the classifiers", codes.shape[1]) as advance:
        for bit, plane in enumerate(pool.map(fit, codes.T)):
            planes[:, bit] = plane
            advance(1)
    return planes[:-1], planes[-1]
