"""`adopt`: a searchable, growable bundle from Hamming codes that already exist."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.columns import Ids, rows_of
from device_sim.encoder import Metric
from device_sim.errors import InputError
from device_sim.format import MAX_BITS, METRICS, words_for
from device_sim.store import Store
from device_sim.values import pack_bits, whole_number
from edgehash import host
from edgehash.bundling.export import write_items
from edgehash.data import Table, read_table
from edgehash.hashing.adopt import fit_adopted_encoder
from edgehash.interop import from_tool
from edgehash.training.calibration import calibrate
from edgehash_export.bundle import check_destination
from edgehash_export.index_file import Blueprint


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
    metric: Metric | None = None,
    embedder: str | None = None,
    column: Any = None,
    seed: int = 0,
    overwrite: bool = False,
    discard_added: bool = False,
) -> Adopted:
    """Fit an encoder that gives `codes` from the `sample` vectors of some of their items, and export both.

    `codes` is a Hamming bundle, whose ids, groups and payloads are kept; or an array or file of packed uint64
    words, of 0s and 1s, or of the bytes that `tool` writes. `sample_ids` says whose vectors the sample holds,
    unless it holds them all in order. The metric is by default the bundle's, or else Euclidean.
    """
    check_destination(host.runtime(), Path(bundle), overwrite=overwrite, discard_added=discard_added)
    is_bundle = isinstance(codes, str | PathLike) and Path(codes).is_dir()
    if is_bundle:
        if (ids is None) + (tool is None) + (bits is None) != 3:
            raise InputError(f"{codes} is a bundle, which brings its own ids and code layout")
        table, blueprint, former_metric = _from_bundle(Path(codes))
    else:
        table = read_table(codes, ids=ids)
        packed, bits = _packed(table.vectors[:], tool, bits)
        table, former_metric = Table(packed, table.ids), "euclidean"
        blueprint = Blueprint(whole_number(bits, "bits", MAX_BITS))
    if not len(table.vectors):
        raise InputError("there are no codes to adopt")

    known = read_table(sample, column=column, ids=sample_ids)
    if is_bundle and known.ids is None:
        known = replace(known, ids=_row_numbers(table, len(known.vectors)))
    words = np.ascontiguousarray(table.vectors[_sample_rows(table, known)])
    known_bits = np.unpackbits(words.view(np.uint8), axis=1, count=blueprint.bits, bitorder="little")
    fit = fit_adopted_encoder(
        known.vectors, known_bits, items=len(table.vectors), metric=metric or former_metric, seed=seed
    )
    calibration = calibrate(fit.encoder, known.vectors)
    blueprint = replace(
        blueprint, encoder=fit.encoder, calibration=calibration, embedder=embedder, features=known.features
    )
    write_items(
        Path(bundle), blueprint, table, are_codes=True, overwrite=overwrite, discard_added=discard_added
    )
    return Adopted(fit.method, fit.recall, fit.recalls)


def _from_bundle(folder: Path) -> tuple[Table, Blueprint, Metric]:
    """From one snapshot, so that a write meanwhile cannot part the codes from their ids."""
    with Store(host.runtime(), folder, folder).reading() as snapshot:
        info, items = snapshot.info, snapshot.live_items()
        if info.weighted:
            raise InputError(f"{folder} has weighted codes; only Hamming codes can be adopted")
        groups, payloads = (snapshot.read(column, items).tolist() for column in (abi.GROUPS, abi.PAYLOADS))
        table = Table(snapshot.codes(), snapshot.stored_ids(items), payloads=payloads, groups=groups)
    blueprint = Blueprint(info.bits, storage_limit=info.storage_limit, next_id=info.next_id, added=info.added)
    return table, blueprint, cast(Metric, METRICS[info.metric])


def _row_numbers(table: Table, count: int) -> Ids:
    """A bundle forgets the order that its items came in, unless that is what their ids say."""
    rows = np.arange(count, dtype=np.uint64)
    if not (isinstance(table.ids, np.ndarray) and np.array_equal(np.sort(table.ids), rows)):
        raise InputError("the bundle's ids are not the vectors' rows; say whose they are (--sample-ids)")
    return rows


def _packed(codes: NDArray[Any], tool: str | None, bits: int | None) -> tuple[NDArray[np.uint64], int]:
    if tool is not None:
        return from_tool(codes, tool, bits=bits), bits or 8 * codes.shape[1]
    if codes.dtype == np.uint64:
        if bits is not None and words_for(bits) != codes.shape[1]:
            raise InputError(
                f"{bits}-bit codes take {words_for(bits)} words, but these have {codes.shape[1]}"
            )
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
                f"there are {len(known.vectors):,} vectors for {count:,} codes; "
                "say whose they are (--sample-ids)"
            )
        return np.arange(count)
    rows, counts = rows_of(known.ids, table.ids, count)
    if not counts.all():
        row = int(counts.argmin())
        raise InputError(f"row {row} of the sample has the id {known.ids[row]}, which no code has")
    return rows
