"""Building an index file: an empty one that holds the model, and from that a full one."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim import format as fmt
from device_sim.encoder import Affine, Encoder, Floats
from device_sim.files import writable_map
from device_sim.format import Section
from device_sim.runtime import Runtime, address, buffer, checked
from device_sim.snapshot import Bytes, Columns, Snapshot
from device_sim.values import to_utf8

SELF_TEST_CASES = 2
SHORTLIST = 16  # candidates that are reranked for each hit
USUAL_FIELDS = "usual_length", "usual_length_spread", "usual_share", "usual_share_spread"

Parts = dict[Any, Any]  # a header field's value under its name, and a section's array under its `Section`


@dataclass(frozen=True)
class Calibration:
    """What the training items were like."""

    usual: tuple[float, float, float, float] = (0, 0, 0, 0)  # the header's USUAL_FIELDS
    curve: Floats | None = None  # for each Hamming distance, the usual distance in the metric


@dataclass(frozen=True)
class Residuals:
    """Codes each item's offset from its partition's centre; the bundle's encoder only picks partitions."""

    encoder: Encoder
    scales: Floats  # (partitions,)
    values: NDArray[np.int8]  # (partitions, features): a centre, in centred features, is scale * values


@dataclass(frozen=True)
class Blueprint:
    """All that an index file holds besides its items."""

    bits: int
    encoder: Encoder | None = None
    calibration: Calibration = Calibration()
    embedder: str | None = None
    rerank: bool = False
    features: tuple[str, ...] = ()  # the names of a vector's numbers, where they were a table's columns
    centres: NDArray[np.uint64] | None = None  # a code for each partition
    probes: int = 0
    residuals: Residuals | None = None
    storage_limit: int = 0
    next_id: int = 0  # ids below it are never handed out
    added: int = 0  # items that were added to an earlier bundle, and exist nowhere else


@dataclass(frozen=True)
class Items:
    count: int
    kind: int  # abi.VECTORS or abi.CODES
    batches: Iterable[NDArray[Any]]
    columns: Columns = (None, None, None)


def _padded(*arrays: Floats) -> Floats:
    """End to end, with every row padded."""
    paddings = ([(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % fmt.FLOAT_LANES)] for array in arrays)
    return np.concatenate(list(map(np.pad, arrays, paddings)), axis=None, dtype="<f4")


def _text(text: str) -> Bytes:
    return np.frombuffer(to_utf8(text), np.uint8)


def synthetic_vectors(encoder: Encoder, count: int) -> Floats:
    """Seeded noise, never users' vectors, on the scale of the data where the encoder reveals that."""
    noise = np.random.default_rng(0).standard_normal((count, encoder.dimensions), np.float32)
    return (
        noise if encoder.steps else encoder.centre + noise * (np.abs(encoder.centre).mean() or np.float32(1))
    )


def _encoder_parts(encoder: Encoder) -> Parts:
    steps, weights, width = [], [], encoder.dimensions
    for step in encoder.steps:
        kind = fmt.NORMALIZE
        if isinstance(step, Affine):
            kind, width = fmt.SCALE if step.weights.ndim == 1 else fmt.MATRIX, len(step.offset)
            weights += [step.weights, step.offset]
        steps += [kind, width]
    product = encoder.product
    projection = (product.centroids, product.penalties) if product else (encoder.weights, encoder.offset)
    cases = synthetic_vectors(encoder, SELF_TEST_CASES)
    parts: Parts = {
        "metric": fmt.METRICS.index(encoder.metric),
        "dimensions": encoder.dimensions,
        "features": len(encoder.centre),
        Section.STEPS: np.array(steps, "<i4"),
        Section.WEIGHTS: _padded(*weights, encoder.centre, *projection),
        Section.SELF_TEST: np.hstack([cases, encoder.project(cases)]).astype("<f4"),
        **encoder.calibration._asdict(),
    }
    if product:
        parts[Section.SUBSPACES] = np.concatenate(
            [product.first_rows, product.refiners, product.features], dtype="<i4"
        )
        limits = "max_error", "max_error_share", "harmless_error", "codes_outliers"
        parts |= {"parts": len(product.refiners), **{name: getattr(product, name) for name in limits}}
    elif encoder.quantiser:
        parts |= vars(encoder.quantiser)
        parts[Section.QUANTISER] = parts.pop("parameters")
    return parts


def _in_blocks(codes: NDArray[np.uint64], encoder: Encoder | None) -> NDArray[np.uint64]:
    cells = np.pad(codes, ((0, -len(codes) % fmt.BLOCK), (0, 0))).view(
        "u1" if encoder and encoder.quantiser else "<u8"
    )
    return cells.reshape(-1, fmt.BLOCK, cells.shape[1]).transpose(0, 2, 1).ravel().view("<u8")


