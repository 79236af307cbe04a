"""`runtime`: the search kernel, compiled for a device."""

from os import PathLike
from pathlib import Path

from device_sim.errors import InputError
from device_sim.files import replacing
from edgehash import host, progress
from edgehash_export.reference import reference_index
from edgehash_export.runtime.package import check_target, runtime_files


def write_runtime(target: str, folder: str | PathLike[str], *, benchmark: bool = False) -> list[Path]:
    """Write a target's library, header and bindings, and return their paths. Other files in `folder` stay.

    benchmark  also write benchmark.bin, the index that examples/c/benchmark.c times on a device
    """
    check_target(target)
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the runtime needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with progress.task(f"Compiling for {target}"):
        files = runtime_files(target)
    if benchmark:
        files["benchmark.bin"] = reference_index(host.runtime()).tobytes()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as file:
            file.write(content)
    return [folder / name for name in files]
