"""3-NN accuracy on unseen rows with 32-bit codes, trained on 2,000 labelled rows."""

import faiss
import numpy as np

from benchmarks.common import arguments, table
from edgehash.hashing.pairwise.train import train_pairwise

BITS, ROWS, DRAWS = 32, 2000, 3


def faiss_itq(vectors, bits):
    """A function from vectors to their codes."""
    transform = faiss.ITQTransform(vectors.shape[1], bits, True)
    transform.max_train_per_dim = len(vectors)
    transform.train(vectors)
    return lambda rows: transform.apply(rows) > 0


def plain_itq(vectors, bits, rng):
    """Gong and Lazebnik's own recipe, which does not normalise the rows as FAISS does."""
    centre = vectors.mean(axis=0)
    centred = vectors - centre
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -bits:]
    points, rotation = centred @ axes, np.linalg.qr(rng.standard_normal((bits, bits), np.float32))[0]
    for _ in range(50):
        left, _, right = np.linalg.svd(points.T @ np.sign(points @ rotation))
        rotation = left @ right
    return lambda rows: (rows - centre) @ (axes @ rotation) > 0


def coder(encoder):
    return lambda rows: encoder.project(rows) > 0


def accuracy(encode, items, labels, queries, query_labels):
    """The nearest item breaks a three-way tie."""
    index = faiss.IndexBinaryFlat(BITS)
    index.add(np.packbits(encode(items), axis=1))
    first, second, third = labels[index.search(np.packbits(encode(queries), axis=1), 3)[1]].T
    return np.mean(np.where(second == third, second, first) == query_labels)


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
                faiss_itq(vectors, BITS),
                plain_itq(vectors, BITS, np.random.default_rng(draw)),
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
