"""FastHash (Lin, Shen, Shi, van den Hengel and Suter, 2014), with near and far rows in place of labels.

Bits come one after another. Graph cuts on blocks without a dissimilar pair, which are submodular, choose a
bit; boosted trees learn it; and the next bit makes up for what the trees got wrong.
"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.baselines.parts import principal_axes, squared_distances
from edgehash.flow.graph import signed_graph
from edgehash.flow.roof_duality import label_only

NEAR, FAR = 0.02, 0.1  # a row is similar to this share of the nearest, and dissimilar to some beyond that one
DISSIMILAR = 2  # pairs for each similar one
AXES, TREES, DEPTH, PASSES = 32, 20, 4, 2


def similarities(vectors, rng):
    """(rows, rows) of 1 for similar, -1 for dissimilar and 0 for undefined."""
    ranks = squared_distances(vectors, vectors).argsort().argsort() / len(vectors)
    is_near = ranks <= max(NEAR, 5 / len(vectors))
    is_far = (ranks > FAR) & (rng.random(ranks.shape) < DISSIMILAR * is_near.mean())
    signs = np.where(is_near | is_near.T, 1, -1 * (is_far | is_far.T))
    np.fill_diagonal(signs, 0)
    return signs


def submodular_blocks(similar, rng):
    """Groups that cover the rows, each grown from one row's similar ones, with no dissimilar pair inside."""
    is_left = np.ones(len(similar), bool)
    for seed in rng.permutation(len(similar)):
        if is_left[seed]:
            block, is_barred = [], np.zeros(len(similar), bool)
            for row in seed, *np.flatnonzero(similar[seed] > 0):
                if not is_barred[row]:
                    block.append(row)
                    is_barred |= similar[row] < 0
            is_left[block] = False
            yield np.array(block)


def fasthash(vectors, bits, rng):
    project, similar = principal_axes(vectors, AXES), similarities(vectors, rng)
    points, blocks = project(vectors), list(submodular_blocks(similar, rng))
    pairs = np.argwhere(np.triu(similar)).astype(np.int32)
    wanted, residual, forests = similar[*pairs.T], np.zeros(len(pairs), np.int64), []
    for _ in range(bits):
        residual += wanted  # of the signs' products so far, which should be +-(the number of bits)
        graph, unary = signed_graph(len(points), pairs, residual), np.zeros(len(points), np.int64)
        bit = (points @ rng.standard_normal(points.shape[1]) > 0).astype(np.int8)
        for block in PASSES * blocks:
            label_only(*graph, unary, bit, block)
        trees = HistGradientBoostingClassifier(
            learning_rate=0.5,
            max_iter=TREES,
            max_depth=DEPTH,
            min_samples_leaf=5,
            max_bins=32,
            random_state=0,
        )
        forests.append(trees.fit(points, bit))
        residual -= np.where(np.equal(*trees.predict(points)[pairs.T]), 1, -1)

    def encode(rows):
        points = project(rows)
        return np.transpose([trees.predict(points) == 1 for trees in forests])

    return encode
