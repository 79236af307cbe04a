"""Iterative quantisation (Gong and Lazebnik, 2011): the principal axes, turned toward the cube's corners."""

import faiss
import numpy as np

from benchmarks.baselines.parts import principal_axes, seed_from
from edgehash.hashing.itq import itq as rotation_of

ROUNDS = 50


def itq(vectors, bits, rng):
    project = principal_axes(vectors, bits)
    rotation = rotation_of(project(vectors), bits, ROUNDS, rng)
    return lambda rows: project(rows) @ rotation > 0


def faiss_itq(vectors, bits, rng):
    """FAISS's, which first scales rows to unit length. Zeros make up for fewer dimensions than bits."""
    padding = (0, 0), (0, max(0, bits - vectors.shape[1]))
    transform = faiss.ITQTransform(max(bits, vectors.shape[1]), bits, True)
    transform.max_train_per_dim, transform.itq.seed = len(vectors), seed_from(rng)
    transform.train(np.pad(vectors, padding))
    return lambda rows: transform.apply(np.pad(rows, padding)) > 0
