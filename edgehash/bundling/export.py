"""`export`: from a model and its items to a bundle."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.encoder import DistanceCalibration, Encoder
from device_sim.errors import InputError
from device_sim.format import CHECKSUM_BLOCK, MAX_BITS, MAX_ITEMS, words_for
from device_sim.index import columns_for
from device_sim.parallel import thread_count
from device_sim.reader import RETRAIN_SUITED
from device_sim.snapshot import Snapshot
from device_sim.values import as_codes, whole_number
from edgehash import host, progress
from edgehash.bundling import partitions
from edgehash.data import Table, Vectors, batches, read_table, read_vectors, take
from edgehash.data.vectors import some_rows
from edgehash.hashing import distances
from edgehash.index import unsuited_text
from edgehash.training import calibration
from edgehash.training.model import Model
from edgehash.training.train import as_model
from edgehash_export.bundle import check_destination, check_storage, side_files, write_bundle
from edgehash_export.index_file import Blueprint, Items, empty_index

CHECKED_ROWS, FAMILIARITY_ROWS = 256, 1000
FEWEST_TO_CALIBRATE_ON = 200
CODES_A_BATCH = 65_536


def export(
    model: Any,
    vectors: Any,
    bundle: str | PathLike[str],
    *,
    codes: Any = None,
    ids: Any = None,
    groups: Any = None,
    payloads: Any = None,
    column: Any = None,
    rerank: bool = False,
    partitions: int | Literal["auto"] = "auto",
    queries: Any = None,
    device: str | PathLike[str] | None = None,
    storage: int | str | None = None,
    embedder: str | None = None,
    overwrite: bool = False,
    discard_added: bool = False,
    threads: int | None = None,
) -> Path:
    """Write a bundle. Without `vectors` it holds the given or the model's own `codes`, or else starts empty.

    model          a model file, a `Model`, a fitted hasher, or a Pipeline that ends in one
    ids            integers or text, by default the row numbers; these three may name columns or files
    rerank         also keep a byte a dimension for each item, to rerank the shortlist with
    partitions     how many; 0 for none. `queries` are examples to calibrate them on
    device         a profile whose storage the bundle must fit, now and as it grows; or give `storage`
    discard_added  with `overwrite`, replace even a bundle that has had items added
    """
    if vectors is not None and codes is not None:
        raise InputError("give vectors or codes, not both")
    folder, runtime = Path(bundle), host.runtime()
    check_destination(runtime, folder, overwrite=overwrite, discard_added=discard_added)
    is_estimator, model = hasattr(model, "fit"), as_model(model)
    columns = {"ids": ids, "groups": groups, "payloads": payloads}
    if embedder and model.embedder not in (None, embedder):
        raise InputError(f"the model was trained on vectors from {model.embedder!r}, not from {embedder!r}")
    if vectors is None:
        table = _code_table(model, model.codes if codes is None else codes, rerank, **columns)
    else:
        table = read_table(vectors, column=column, features=model.features, **columns)
        _check_vectors(model, table.vectors, "vectors")
        if is_estimator and model.encoder:  # which has kept nothing of what its items are like
            model = replace(model, calibration=calibration.calibrate(model.encoder, table.vectors))
    if model.encoder:
        model = replace(model, encoder=encoder_for(model.encoder, table.vectors))
    features = model.features or table.features
    examples = None if queries is None else read_vectors(queries, features=features)
    if examples is not None:
        _check_vectors(model, examples, "queries")
        if not len(examples):
            raise InputError("there are no queries to calibrate the partitions on")
    elif partitions == "auto" and "sample_queries" in model.summary:
        partitions = 0  # its queries are unlike its items, so the items cannot show how many to probe
    blueprint = Blueprint(
        model.bits, model.encoder, model.calibration, model.embedder or embedder, rerank, features
    )
    write_items(
        folder,
        replace(blueprint, storage_limit=_storage_limit(device, storage)),
        table,
        are_codes=vectors is None,
        wanted_partitions=partitions,
        examples=examples,
        threads=threads,
        overwrite=overwrite,
        discard_added=discard_added,
    )
    return folder


def write_items(
    folder: Path,
    blueprint: Blueprint,
    table: Table,
    *,
    are_codes: bool,
    wanted_partitions: int | str = "auto",
    examples: Vectors | None = None,
    threads: int | None = None,
    **permissions: bool,
) -> None:
    rows, kind, threads = table.vectors, abi.CODES if are_codes else abi.VECTORS, thread_count(threads)
    if len(rows) > MAX_ITEMS:
        raise InputError(f"a bundle holds at most {MAX_ITEMS:,} items, not {len(rows):,}")
    columns = columns_for(len(rows), table.ids, table.groups, table.payloads)
    if blueprint.storage_limit:
        check_storage(bundle_bytes(blueprint, len(rows)), blueprint.storage_limit)

    corpus = partitions.Corpus(blueprint, kind, rows, examples, threads)
    count = partitions.choose_count(wanted_partitions, len(rows), blueprint.bits)
    is_optional = wanted_partitions == "auto"
    spare = (
        blueprint.storage_limit - bundle_bytes(blueprint, len(rows), count)
        if blueprint.storage_limit
        else math.inf
    )
    if count and (spare >= 0 or not is_optional):
        blueprint = corpus.partitioned(count, only_if_it_pays=is_optional, spare_bytes=spare)
    encoder = blueprint.encoder
    # Distances are calibrated on the items, which may be denser or less familiar than the training rows.
    recalibrates = (
        encoder
        and encoder.quantiser
        and encoder.quantiser.codes_outliers
        and len(rows) >= FEWEST_TO_CALIBRATE_ON
    )
    if encoder and recalibrates:
        blueprint = replace(blueprint, encoder=replace(encoder, calibration=DistanceCalibration()))

    def calibrate(index: Snapshot) -> dict[str, float]:
        fields: dict[str, float] = {}
        if index.info.partitions:
            fields["probes"] = corpus.probes_needed(index, columns[0])
        if index.info.suited < RETRAIN_SUITED:
            progress.note(unsuited_text(index.info.suited, len(rows)))
        if encoder and recalibrates:
            asked = some_rows(len(rows), distances.QUERIES)
            fields |= distances.fit_calibration(index, encoder, rows, columns[0], asked, threads)._asdict()
        return fields

    checked = None if are_codes or not len(rows) else take(rows, some_rows(len(rows), CHECKED_ROWS))
    with closing(_batches(kind, rows)) as stream:
        items = Items(len(rows), kind, stream, columns)
        write_bundle(
            host.runtime(),
            folder,
            blueprint,
            items,
            test_vectors=checked,
            threads=threads,
            calibrate=calibrate,
            **permissions,
        )


def encoder_for(encoder: Encoder, vectors: Vectors) -> Encoder:
    """Product codes that won by fitting their own training rows are kept only for those rows."""
    if not (encoder.product and encoder.for_other_items):
        return encoder
    if not len(vectors):
        return encoder.for_other_items
    from edgehash.hashing.product import coding_errors

    with np.errstate(invalid="ignore"):  # a zero vector is refused, with its row, when it is encoded
        centred = encoder.project(take(vectors, some_rows(len(vectors), FAMILIARITY_ROWS)))
    is_familiar = np.median(coding_errors(encoder.product, centred)) <= encoder.product.familiar_error
    return encoder if is_familiar else encoder.for_other_items


def _check_vectors(model: Model, vectors: Vectors, name: str) -> None:
    if model.encoder is None:
        raise InputError(
            f"this model was trained from a matrix alone and cannot encode; export it without {name}"
        )
    if vectors.shape[1] != model.encoder.dimensions:
        raise InputError(
            f"the model takes {name} of {model.encoder.dimensions:,} dimensions, not {vectors.shape[1]:,}"
        )


def _code_table(model: Model, codes: Any, rerank: bool, **columns: Any) -> Table:
    words = words_for(whole_number(model.bits, "bits", MAX_BITS))
    is_weighted = model.encoder and model.encoder.quantiser
    if (rerank and not model.encoder) or (codes is not None and (rerank or is_weighted)):
        raise InputError("reranking and weighted scoring need the items' vectors, not their codes")
    if codes is None:
        codes = np.empty((0, words), np.uint64)
    return read_table(as_codes(codes, words)[0], **columns)


def _storage_limit(device: Any, storage: int | str | None) -> int:
    if device is None and storage is None:
        return 0
    from device_sim.profiles import load_profile

    return load_profile(device, storage=storage).storage or 0


def _batches(kind: int, rows: Vectors) -> Generator[NDArray[Any], None, None]:
    in_slices = (rows[start : start + CODES_A_BATCH] for start in range(0, len(rows), CODES_A_BATCH))
    with progress.task("Encoding the items", len(rows)) as advance:
        for batch in batches(rows) if kind == abi.VECTORS else in_slices:
            yield batch
            advance(len(batch))


def bundle_bytes(blueprint: Blueprint, items: int, partition_count: int = 0, column_bytes: int = 0) -> int:
    """What a bundle will take, to within its padding. `column_bytes` is for its ids, groups and payloads."""
    code = 8 * words_for(blueprint.bits)
    features = len(blueprint.encoder.centre) if blueprint.encoder else 0
    vector = 4 + features + -features % 4 if blueprint.rerank else 0
    order = (partition_count - 1).bit_length() if partition_count else 0
    order_bits = order + 1 + partition_count / 2**order + items.bit_length() / 64 if partition_count else 0
    growing = items * (code + vector + order_bits / 8) + partition_count * (code + 3) + column_bytes
    fixed = len(empty_index(host.runtime(), blueprint)) + sum(map(len, side_files(blueprint).values()))
    return fixed + int(growing * (1 + 4 / CHECKSUM_BLOCK))
