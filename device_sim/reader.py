"""The reading half of `Index`: searches and look-ups."""

import math
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.columns import wanted_ids
from device_sim.errors import InputError
from device_sim.format import MAX_SHORTLIST, METRICS, Section
from device_sim.hits import Hits
from device_sim.parallel import thread_count
from device_sim.runtime import KernelError, Runtime
from device_sim.searcher import Options, Search, Searcher
from device_sim.snapshot import Bytes, Items, Snapshot
from device_sim.store import Store
from device_sim.units import LARGEST, as_bytes, as_seconds
from device_sim.values import as_codes, as_rows, whole_number

RETRAIN_DRIFT, RETRAIN_SUITED = 1.0, 0.9


class Filter:
    """The ids that a search may return. Make it once to use it often; it follows adds and removes."""

    def __init__(self, ids: Any) -> None:
        self._ids = wanted_ids(ids)
        # By snapshot, not by file: two copies of a bundle are the same file with different journals.
        self._made: WeakKeyDictionary[Snapshot, tuple[int, Bytes]] = WeakKeyDictionary()

    def _bitmap(self, snapshot: Snapshot) -> Bytes:
        made = self._made.get(snapshot)
        if made is None or made[0] != snapshot.info.journal_length:
            bitmap = snapshot.make_filter(snapshot.find(self._ids))
            made = self._made[snapshot] = snapshot.info.journal_length, bitmap
        return made[1]


