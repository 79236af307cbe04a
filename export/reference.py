"""The index of the reference scan. Timed on a device and on this machine, it relates their speeds."""

import numpy as np

from device_sim import abi
from device_sim.runtime import Runtime
from device_sim.snapshot import Bytes
from edgehash_export.index_file import Blueprint, Items, empty_index, fill_index

ITEMS, WORDS = 131_072, 2


def reference_index(runtime: Runtime) -> Bytes:
    """Seeded Hamming codes, with no encoder and no partitions."""
    codes = np.random.PCG64(0).random_raw((ITEMS, WORDS))
    return fill_index(runtime, empty_index(runtime, Blueprint(64 * WORDS)), Items(ITEMS, abi.CODES, [codes]))
