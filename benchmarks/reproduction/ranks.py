"""Table 2: how the methods rank by each loss, on the noisy Hamming matrices of planted codes."""

import numpy as np
from scipy.stats import rankdata

from benchmarks.planted import draws, mean_loss
from benchmarks.reproduction.methods import HAMMING, PAPER_OBJECTIVES, fit
from edgehash import FlowHasher


def losses(method, draw):
    """(SSD, l1). A method that needs vectors gets the matrix's classical scaling in `bits` dimensions."""
    (_, bits, _), _, target = draw
    if method in PAPER_OBJECTIVES:
        hasher = FlowHasher(bits=bits, objective=PAPER_OBJECTIVES[method], scale=1)
        codes = hasher.fit(None, distances=target).codes_
    else:
        values, axes = np.linalg.eigh(bits - 2 * target)
        vectors = np.ascontiguousarray(axes[:, -bits:] * np.sqrt(values[-bits:]), np.float32)
        codes = fit(method, vectors, bits)(vectors)
    return [mean_loss(target, codes, p) for p in (2, 1)]


def run(study):
    found = study.scores("ranks", losses, HAMMING, list(draws()))
    ranks = rankdata(np.round(list(found.values()), 9), "min", axis=0)  # (methods, draws, losses)
    rows = [
        (method, *(text for loss in (0, 1) for text in _summary(values[:, loss], rank[:, loss])))
        for (method, values), rank in zip(found.items(), ranks, strict=True)
    ]
    header = [f"{loss}: {figure}" for loss in ("SSD", "l1") for figure in ("mean", "mean rank", "first")]
    study.bench.table("reproduction-ranks", ("Method", *header), rows)


def _summary(values, ranks):
    return f"{values.mean():.3f}", f"{ranks.mean():.2f}", f"{np.mean(ranks == 1):.0%}"
