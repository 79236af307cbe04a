"""Figure 3: Caltech 101 from a kernel matrix, as the 3-NN accuracy of each training row among the others."""

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.metrics import pairwise_distances

from benchmarks.codes import nearest_codes, vote_accuracy
from benchmarks.reproduction.methods import PAPER_OBJECTIVES, RANKERS, search
from benchmarks.reproduction.study import each
from edgehash import FlowHasher

CLASSES, PER_CLASS, LENGTHS = (10, 50, 101), 15, (8, 16, 32, 64)
DIMENSIONS = 128  # of the features that kernel PCA gives the methods that need some


def mean_kernel(histograms):
    """Of three Gaussian kernels: on the histograms, on their square roots, and on their cosine."""
    views = (histograms, "sqeuclidean"), (np.sqrt(histograms), "sqeuclidean"), (histograms, "cosine")
    distances = (pairwise_distances(rows.astype(float), metric=metric) for rows, metric in views)
    return np.mean([np.exp(-each / each.mean()) for each in distances], axis=0)


def accuracy(method, bits, kernel, features, labels):
    if method in PAPER_OBJECTIVES:
        codes = FlowHasher(bits=bits, objective=PAPER_OBJECTIVES[method]).fit(None, affinities=kernel).codes_
        found = nearest_codes(codes, codes, 4)
    else:
        found = search(method, features, bits, features, features, 4)
    others = np.argsort(found == np.arange(len(found))[:, None], axis=1, kind="stable")[:, :3]
    return vote_accuracy(labels[np.take_along_axis(found, others, axis=1)], labels)


def run(study):
    vectors, labels = study.labelled("caltech101-hog")
    classes, curves = np.random.default_rng(0).permutation(np.unique(labels)), {}
    for count in CLASSES:
        rows = np.sort(np.hstack([np.flatnonzero(labels == label)[:PER_CLASS] for label in classes[:count]]))
        kernel = mean_kernel(vectors[rows])
        features = KernelPCA(DIMENSIONS, kernel="precomputed").fit_transform(kernel)
        inputs = kernel, np.ascontiguousarray(features, np.float32), labels[rows]
        curves[f"{count} classes"] = study.scores(f"caltech {count}", accuracy, RANKERS, LENGTHS, *inputs)
    study.plot("caltech", [("bits", LENGTHS, "3-NN accuracy", curves)])
    study.table("caltech", each(curves, np.mean))
