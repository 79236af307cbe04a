"""Section 7: the effect of the training size, with the same 32-bit index and queries throughout."""

from benchmarks.codes import vote_accuracy
from benchmarks.common import recall, true_neighbors
from benchmarks.reproduction.methods import DEFAULT, OURS, search
from benchmarks.reproduction.study import SETS, each

SIZES, BITS, ITEMS, QUERIES = (125, 500, 2000, 8000), 32, 10_000, 2000


def accuracy_and_recall(method, size, vectors, labels, truth):
    """No training row is an item or a query."""
    unseen = slice(ITEMS, ITEMS + QUERIES)
    found = search(method, vectors[-size:], BITS, vectors[:ITEMS], vectors[unseen], 10)
    return vote_accuracy(labels[found[:, :3]], labels[unseen]), recall(found, truth)


def run(study):
    curves = {}
    for title in "MNIST", "CIFAR-10":
        vectors, labels = study.labelled(SETS[title])
        inputs = vectors, labels, true_neighbors(vectors[:ITEMS], vectors[ITEMS : ITEMS + QUERIES])
        curves[title] = study.scores(
            f"sizes {title}", accuracy_and_recall, ["ITQ", *OURS, DEFAULT], SIZES, *inputs
        )
    accuracies, recalls = each(curves, lambda pairs: pairs[:, 0]), each(curves, lambda pairs: pairs[:, 1])
    panels = {f"{title}: 3-NN accuracy": lines for title, lines in accuracies.items()}
    panels |= {f"{title}: recall@10": lines for title, lines in recalls.items()}
    study.plot("sizes", [("training rows", SIZES, "", panels)])
