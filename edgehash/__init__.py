"""Similarity search that fits on a phone.

    model = edgehash.train(vectors, bits=128)
    edgehash.export(model, vectors, "bundle")
    ids, distances = edgehash.Index("bundle").search(queries, k=10)

Each name is imported when first used, so that searching never loads numba or scikit-learn.
"""

from importlib import import_module
from typing import Any

import device_sim  # noqa: F401 (switches off onnxruntime's telemetry)

_HOMES = {
    "BudgetError": "device_sim.errors",
    "ContinuousHasher": "edgehash.training.estimators",
    "Filter": "device_sim.reader",
    "FlowHasher": "edgehash.training.estimators",
    "Hits": "device_sim.hits",
    "Index": "edgehash.index",
    "InputError": "device_sim.errors",
    "Model": "edgehash.training.model",
    "adopt": "edgehash.bundling.adopt",
    "evaluate": "edgehash.evaluation.evaluate",
    "export": "edgehash.bundling.export",
    "from_tool": "edgehash.interop",
    "min_cut": "edgehash.flow",
    "plan": "edgehash.planning.plan",
    "qpbo": "edgehash.flow",
    "read_table": "edgehash.data",
    "salvage": "edgehash.index",
    "search_together": "edgehash.index",
    "show": "edgehash.reports.show",
    "simulate": "edgehash.simulation.simulate",
    "to_tool": "edgehash.interop",
    "train": "edgehash.training.train",
    "write_runtime": "edgehash.shipping",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgehash' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
