"""What every benchmark shares: exact neighbours, recall and timing."""

import gzip
import os
import time
from pathlib import Path

import faiss
import numpy as np

from edgehash import host

ROOT = Path(__file__).parent.parent
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
FOUR_SETS = ("fashion-mnist", "wordnet-minilm", "sift", "cifar10-hog")


def fashion_images(part):
    packed = (FASHION_MNIST / f"{part}-images-idx3-ubyte.gz").read_bytes()
    return np.frombuffer(gzip.decompress(packed), np.uint8, offset=16).reshape(-1, 784)


def true_neighbors(base, queries, k=10):
    return faiss.knn(queries, base, k)[1]


def recall(found, truth):
    """The share of each row of `truth` that is in the same row of `found`."""
    return float(np.mean([np.isin(wanted, got).mean() for got, wanted in zip(found, truth, strict=True)]))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def timed(function):
    """(result, seconds)."""
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def cpu_timed(function):
    """(result, CPU seconds), those of child processes included."""
    start = sum(os.times()[:4])
    return function(), sum(os.times()[:4]) - start


def race(*functions, rounds=5):
    """The best seconds of each function. They take turns, so that noise hits all alike."""
    return np.min([[timed(function)[1] for function in functions] for _ in range(rounds)], axis=0)


def one_by_one(search, queries):
    return lambda: [search(query) for query in queries]


def hold_to_avx2():
    """Both FAISS and edgehash, for the rest of this process."""
    faiss.SIMDConfig.set_level(faiss.SIMDLevel_AVX2)
    host.widest_vector = lambda: 32
