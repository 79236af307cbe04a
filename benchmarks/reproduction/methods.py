"""Everything compared, by name. Each is `(vectors, bits, rng) -> encode`."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.preprocessing import normalize

import edgehash
from benchmarks.baselines.agh import one_layer_agh, two_layer_agh
from benchmarks.baselines.bre import bre
from benchmarks.baselines.fasthash import fasthash
from benchmarks.baselines.itq import faiss_itq, itq
from benchmarks.baselines.klsh import klsh
from benchmarks.baselines.lsh import lsh
from benchmarks.baselines.mdsh import mdsh
from benchmarks.baselines.parts import seed_from
from benchmarks.baselines.rmmh import rmmh
from benchmarks.baselines.spectral import spectral_hashing
from benchmarks.codes import nearest_codes
from benchmarks.common import true_neighbors


def flow(vectors, bits, rng, objective="neighbors"):
    hasher = edgehash.FlowHasher(bits=bits, objective=objective, scoring="hamming", n_jobs=1)
    return hasher.set_params(random_state=seed_from(rng)).fit(vectors).transform


BASELINES = {
    "LSH": lsh,
    "KLSH": klsh,
    "SH": spectral_hashing,
    "MDSH": mdsh,
    "BRE": bre,
    "ITQ": itq,
    "ITQ (FAISS)": faiss_itq,
    "AGH-1": one_layer_agh,
    "AGH-2": two_layer_agh,
    "FastHash": fasthash,
}  # of the first paper
PAPER_OBJECTIVES = {"Alg-SSD": "ssd", "Alg-l1": "l1"}
OURS = {name: partial(flow, objective=each) for name, each in PAPER_OBJECTIVES.items()} | {"neighbors": flow}
HAMMING = BASELINES | OURS
DEFAULT = "default"  # FlowHasher with no options: it scores by weights, so it has no Hamming distances
EXACT = "exact distances"  # no codes
DEFAULT_ANGLES, EXACT_ANGLES = "default, angles", "exact angles"  # the same, by the cosine about the mean
RANKERS = *HAMMING, DEFAULT, DEFAULT_ANGLES, EXACT, EXACT_ANGLES


def fit(method, vectors, bits, seed=0):
    return (HAMMING | {"RMMH": rmmh})[method](vectors, bits, np.random.default_rng(seed))


def search(method, training, bits, items, queries, k):
    """(queries, k) rows of `items`, nearest first."""
    if method in (DEFAULT_ANGLES, EXACT_ANGLES):
        centre = training.mean(axis=0)
        training, items, queries = (normalize(rows - centre) for rows in (training, items, queries))
    if method in (EXACT, EXACT_ANGLES):
        return true_neighbors(items, queries, k)
    if method in HAMMING:
        encode = fit(method, training, bits)
        return nearest_codes(encode(queries), encode(items), k)
    with TemporaryDirectory() as folder:
        bundle = Path(folder, "bundle")
        edgehash.export(edgehash.FlowHasher(bits=bits, n_jobs=1).fit(training), items, bundle)
        return np.int64(edgehash.Index(bundle).search(queries, k).ids)
