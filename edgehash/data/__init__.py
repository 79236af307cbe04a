"""Users' files and arrays, read as vectors with their ids, labels, payloads and groups."""

from device_sim.columns import Ids
from edgehash.data.matrix import read_matrix
from edgehash.data.table import Table, read_ids, read_table, read_vectors
from edgehash.data.vectors import Vectors, batches, take

__all__ = [
    "Ids",
    "Table",
    "Vectors",
    "batches",
    "read_ids",
    "read_matrix",
    "read_table",
    "read_vectors",
    "take",
]
