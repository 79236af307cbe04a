"""A second model, for the items' offsets from their partitions' centres.

The partition already says roughly where an item is, and the order of the items pays for that. Coding only the
offset spends all of a code's bits on the rest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from device_sim.encoder import Encoder, Floats
from edgehash_export.index_file import Residuals

EFFORT = 0.5  # of a training


def means_by_home(points: NDArray[Any], homes: NDArray[np.int64], count: int) -> Floats:
    """Zero where a partition has no point."""
    shares = 1 / np.bincount(homes)[homes].astype(np.float32)
    return csr_array((shares, (homes, np.arange(len(homes)))), (count, len(homes))) @ points


def fit_residuals(
    encoder: Encoder, vectors: Floats, homes: NDArray[np.int64], count: int, threads: int
) -> Residuals:
    from edgehash.hashing.retrieval import train_signs
    from edgehash.hashing.sample import draw_sample
    from edgehash.hashing.workers import workers

    centred = encoder.features(vectors) - encoder.centre
    centres = means_by_home(centred, homes, count)
    scales = np.maximum(np.abs(centres).max(axis=1) / 127, np.finfo(np.float32).tiny)
    values = np.rint(centres / scales[:, None]).astype(np.int8)
    centred -= (values * scales[:, None])[homes]
    with workers(threads) as pool:
        rng = np.random.default_rng(0)
        coder, _ = train_signs(
            draw_sample(centred, "euclidean", None, rng, pool), encoder.bits, rng, pool, EFFORT
        )
    return Residuals(coder, scales, values)
