"""3-NN accuracy on unseen rows with 32-bit codes, trained on 2,000 labelled rows."""

import numpy as np

from benchmarks.baselines.itq import faiss_itq, itq
from benchmarks.codes import coder, nearest_codes, vote_accuracy
from edgehash.hashing.pairwise.train import train_pairwise

BITS, ROWS, DRAWS = 32, 2000, 3


def accuracy(encode, items, labels, queries, query_labels):
    return vote_accuracy(labels[nearest_codes(encode(queries), encode(items), 3)], query_labels)


def run(bench):
    rows = []
    for name in "mnist", "cifar10-hog":
        (base, queries), (labels, query_labels) = bench.load(name), bench.labels(name)
        unseen = queries, query_labels
        scores = []
        for draw in range(DRAWS):
            vectors, classes = (array[draw * ROWS :][:ROWS] for array in (base, labels))
            encoders = (
                *(train(vectors, BITS, np.random.default_rng(draw)) for train in (faiss_itq, itq)),
                *(coder(train_pairwise(vectors, bits=BITS, p=p, labels=classes).encoder) for p in (2, 1)),
            )
            searched = (vectors, classes), (base, labels)
            scores.append([[accuracy(encode, *items, *unseen) for encode in encoders] for items in searched])
        for items, means in zip((ROWS, len(base)), np.mean(scores, axis=0), strict=True):
            rows.append((name, f"{items:,}", *(f"{mean:.1%}" for mean in (max(means[:2]), *means[2:]))))
    bench.table("labels", ("Data", "Labelled items searched", "ITQ", "SSD", "L1"), rows)
