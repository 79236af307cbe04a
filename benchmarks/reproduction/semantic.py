"""Figure 2: 3-NN label accuracy of unseen rows among 2,000 training rows. No method sees a label."""

import numpy as np

from benchmarks.codes import vote_accuracy
from benchmarks.reproduction.methods import RANKERS, search
from benchmarks.reproduction.study import SETS, each

ROWS, QUERIES, LENGTHS = 2000, 5000, (8, 16, 32, 64)


def accuracy(method, bits, vectors, labels):
    items, unseen = slice(ROWS), slice(ROWS, ROWS + QUERIES)
    found = search(method, vectors[items], bits, vectors[items], vectors[unseen], 3)
    return vote_accuracy(labels[found], labels[unseen])


def run(study):
    curves = {
        title: study.scores(f"semantic {name}", accuracy, RANKERS, LENGTHS, *study.labelled(name))
        for title, name in SETS.items()
    }
    study.plot("semantic", [("bits", LENGTHS, "3-NN accuracy", curves)])
    study.table("semantic", each(curves, np.mean))