class Reader:
    def __init__(
        self,
        runtime: Runtime,
        bundle: str | PathLike[str],
        *,
        changes: str | PathLike[str] | None = None,
        embedder: str | None = None,
        threads: int | None = None,
        window: int | str | None = None,
    ) -> None:
        self.path = Path(bundle).absolute()
        self._store = Store(runtime, self.path, Path(changes or bundle).absolute())
        self._threads = thread_count(threads)
        self._searcher, self._embedder = Searcher(), embedder
        if window is not None:
            self._store.window = whole_number(as_bytes(window, "window"), "window", LARGEST)
        with self._store.reading() as snapshot:
            self._learn_of(snapshot)

    def _learn_of(self, snapshot: Snapshot) -> None:
        """Take note of a file seen for the first time: an export may replace the bundle while it is open."""
        info = snapshot.info
        embedder = snapshot.text(Section.EMBEDDER) or None
        if embedder and self._embedder not in (None, embedder):
            raise InputError(f"{self.path} holds vectors from {embedder!r}, not from {self._embedder!r}")
        snapshot.self_test()
        self.embedder, self.bits, self.dimensions = embedder, info.bits, info.dimensions
        self.features = tuple(snapshot.text(Section.FEATURE_NAMES).split("\0")[:-1])
        self.metric, self.scoring = METRICS[info.metric], "weighted" if info.weighted else "hamming"
        # Without a curve, Hamming counts compare only with those of the same encoder.
        in_metric = info.weighted or snapshot.header["sections"][Section.CURVE]["count"]
        self._estimate_scale = None if in_metric else (info.bits, int(snapshot.header["encoder_checksum"]))
        self._identity = snapshot.identity

    def __len__(self) -> int:
        with self._store.reading() as snapshot:
            return snapshot.info.count

    def __contains__(self, key: int | str) -> bool:
        with self._store.reading() as snapshot:
            return bool(snapshot.find(wanted_ids([key]))[0] >= 0)

    def info(self) -> dict[str, Any]:
        """What the bundle holds, as JSON-ready values."""
        with self._store.reading() as snapshot:
            if snapshot.identity != self._identity:
                self._learn_of(snapshot)
            info = snapshot.info
        return {
            "format": int(snapshot.header["version"]),
            "items": info.count,
            "ids": "text" if info.text_ids else "integer",
            "next_id": info.next_id,
            "dimensions": info.dimensions,
            "features": list(self.features),
            "bits": info.bits,
            "metric": self.metric,
            "scoring": self.scoring,
            "coding": "product" if snapshot.header["parts"] else "signs",
            "embedder": self.embedder,
            "rerank": info.shortlist > 0,
            "partitions": info.partitions,
            "probes": info.probes,
            "residuals": bool(snapshot.header["residual_planes"]),
            "code_bytes": 8 * info.words,
            "total_bytes": self._store.stored_bytes(),
            "journal_bytes": info.journal_length,
            "storage_limit": info.storage_limit or None,
            "added": info.added,
            "drift": round(info.drift, 3),
            "suited": round(info.suited, 4),
            "retrain": info.drift > RETRAIN_DRIFT or info.suited < RETRAIN_SUITED,
        }

    def verify(self) -> None:
        """Check every block now. Searches check only the blocks that they read."""
        with self._store.reading() as snapshot:
            snapshot.call("verify")

    def ids(self) -> NDArray[Any]:
        with self._store.reading() as snapshot:
            return snapshot.read(abi.IDS, snapshot.live_items())

    def codes(self) -> NDArray[np.uint64]:
        """(items, words), in the order of `ids()`."""
        with self._store.reading() as snapshot:
            return snapshot.codes()

    def groups(self, ids: Any) -> list[str]:
        return self._texts(abi.GROUPS, ids)

    def payloads(self, ids: Any) -> list[str]:
        return self._texts(abi.PAYLOADS, ids)

    def _texts(self, column: int, ids: Any) -> list[str]:
        with self._store.reading() as snapshot:
            return snapshot.read(column, self._items(snapshot, ids)).tolist()

    def _items(self, snapshot: Snapshot, ids: Any) -> Items:
        wanted = wanted_ids(ids)
        items = snapshot.find(wanted)
        if (items < 0).any():
            raise KernelError(abi.Status.UNKNOWN_ID, f"id {wanted[int(np.argmin(items))]}")
        return items

    def _rows(
        self, snapshot: Snapshot, vectors: Any, codes: Any, ids: Any = None
    ) -> tuple[int, NDArray[Any], bool]:
        """Which kind of row was given, the rows, and whether it was a single one."""
        if snapshot.identity != self._identity:
            self._learn_of(snapshot)
        if (vectors is None) + (codes is None) + (ids is None) != 2:
            raise InputError("give exactly one of vectors, codes and ids")
        if vectors is not None:
            if not snapshot.info.dimensions:
                raise KernelError(abi.Status.NO_ENCODER, self.path)
            return abi.VECTORS, *as_rows(self._as_array(vectors), snapshot.info.dimensions, "vectors")
        if ids is None:
            return abi.CODES, *as_codes(codes, snapshot.info.words)
        return abi.ITEMS, self._items(snapshot, ids), np.isscalar(ids)

    def _as_array(self, vectors: Any) -> Any:
        return vectors

    def search(
        self,
        vectors: Any = None,
        k: int = 10,
        *,
        codes: Any = None,
        ids: Any = None,
        allow: Any = None,
        by_group: bool = False,
        probes: int | Literal["all"] | None = None,
        rerank: int | None = None,
        deadline: float | str | None = None,
        projections: Any = None,
    ) -> Hits:
        """The k nearest items to each query: a vector, a packed Hamming code, or a stored item's id.

        allow        return only these ids: a collection of them, or a `Filter`
        by_group     return only the nearest item of each group
        probes       how many partitions to read, or "all" for the full scan
        rerank       how many candidates to rerank for each hit, in a bundle that can; 0 for none
        deadline     seconds, or such as "5ms", after which a query gives its best so far, marked `partial`
        projections  the ONNX encoder's output for the vectors, to use in place of the raw weights'
        """
        snapshot = self._store.acquire()
        try:
            kind, rows, single = self._rows(snapshot, vectors, codes, ids)
            k = min(whole_number(k, "k", abi.MAX_K), snapshot.info.count or 1)
            seconds = None if deadline is None else as_seconds(deadline, "the deadline")
            if projections is not None:
                projections = _projections(snapshot, projections, len(rows))
            options = Options(k, _probes(probes), _shortlist(snapshot, rerank), bool(by_group))
            search = Search(snapshot, kind, rows, options, _bitmap(snapshot, allow), projections, seconds)
            return self._searcher.hits(search) if single else self._searcher.batch(search, self._threads)
        finally:
            self._store.release(snapshot)

    def within(
        self,
        vectors: Any = None,
        radius: float = 0,
        *,
        codes: Any = None,
        ids: Any = None,
        allow: Any = None,
        by_group: bool = False,
        probes: int | Literal["all"] | None = "all",
    ) -> Hits | list[Hits]:
        """Every item whose distance is at most `radius`: `Hits` for one query, a list of them for several."""
        if not isinstance(radius, Real) or math.isnan(radius):
            raise InputError(f"the radius must be a number, not {radius!r}")
        with self._store.reading() as snapshot:
            kind, rows, single = self._rows(snapshot, vectors, codes, ids)
            options = Options(
                64, _probes(probes), 0, bool(by_group), True, max(min(float(radius), 3e38), -3e38)
            )
            search = Search(snapshot, kind, rows, options, _bitmap(snapshot, allow))
            each = [self._searcher.all_within(search.part(row, 1)) for row in range(len(rows))]
        return each[0] if single else each


def _projections(snapshot: Snapshot, given: Any, count: int) -> NDArray[np.float32]:
    projections = np.ascontiguousarray(as_rows(given, snapshot.info.signs, "projections")[0], np.float32)
    if len(projections) != count or not np.isfinite(projections).all():
        raise InputError(f"there must be a row of finite projections for each of the {count} queries")
    return projections


def _probes(probes: int | str | None) -> int:
    if probes is None:
        return 0
    return abi.FULL_SCAN if probes == "all" else whole_number(probes, "probes", 2**31 - 1)


def _shortlist(snapshot: Snapshot, rerank: int | None) -> int:
    if rerank is None or (rerank is True and snapshot.info.shortlist):
        return 0
    if not rerank:
        return -1
    if not snapshot.info.shortlist:
        raise InputError("this bundle cannot rerank: export it with rerank")
    return whole_number(rerank, "rerank", MAX_SHORTLIST)


def _bitmap(snapshot: Snapshot, allow: Any) -> Bytes | None:
    if allow is None:
        return None
    return (allow if isinstance(allow, Filter) else Filter(allow))._bitmap(snapshot)
