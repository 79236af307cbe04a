"""The ids and labels that come with a table of vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim.columns import Ids, as_column, as_ids, complete
from device_sim.errors import InputError
from edgehash.progress import note


def table_ids(values: Any) -> Ids:
    return as_ids(values, lambda problem: note(f"{problem}, so all the ids are kept as text"))


def as_labels(values: Any) -> NDArray[Any]:
    """Numbers or text, as an array of shape (rows,)."""
    labels = complete(as_column(values, "labels"), "labels")
    for row, label in enumerate(labels):
        if not isinstance(label, str | int | float):
            raise InputError(f"row {row} of the labels is {label!r:.60}; a label is one number or name")
    return np.array(labels)
