"""Target distances from class labels.

"0 within a class, far between classes" asks for bits that split the classes into arbitrary halves, and no
linear classifier reproduces those. So the labels first teach a space whose axes are hyperplanes, by
neighbourhood components analysis (Goldberger et al., 2004) on soft bits. The target is mostly the distance
in that space, and partly the labels' own.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

from device_sim.encoder import Floats
from device_sim.errors import InputError
from edgehash.progress import task

LABEL_SHARE = 0.15  # of the target
STEPS, ANCHORS = 400, 256
RATE, MOMENTUM = 0.03, 0.9
NOISE, SHARPNESS = 0.5, 1.5  # in standard deviations along a leading principal axis

Classes = NDArray[np.intp]


def class_numbers(labels: Any, rows: int) -> Classes:
    labels = np.asarray(labels)
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"the labels have shape {labels.shape}; one for each of {rows:,} vectors is needed")
    labels = labels.ravel()
    if labels.dtype == object:
        is_missing = np.array([label is None or str(label) in ("nan", "<NA>") for label in labels])
        labels = labels.astype(str)
    else:
        is_missing = labels != labels
    if is_missing.any():
        raise InputError(f"the label of row {is_missing.argmax()} is missing")
    names, classes = np.unique(labels, return_inverse=True)
    if not 1 < len(names) < rows:
        raise InputError(
            f"the labels name {len(names):,} class(es) among {rows:,} rows; "
            "at least 2 are needed, and some rows must share one"
        )
    return classes


def rows_with_classmates(classes: Classes, limit: int, rng: Generator) -> NDArray[np.intp]:
    """Up to `limit` rows, ascending. Two of a class are drawn at a time, so small classes keep a pair."""
    by_class = np.lexsort((rng.random(len(classes)), classes))
    place = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    couple = np.cumsum(place % 2 == 0) - 1
    turn = rng.random(len(classes))[couple] + (np.bincount(couple)[couple] == 1)  # rows left single go last
    return np.sort(by_class[np.argsort(turn, kind="stable")[:limit]])


def taught_points(points: Floats, classes: Classes, bits: int, rng: Generator) -> Floats:
    """(rows, bits) soft bits in (-1, 1), from hyperplanes that make a row's neighbours share its class."""
    spread = np.sqrt(points[:, :64].var(axis=0).mean())
    points = np.c_[points / spread, np.ones(len(points), np.float32)]  # the last weight is the offset
    planes = rng.standard_normal((points.shape[1], bits), np.float32)
    planes[64:] = planes[-1] = 0
    planes /= np.linalg.norm(planes, axis=0)
    velocity = np.zeros_like(planes)

    sizes, by_class = np.bincount(classes), np.argsort(classes, kind="stable")
    starts, has_classmate = np.cumsum(sizes) - sizes, np.flatnonzero(sizes[classes] > 1)
    with task("Learning from the labels", STEPS) as advance:
        for step in range(STEPS):
            anchors = rng.choice(has_classmate, ANCHORS)
            mates = by_class[starts[classes[anchors]] + rng.integers(sizes[classes[anchors]])]
            batch = np.union1d(anchors, mates)
            noisy = points[batch]
            noisy[:, :-1] += NOISE * rng.standard_normal(noisy[:, :-1].shape, np.float32)
            gradient = noisy.T @ _neighborhood_gradient(np.tanh(SHARPNESS * noisy @ planes), classes[batch])
            gradient[:-1] -= planes[:-1] * np.sum(gradient[:-1] * planes[:-1], axis=0)  # normals stay unit
            gradient *= np.sqrt(64 * bits) / (np.linalg.norm(gradient) + 1e-20)
            velocity = MOMENTUM * velocity + (1 - MOMENTUM) * gradient
            planes -= RATE * (1 - step / STEPS) * velocity
            planes /= np.linalg.norm(planes[:-1], axis=0)
            advance(1)
    return np.tanh(SHARPNESS * points @ planes)


def label_distances(soft_bits: Floats, classes: Classes) -> Floats:
    """(rows, rows), with a mean near 1."""
    products = soft_bits @ soft_bits.T
    taught = products.diagonal()[:, None] + products.diagonal() - 2 * products
    differ = (classes[:, None] != classes).astype(np.float32)
    return (1 - LABEL_SHARE) / (taught.mean() or 1) * taught + LABEL_SHARE / (differ.mean() or 1) * differ


def _neighborhood_gradient(soft_bits: Floats, classes: Classes) -> Floats:
    """The gradient in the margins of -sum log P(a row's softly drawn neighbour is of its class)."""
    closeness = soft_bits @ soft_bits.T / np.float32(np.sqrt(soft_bits.shape[1] / 8))
    np.fill_diagonal(closeness, -1e9)
    is_classmate = classes[:, None] == classes
    pulls = softmax(closeness, axis=1) - softmax(np.where(is_classmate, closeness, -2e9), axis=1)
    pulls[is_classmate.sum(axis=1) == 1] = 0
    return (pulls + pulls.T) @ soft_bits * (1 - soft_bits**2)
