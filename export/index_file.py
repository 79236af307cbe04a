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


@dataclass(frozen=True)
class Calibration:
    """What the training items were like."""

    usual: tuple[float, float, float, float] = (0, 0, 0, 0)  # the header's usual_* fields, in their order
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
    centres: NDArray[np.uint64] | None = None  # a code for each partition
    probes: int = 0
    residuals: Residuals | None = None
    storage_limit: int = 0
    next_id: int = 0  # ids below it are never handed out


@dataclass(frozen=True)
class Items:
    count: int
    kind: int  # abi.VECTORS or abi.CODES
    batches: Iterable[NDArray[Any]]
    columns: Columns = (None, None, None)


def _padded(array: Floats) -> Floats:
    padding = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % fmt.FLOAT_LANES)]
    return np.pad(array.astype("<f4"), padding).ravel()


def synthetic_vectors(encoder: Encoder, count: int) -> Floats:
    """Seeded noise, never users' vectors, on the scale of the data where the encoder reveals that."""
    noise = np.random.default_rng(0).standard_normal((count, encoder.dimensions), np.float32)
    return (
        noise if encoder.steps else encoder.centre + noise * (np.abs(encoder.centre).mean() or np.float32(1))
    )


def _encoder_sections(encoder: Encoder) -> dict[Section, NDArray[Any]]:
    steps, weights, width = [], [], encoder.dimensions
    for step in encoder.steps:
        kind = fmt.NORMALIZE
        if isinstance(step, Affine):
            kind, width = fmt.SCALE if step.weights.ndim == 1 else fmt.MATRIX, len(step.offset)
            weights += [step.weights, step.offset]
        steps += [kind, width]
    cases = synthetic_vectors(encoder, SELF_TEST_CASES)
    sections = {
        Section.STEPS: np.array(steps, "<i4"),
        Section.WEIGHTS: np.concatenate(
            [_padded(part) for part in (*weights, encoder.centre, encoder.weights, encoder.offset)]
        ),
        Section.SELF_TEST: np.hstack([cases, encoder.project(cases)]).astype("<f4"),
    }
    return sections | ({Section.QUANTISER: encoder.quantiser.parameters} if encoder.quantiser else {})


def _in_blocks(codes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    padded = np.pad(codes, ((0, -len(codes) % fmt.BLOCK), (0, 0)))
    return padded.reshape(-1, fmt.BLOCK, codes.shape[1]).transpose(0, 2, 1)


def empty_index(runtime: Runtime, blueprint: Blueprint, encoder_checksum: int = 0) -> Bytes:
    encoder, calibration = blueprint.encoder, blueprint.calibration
    sections: dict[Section, NDArray[Any]] = {
        Section.EMBEDDER: np.frombuffer(to_utf8(blueprint.embedder or ""), np.uint8)
    }
    fields: dict[str, Any] = {
        "magic": fmt.INDEX_MAGIC,
        "version": fmt.VERSION,
        "encoder_checksum": encoder_checksum,
        "storage_limit": blueprint.storage_limit,
        "next_id": np.uint64(blueprint.next_id).view(np.int64),
        "bits": blueprint.bits,
        "shortlist": SHORTLIST if blueprint.rerank else 0,
    }
    fields |= zip(
        ("usual_length", "usual_length_spread", "usual_share", "usual_share_spread"),
        calibration.usual,
        strict=True,
    )
    if encoder:
        sections |= _encoder_sections(encoder)
        fields |= {
            "metric": fmt.METRICS.index(encoder.metric),
            "dimensions": encoder.dimensions,
            "features": len(encoder.centre),
        }
        if encoder.quantiser:
            fields |= {name: value for name, value in vars(encoder.quantiser).items() if name != "parameters"}
    if calibration.curve is not None:
        sections[Section.CURVE] = calibration.curve.astype("<f4")
    if blueprint.centres is not None:
        sections[Section.CENTRES] = _in_blocks(blueprint.centres)
        fields |= {"partitions": len(blueprint.centres), "probes": blueprint.probes}
    if residuals := blueprint.residuals:
        coder, rows = (
            residuals.encoder,
            np.pad(residuals.values, ((0, 0), (0, -residuals.values.shape[1] % 4))),
        )
        assert coder.quantiser
        sections[Section.CENTRE_VECTORS] = np.hstack(
            [residuals.scales.astype("<f4")[:, None].view(np.int8), rows]
        )
        sections[Section.RESIDUAL_WEIGHTS] = np.concatenate(
            [_padded(part) for part in (coder.centre, coder.weights, coder.offset)]
        )
        scoring = dict(vars(coder.quantiser))
        sections[Section.QUANTISER] = scoring.pop("parameters")
        fields |= {
            name if name in ("rank", "regions") else f"residual_{name}": value
            for name, value in scoring.items()
        }

    header, body = np.zeros((), fmt.HEADER), bytearray(fmt.HEADER_BYTES)
    for which in Section:
        body += bytes(-len(body) % fmt.ALIGNMENT)
        if which == Section.CHECKSUMS:
            sections[which] = np.zeros(-(-len(body) // fmt.CHECKSUM_BLOCK), "<u4")
        part = sections.get(which, np.empty(0, np.uint8))
        header["sections"][which] = len(body), part.size, 8 * part.itemsize if part.size else 0
        body += part.tobytes() + bytes(-part.nbytes % 8)
    for name, value in (fields | {"size": len(body)}).items():
        header[name] = value
    file = buffer(len(body))
    file[:] = np.frombuffer(header.tobytes() + body[fmt.HEADER_BYTES :], np.uint8)
    checked(runtime.seal(address(file), len(file)))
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
    amend_header(runtime, full, origin=0, parent=0, parent_journal=0, added=0, added_length=0, added_share=0)
    return full


def amend_header(runtime: Runtime, file: Bytes, **fields: int) -> None:
    for name, value in fields.items():
        file[: fmt.HEADER_BYTES].view(fmt.HEADER)[name] = value
    checked(runtime.seal(address(file), len(file)))