def _residual_parts(residuals: Residuals) -> Parts:
    coder, rows = residuals.encoder, np.pad(residuals.values, ((0, 0), (0, -residuals.values.shape[1] % 4)))
    assert coder.quantiser
    scoring = dict(vars(coder.quantiser))
    return {
        Section.CENTRE_VECTORS: np.hstack([residuals.scales.astype("<f4")[:, None].view(np.int8), rows]),
        Section.RESIDUAL_WEIGHTS: _padded(coder.centre, coder.weights, coder.offset),
        Section.QUANTISER: scoring.pop("parameters"),
        **{
            name if name in ("rank", "regions", "codes_outliers") else f"residual_{name}": value
            for name, value in scoring.items()
        },
    }


def empty_index(runtime: Runtime, blueprint: Blueprint, encoder_checksum: int = 0) -> Bytes:
    parts: Parts = {
        "magic": fmt.INDEX_MAGIC,
        "version": fmt.VERSION,
        "encoder_checksum": encoder_checksum,
        "storage_limit": blueprint.storage_limit,
        "next_id": np.uint64(blueprint.next_id).view(np.int64),
        "bits": blueprint.bits,
        "shortlist": SHORTLIST if blueprint.rerank else 0,
        **dict(zip(USUAL_FIELDS, blueprint.calibration.usual, strict=True)),
        Section.EMBEDDER: _text(blueprint.embedder or ""),
        Section.FEATURE_NAMES: _text("".join(f"{name}\0" for name in blueprint.features)),
    }
    if blueprint.encoder:
        parts |= _encoder_parts(blueprint.encoder)
    if blueprint.calibration.curve is not None:
        parts[Section.CURVE] = blueprint.calibration.curve.astype("<f4")
    if blueprint.centres is not None:
        parts[Section.CENTRES] = _in_blocks(blueprint.centres, blueprint.encoder)
        parts |= {"partitions": len(blueprint.centres), "probes": blueprint.probes}
    if blueprint.residuals:
        parts |= _residual_parts(blueprint.residuals)
    return _laid_out(runtime, parts)


def _laid_out(runtime: Runtime, parts: Parts) -> Bytes:
    header, body = np.zeros((), fmt.HEADER), bytearray(fmt.HEADER_BYTES)
    for which in Section:
        body += bytes(-len(body) % fmt.ALIGNMENT)
        part = parts.get(which, np.empty(0, np.uint8))
        if which == Section.CHECKSUMS:
            part = np.zeros(-(-len(body) // fmt.CHECKSUM_BLOCK), "<u4")
        header["sections"][which] = len(body), part.size, 8 * part.itemsize if part.size else 0
        body += part.tobytes() + bytes(-part.nbytes % 8)
    file = buffer(len(body))
    file[:] = np.frombuffer(header.tobytes() + body[fmt.HEADER_BYTES :], np.uint8)
    fields = {name: value for name, value in parts.items() if isinstance(name, str)}
    amend_header(runtime, file, size=len(file), **fields)
    return file


def _journal_room(snapshot: Snapshot, items: Items) -> int:
    """Enough, even if each item came in a batch of its own for the first few thousand."""
    text = sum(len(to_utf8(text)) for column in items.columns if isinstance(column, list) for text in column)
    each = fmt.ENTRY_BYTES + snapshot.info.encoded_size + 8 * (text > 0)
    return text + items.count * each + (fmt.RECORD_BYTES + 8) * (1 + items.count // 16)


def fill_index(
    runtime: Runtime,
    empty: Bytes,
    items: Items,
    allocate: Callable[[int], Bytes] = buffer,
    *,
    threads: int = 1,
    scratch: Path | None = None,
) -> Bytes:
    """Put the items in a journal and compact it, so that the kernel is the only writer of items.

    `allocate` gives the new file's memory. The journal is a nameless file in `scratch`.
    """
    snapshot, done, length = Snapshot(runtime, empty), 0, 0
    with tempfile.TemporaryFile(dir=scratch) as file:
        journal = np.frombuffer(writable_map(file, _journal_room(snapshot, items)), np.uint8)
        for batch in items.batches:
            encoded = snapshot.encode(items.kind, batch, threads, done)
            record = snapshot.record(abi.ADD, encoded, items.columns, slice(done, done + len(batch)))
            journal[length : length + len(record)] = record
            done, length = done + len(batch), length + len(record)
            snapshot.attach(journal[:length], spare=items.count - done)
        plan, size = snapshot.plan_compaction()
        full = allocate(size)
        snapshot.compact(plan, full)
    history = dict.fromkeys(("origin", "parent", "parent_journal", "added", "added_length", "added_share"), 0)
    amend_header(runtime, full, export_drift=snapshot.info.drift, **history)
    return full


def amend_header(runtime: Runtime, file: Bytes, **fields: float) -> None:
    for name, value in fields.items():
        file[: fmt.HEADER_BYTES].view(fmt.HEADER)[name] = value
    checked(runtime.seal(address(file), len(file)))
