"""Writing a bundle: the index file, the ONNX encoder and a manifest, so that a crash leaves one whole."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from device_sim.encoder import Floats
from device_sim.errors import BudgetError, InputError
from device_sim.files import locked, sync, sync_folder, writable_map
from device_sim.format import ENCODER_FILE, INDEX_FILE, INDEX_MAGIC, JOURNAL_FILE, MANIFEST_FILE, VERSION
from device_sim.runtime import Runtime
from device_sim.snapshot import Bytes, Snapshot
from device_sim.staging import SIDE_FILES, settle, staged
from device_sim.store import Store
from edgehash_export.index_file import (
    Blueprint,
    Items,
    amend_header,
    empty_index,
    fill_index,
    synthetic_vectors,
)
from edgehash_export.onnx_encoder import check_model, encoder_model

OUR_FILES = (INDEX_FILE, JOURNAL_FILE, *SIDE_FILES)
# What the first bytes of each hold. An app may have a manifest.json of its own.
MARKS = {
    INDEX_FILE: INDEX_MAGIC.to_bytes(8, "little"),
    ENCODER_FILE: b"edgehash",
    MANIFEST_FILE: b'"format": "edgehash"',
}


def side_files(blueprint: Blueprint) -> dict[str, bytes]:
    """The encoder, empty if there is none, and the manifest, which is for people: no reader needs it."""
    encoder = blueprint.encoder
    manifest = {
        "format": "edgehash",
        "version": VERSION,
        "index": INDEX_FILE,
        "encoder": encoder and ENCODER_FILE,
        "embedder": blueprint.embedder,
        "dimensions": encoder and encoder.dimensions,
        "features": blueprint.features,
        "metric": encoder and encoder.metric,
        "scoring": encoder.scoring if encoder else "hamming",
        "coding": encoder.coding if encoder else "signs",
        "bits": blueprint.bits,
        "rerank": blueprint.rerank,
    }
    return {
        ENCODER_FILE: encoder_model(encoder, blueprint.embedder) if encoder else b"",
        MANIFEST_FILE: (json.dumps(manifest, indent=2) + "\n").encode(),
    }


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def check_destination(
    runtime: Runtime, folder: Path, *, overwrite: bool, discard_added: bool
) -> dict[str, float]:
    """Refuse a folder where writing would lose something. Returns header fields that retire its journal."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a bundle is a folder")
    present = set(folder.iterdir() if folder.exists() else ()) - {staged(folder / name) for name in OUR_FILES}
    if present and not overwrite:
        raise InputError(f"{folder} is not empty; pass --overwrite to replace the bundle in it")
    in_the_way = sorted(file.name for file in present if file.name in OUR_FILES)
    if not in_the_way:
        return {}
    marked = [name for name in in_the_way if name in MARKS and MARKS[name] in _start_of(folder / name)]
    for name in in_the_way:
        if INDEX_FILE not in marked or name not in (*marked, JOURNAL_FILE):
            raise InputError(f"{folder / name} is not a bundle's, and would be lost; choose another folder")

    if not discard_added:
        try:
            with Store(runtime, folder, folder).reading() as snapshot:
                added = snapshot.info.added if snapshot.info.count else 0
        except InputError as error:
            raise InputError(
                f"{error}. It may hold added items; pass --discard-added to replace it anyway"
            ) from None
        if added:
            raise InputError(
                f"{added:,} items were added to {folder} since its export, and exist nowhere else; "
                "export to another folder, or pass --discard-added"
            )
    if JOURNAL_FILE not in in_the_way:
        return {}
    return {
        "parent": int.from_bytes(_start_of(folder / JOURNAL_FILE)[8:16], "little", signed=True),  # its base
        "parent_journal": (folder / JOURNAL_FILE).stat().st_size,
    }


@contextmanager
def _staging(folder: Path) -> Iterator[None]:
    """Hold the folder. On failure take away what was made, the folder too if it is new."""
    made = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        settle(folder)
        try:
            yield
        finally:
            settle(folder)
            for parent in made:
                with suppress(OSError):  # it holds the bundle
                    parent.rmdir()
    sync_folder(folder.parent if folder.exists() else Path(folder.anchor))


def write_bundle(
    runtime: Runtime,
    folder: Path,
    blueprint: Blueprint,
    items: Items,
    *,
    test_vectors: Floats | None = None,
    overwrite: bool = False,
    discard_added: bool = False,
    threads: int = 1,
    calibrate: Callable[[Snapshot], dict[str, float]] | None = None,
) -> None:
    """`calibrate` is shown the finished index, and returns header fields: the probes, and the distances'."""
    folder, sides = folder.absolute(), side_files(blueprint)
    check_destination(runtime, folder, overwrite=overwrite, discard_added=discard_added)
    empty = empty_index(runtime, blueprint, runtime.checksum_of(sides[ENCODER_FILE]))

    with _staging(folder):
        amendments = check_destination(runtime, folder, overwrite=overwrite, discard_added=discard_added)
        with staged(folder / INDEX_FILE).open("w+b") as file:

            def allocate(size: int) -> Bytes:
                check_storage(size + sum(map(len, sides.values())), blueprint.storage_limit)
                return np.frombuffer(writable_map(file, size), np.uint8)

            index = fill_index(runtime, empty, items, allocate, threads=threads, scratch=folder)
            Snapshot(runtime, index).self_test()
            if blueprint.encoder:
                vectors = synthetic_vectors(blueprint.encoder, 16) if test_vectors is None else test_vectors
                check_model(sides[ENCODER_FILE], blueprint.encoder, vectors)
            if calibrate:
                amendments |= calibrate(Snapshot(runtime, index))
            if added := blueprint.added:
                length, _, share, _ = blueprint.calibration.usual  # inherited items show no drift
                amendments |= {"added": added, "added_length": added * length, "added_share": added * share}
            if amendments:
                amend_header(runtime, index, **amendments)
            del index
            sync(file)
        for name, content in sides.items():
            if content or (folder / INDEX_FILE).exists():
                with staged(folder / name).open("wb") as side:
                    side.write(content)
                    sync(side)
        sync_folder(folder)
        staged(folder / INDEX_FILE).replace(folder / INDEX_FILE)
        sync_folder(folder)
        (folder / JOURNAL_FILE).unlink(missing_ok=True)


def check_storage(size: int, limit: int) -> None:
    if limit and size > limit:
        raise BudgetError(
            f"the bundle takes {size:,} bytes, and the storage limit is {limit:,}; "
            "`edgehash plan` finds what fits"
        )
