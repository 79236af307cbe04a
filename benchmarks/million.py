"""The large inputs that several benchmarks share, each made once."""

import numpy as np

import edgehash
from benchmarks.common import true_neighbors
from benchmarks.patches import patch_file, patch_queries

MILLION = 1_000_000


def vector_file(bench, count=MILLION):
    return patch_file(bench.folder("patches"), count)


def vectors(bench, count=MILLION):
    return np.load(vector_file(bench, count), mmap_mode="r")


def model(bench, bits=128):
    path = bench.ours / f"{bits}.model"
    if not path.exists():
        edgehash.train(vectors(bench), path, bits=bits)
    return path


def bundle(bench, bits=128, **options):
    path = bench.ours / "-".join([str(bits), *(f"{name}={value}" for name, value in options.items())])
    return path if path.exists() else edgehash.export(model(bench, bits), vectors(bench), path, **options)


def truth(bench, count=MILLION):
    """The 100 true neighbours of each of `patch_queries()`."""
    path = bench.folder("patches") / f"truth-{count}.npy"
    if not path.exists():
        np.save(path, true_neighbors(vectors(bench, count), patch_queries(), 100))
    return np.load(path)
