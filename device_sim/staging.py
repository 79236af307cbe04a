"""Replacing a bundle's files together. All are staged first, and renaming the index commits them."""

import os
from pathlib import Path

from device_sim.format import ENCODER_FILE, INDEX_FILE, MANIFEST_FILE

SIDE_FILES = (ENCODER_FILE, MANIFEST_FILE)


def staged(path: Path) -> Path:
    """Where a bundle's file is written, under the folder's lock, before it takes its name."""
    return path.with_name(f".{path.name}.staged")


STAGED_NAMES = {staged(Path(name)).name for name in (INDEX_FILE, *SIDE_FILES)}


def current_file(path: Path) -> Path:
    """A side file that is committed may not have its name yet. An empty one stands for none."""
    is_committed = staged(path).exists() and not staged(path.with_name(INDEX_FILE)).exists()
    return staged(path) if is_committed else path


def settle(folder: Path) -> None:
    """Under the folder's lock: finish what was committed, and discard what was not."""
    if STAGED_NAMES.isdisjoint(os.listdir(folder)):  # noqa: PTH208 (runs for every write)
        return
    for path in (folder / name for name in SIDE_FILES):
        if current_file(path) != path:
            if staged(path).stat().st_size:
                staged(path).replace(path)
            else:
                path.unlink(missing_ok=True)
        staged(path).unlink(missing_ok=True)
    staged(folder / INDEX_FILE).unlink(missing_ok=True)  # last, or the others would count as committed
