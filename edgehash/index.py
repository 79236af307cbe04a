"""Bundles on this machine: `device_sim`'s index with the host's runtime, and users' files as input."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import index as device
from device_sim.errors import InputError
from device_sim.reader import RETRAIN_SUITED
from edgehash import host, progress


def unsuited_text(suited: float, count: int) -> str:
    return (
        f"the model suits {suited:.0%} of these {count:,} item(s): {round((1 - suited) * count):,} are "
        "unlike its training rows, and rank poorly until you train on such items too"
    )


class Index(device.Index):
    """An open bundle. It is safe to share between threads, and it sees what other processes write.

    changes   a folder for the journal and compactions, when the bundle itself is read-only
    embedder  the name of the model that made your vectors; a bundle that names another is refused
    storage   a limit, in bytes or such as "50MB", that adds must respect, in place of the one given at export
    threads   for batches; by default, one for each core
    window    keep at most about this many bytes of the index in memory while scanning
    """

    def __init__(
        self,
        bundle: str | PathLike[str],
        *,
        changes: str | PathLike[str] | None = None,
        embedder: str | None = None,
        storage: int | str | None = None,
        threads: int | None = None,
        window: int | str | None = None,
    ) -> None:
        options = {"changes": changes, "embedder": embedder, "threads": threads, "window": window}
        super().__init__(host.runtime(), bundle, storage=storage, **options)

    def _as_array(self, vectors: Any) -> Any:
        if isinstance(vectors, list | tuple) or type(vectors) is np.ndarray:
            return vectors
        from edgehash.data import read_vectors

        rows = read_vectors(vectors, features=self.features)
        is_flat = getattr(vectors, "ndim", 2) == 1  # one vector, or a column of them
        return rows[:][0] if is_flat and np.ndim(next(iter(vectors))) == 0 else rows

    def _progress(self, rows: int) -> AbstractContextManager[Callable[[float], None]]:
        return progress.task("Encoding the items", rows)

    def _report_added(self, count: int, unsuited: int) -> None:
        suited = 1 - unsuited / count
        if suited < RETRAIN_SUITED:
            progress.note(unsuited_text(suited, count))

    def add(
        self,
        vectors: Any = None,
        ids: Any = None,
        *,
        codes: Any = None,
        groups: Any = None,
        payloads: Any = None,
        replace: bool = False,
        column: Any = None,
    ) -> NDArray[Any]:
        """Add items and return their ids, which by default continue the bundle's counter.

        An id that is in use is refused or, with `replace`, given to the new item. When `vectors` is a file
        or a table, `ids`, `groups` and `payloads` may name its columns, or files of their own.
        """
        if isinstance(vectors, str | PathLike) or hasattr(vectors, "columns") or hasattr(vectors, "vectors"):
            from edgehash.data import read_table

            features = self.info()["features"]  # the bundle may have been exported anew since it was opened
            table = read_table(
                vectors, column=column, features=features, ids=ids, groups=groups, payloads=payloads
            )
            vectors, ids, groups, payloads = table.vectors, table.ids, table.groups, table.payloads
        return super().add(vectors, ids, codes=codes, groups=groups, payloads=payloads, replace=replace)


def salvage(bundle: str | PathLike[str], *, changes: str | PathLike[str] | None = None) -> Path | None:
    """Repair a damaged journal, keeping every sound record. Returns where the damaged file is kept."""
    return device.salvage(host.runtime(), Path(bundle), Path(changes or bundle))


@dataclass(frozen=True)
class NamedHit:
    bundle: str
    id: int | str
    distance: float  # an estimate in the bundles' metric, under either scoring
    partial: bool = False  # a deadline ended the search of one of the bundles early


def search_together(
    bundles: Mapping[str, Index] | Sequence[Index | str | PathLike[str]],
    vectors: Any,
    k: int = 10,
    *,
    column: Any = None,
    **options: Any,
) -> list[NamedHit] | list[list[NamedHit]]:
    """Search several bundles as one. Their models may differ, but not their embedder or metric.

    Each hit names its bundle by its key or its path. Among equals, the earlier bundle comes first.
    """
    if isinstance(bundles, str | PathLike | Index):
        raise InputError(f"give a list of bundles, not {bundles!r}")
    if not isinstance(bundles, Mapping):
        opened = [bundle if isinstance(bundle, Index) else Index(bundle) for bundle in bundles]
        bundles = {
            str(index.path if index is given else given): index
            for index, given in zip(opened, bundles, strict=True)
        }
    if not bundles:
        raise InputError("there is no bundle to search")

    def queries_for(index: Index) -> Any:
        from edgehash.data import read_vectors

        return (
            vectors
            if column is None
            else read_vectors(vectors, column=column, features=index.info()["features"])
        )

    results = {name: index.search(queries_for(index), k, **options) for name, index in bundles.items()}
    _check_comparable(bundles)  # after searching, which notices a bundle that was exported anew
    first = next(iter(results.values())).ids
    merged, is_partial = [], any(hits.partial for hits in results.values())
    for row in [...] if first.ndim == 1 else range(len(first)):
        found = (
            NamedHit(name, key, distance, is_partial)
            for name, hits in results.items()
            for key, distance in zip(hits.ids[row].tolist(), hits.estimates[row].tolist(), strict=True)
        )
        merged.append(sorted(found, key=lambda hit: hit.distance)[:k])
    return merged[0] if first.ndim == 1 else merged


def _check_comparable(bundles: Mapping[str, Index]) -> None:
    problem = "the bundles' distances cannot be compared"
    for name in ("embedder", "metric"):
        if len(values := {getattr(index, name) for index in bundles.values()} - {None}) > 1:
            raise InputError(f"{problem}: their {name}s are {' and '.join(sorted(values))}")
    if len({index._estimate_scale for index in bundles.values()}) > 1:
        name = next(name for name, index in bundles.items() if index._estimate_scale)
        raise InputError(f"{problem}: {name} only counts bits; export it from a model that `train` made")
