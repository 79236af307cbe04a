"""The large inputs that several benchmarks share, made once in a work folder."""

from pathlib import Path

import numpy as np

import edgehash
from benchmarks.common import arguments, true_neighbors
from benchmarks.patches import patch_file, patch_queries

MILLION = 1_000_000


def work_arguments(description):
    parser = arguments(description, needs_data=False)
    parser.add_argument("work", type=Path, help="a folder for the large inputs; delete it to start afresh")
    return parser


def vectors(work, count=MILLION):
    return np.load(patch_file(work, count), mmap_mode="r")


def model(work, bits=128):
    path = work / f"{bits}.model"
    if not path.exists():
        edgehash.train(vectors(work), path, bits=bits)
    return path


def bundle(work, bits=128, **options):
    path = work / "-".join([str(bits), *(f"{name}={value}" for name, value in options.items())])
    return path if path.exists() else edgehash.export(model(work, bits), vectors(work), path, **options)


def truth(work, count=MILLION):
    """The 100 true neighbours of each of `patch_queries()`."""
    path = work / f"truth-{count}.npy"
    if not path.exists():
        np.save(path, true_neighbors(vectors(work, count), patch_queries(), 100))
    return np.load(path)
