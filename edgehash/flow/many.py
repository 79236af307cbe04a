"""QPBO for many energies that share a graph and differ in their unary terms.

Most variables are dominated: their field outweighs all their undecided edges. That test is the same for
every energy, so it runs on LANES of them at once in vector registers, and each energy's network holds only
what is left. Values here are spins: +1 for the label 1, -1 for the label 0, and 0 for unlabelled.
"""

import numpy as np
from numpy.typing import NDArray

from edgehash.flow.graph import Indices
from edgehash.flow.lanes import LANES, decide, weigh
from edgehash.flow.roof_duality import UNLABELLED, label_only
from edgehash.jit import kernel

Lanes = NDArray[np.int32]  # (variables, LANES), C-contiguous
Spins = NDArray[np.int8]  # the same

SWEEPS = 3


@kernel
def label_many(first: Indices, head: Indices, weight: Indices, unary: Lanes) -> Spins:
    """The spins that `label` proves for each column of `unary`. A variable's costs must sum within int32."""
    spins = np.zeros(unary.shape, np.int8)
    is_open = np.ones(len(unary), np.bool_)
    for _ in range(SWEEPS):
        sweep(first, head, weight, unary, spins, is_open)

    undecided = np.flatnonzero(is_open)
    labels = np.empty(len(unary), np.int8)
    for lane in range(LANES):
        free = undecided[spins[undecided, lane] == 0]
        if len(free):
            for variable in range(len(unary)):
                labels[variable] = spins[variable, lane] > 0
            label_only(first, head, weight, unary[:, lane], labels, free)
            for variable in free:
                spins[variable, lane] = 0 if labels[variable] == UNLABELLED else 2 * labels[variable] - 1
    return spins


@kernel
def sweep(
    first: Indices, head: Indices, weight: Indices, unary: Lanes, spins: Spins, is_open: NDArray[np.bool_]
) -> None:
    """Give a spin to every variable that is dominated when its turn comes."""
    pull, doubt = np.empty(LANES, np.int32), np.empty(LANES, np.int32)
    for variable in range(len(unary)):
        if is_open[variable]:
            weigh(first[variable], first[variable + 1], head, weight, spins, pull, doubt)
            is_open[variable] = decide(pull, doubt, unary[variable], spins[variable])


@kernel
def pulls(first: Indices, head: Indices, weight: Indices, spins: Spins) -> Lanes:
    """What each variable's edges save when it is +1 and not -1: the graph's matrix times `spins`."""
    pull, doubt = np.empty(spins.shape, np.int32), np.empty(LANES, np.int32)
    for variable in range(len(spins)):
        weigh(first[variable], first[variable + 1], head, weight, spins, pull[variable], doubt)
    return pull
