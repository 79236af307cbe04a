"""`adopt`: a searchable, growable bundle from Hamming codes that already exist."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim.encoder import Metric
from device_sim.errors import InputError
from device_sim.values import as_ids, pack_bits
from edgehash import host
from edgehash.calibration import calibrate
from edgehash.data import Table, read_table
from edgehash.exporting import write_items
from edgehash.hashing.adopt import fit_adopted_encoder
from edgehash.index import Index
from edgehash.interop import from_tool
from export.bundle import check_destination
from export.index_file import Blueprint


@dataclass(frozen=True)
class Adopted:
    method: str  # "crh" or "ridge", whichever validated better
    recall: float  # recall@10 to expect from the whole index
    recalls: dict[str, float]  # each method's, within the sample


def adopt(
    codes: Any,
    sample: Any,
    bundle: str | PathLike[str],
    *,
    sample_ids: Any = None,
    ids: Any = None,
    tool: str | None = None,
    bits: int | None = None,
    metric: Metric = "euclidean",
    embedder: str | None = None,
    column: Any = None,
    seed: int = 0,
    overwrite: bool = False,
    discard_added: bool = False,
) -> Adopted:
    """Fit an encoder that gives `codes` from the `sample` vectors of some of their items, and export both.

    `codes` is a Hamming bundle, whose ids, groups and payloads are kept; or an array or file of packed uint64
    words, of 0s and 1s, or of the bytes that `tool` writes. `sample_ids` says whose vectors the sample holds,
    unless it holds them all in order.
    """
    check_destination(host.runtime(), Path(bundle), overwrite=overwrite, discard_added=discard_added)
    next_id = 0
    if isinstance(codes, str | PathLike) and Path(codes).is_dir():
        table, bits, next_id = _from_bundle(Index(codes))
    else:
        table = read_table(codes, ids=ids)
        packed, bits = _packed(table.vectors[:], tool, bits)
        table = Table(packed, table.ids)

    known = read_table(sample, column=column, ids=sample_ids)
    words = np.ascontiguousarray(table.vectors[_sample_rows(table, known)])
    known_bits = np.unpackbits(words.view(np.uint8), axis=1, count=bits, bitorder="little")
    fit = fit_adopted_encoder(known.vectors, known_bits, items=len(table.vectors), metric=metric, seed=seed)
    blueprint = Blueprint(bits, fit.encoder, calibrate(fit.encoder, known.vectors), embedder, next_id=next_id)
    write_items(
        Path(bundle), blueprint, table, are_codes=True, overwrite=overwrite, discard_added=discard_added
    )
    return Adopted(fit.method, fit.recall, fit.recalls)


def _from_bundle(index: Index) -> tuple[Table, int, int]:
    if index.scoring != "hamming":
        raise InputError(f"{index.path} has weighted codes; only Hamming codes can be adopted")
    ids = index.ids()
    table = Table(index.codes(), as_ids(ids), payloads=index.payloads(ids), groups=index.groups(ids))
    return table, index.bits, index.info()["next_id"]


def _packed(codes: NDArray[Any], tool: str | None, bits: int | None) -> tuple[NDArray[np.uint64], int]:
    if tool is not None:
        return from_tool(codes, tool, bits=bits), bits or 8 * codes.shape[1]
    if codes.dtype == np.uint64:
        if bits is not None and -(-bits // 64) != codes.shape[1]:
            raise InputError(f"{bits}-bit codes take {-(-bits // 64)} words, but these have {codes.shape[1]}")
        return codes, bits or 64 * codes.shape[1]
    if not ((codes == 0) | (abs(codes) == 1)).all():
        raise InputError(
            "the codes are neither uint64 words nor single bits; name the tool that packed them (--from)"
        )
    if bits not in (None, codes.shape[1]):
        raise InputError(f"the codes have {codes.shape[1]} bits, not {bits}")
    return pack_bits(codes > 0), codes.shape[1]


def _sample_rows(table: Table, known: Table) -> NDArray[np.int64]:
    count = len(table.vectors)
    if known.ids is None:
        if len(known.vectors) != count:
            raise InputError(
                f"there are {len(known.vectors):,} vectors for {count:,} codes; say whose they are (--sample-ids)"
            )
        return np.arange(count)
    is_text = isinstance(table.ids, list) or isinstance(known.ids, list)
    stored, wanted = (
        np.array(as_ids(ids, text=is_text), object if is_text else np.uint64)
        for ids in (np.arange(count) if table.ids is None else table.ids, known.ids)
    )
    order = np.argsort(stored)
    rows = order[np.minimum(np.searchsorted(stored, wanted, sorter=order), count - 1)]
    if len(missing := np.flatnonzero(stored[rows] != wanted)):
        raise InputError(f"row {missing[0]} of the sample has the id {wanted[missing[0]]}, which no code has")
    return rows
