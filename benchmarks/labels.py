"""3-NN accuracy on unseen rows with 32-bit codes, trained on 2,000 labelled rows."""

import numpy as np

from benchmarks.baselines.itq import faiss_itq, itq
from benchmarks.codes import coder, nearest_codes, vote_accuracy
from benchmarks.common import arguments, table
from edgehash.hashing.pairwise.train import train_pairwise

BITS, ROWS, DRAWS = 32, 2000, 3


def accuracy(encode, items, labels, queries, query_labels):
    return vote_accuracy(labels[nearest_codes(encode(queries), encode(items), 3)], query_labels)


def main(data, publish):
    rows = []
    for name in "mnist", "cifar10-hog":
        with np.load(data / f"{name}.npz") as arrays:
            base, labels = arrays["base"].astype(np.float32), arrays["base_labels"]
            unseen = arrays["queries"].astype(np.float32), arrays["query_labels"]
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
    table("labels", ("Data", "Labelled items searched", "ITQ", "SSD", "L1"), rows, publish=publish)


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    main(options.data, options.publish)
