"""The runtime for this machine: compiled on first use, then loaded from a cache."""

import os
import sys
import zlib
from functools import cache
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__ as cpu_features

from device_sim.errors import InputError
from device_sim.runtime import IMAGE_SUFFIX, OBJECT_SUFFIX, Runtime

ROOT = Path(__file__).parent.parent
SOURCES = (
    *(f"device_sim/{name}.py" for name in ("kernel/*", "abi", "format")),
    *(f"export/runtime/{name}.py" for name in ("build", "compiler", "image", "targets")),
)
IS_X86 = bool(cpu_features.get("SSE2"))


def widest_vector() -> int:
    """In bytes. It follows NPY_DISABLE_CPU_FEATURES, which since numpy 2.4 clears only the X86_V groups."""
    has = cpu_features.get
    if not has("X86_V3", has("AVX2") and has("FMA3")):
        return 16
    return 64 if has("X86_V4", has("AVX512_SKX")) and has("AVX512VBMI") and has("AVX512VPOPCNTDQ") else 32


def runtime(vector_bytes: int = 64) -> Runtime:
    """With the widest vectors that this machine has, up to `vector_bytes`."""
    return _runtime(min(vector_bytes, widest_vector()))


@cache
def _runtime(vector_bytes: int) -> Runtime:
    version = zlib.crc32(
        b"".join(file.read_bytes() for files in SOURCES for file in sorted(ROOT.glob(files)))
    )
    suffix = IMAGE_SUFFIX if IS_X86 and sys.platform == "linux" else OBJECT_SUFFIX
    name = f"{sys.platform}-{'x86_64' if IS_X86 else 'arm64'}-{8 * vector_bytes}-{version:08x}{suffix}"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    path = Path(os.environ.get("EDGEHASH_CACHE") or Path(home, "edgehash"), name)
    is_homeless = path.parts[0] == "~"  # which would be a folder of that name, here
    if is_homeless or not (os.access(path, os.R_OK) or _can_write_in(path.parent)):
        path = _private_temporary_folder() / name
    if not path.exists():
        compile_runtime(vector_bytes, path)
    return Runtime(path)


def _can_write_in(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _private_temporary_folder() -> Path:
    import tempfile

    folder = Path(tempfile.gettempdir(), f"edgehash-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:  # code is loaded from here
        raise InputError(f"{folder} is open to other users; set EDGEHASH_CACHE to a folder of your own")
    return folder


def compile_runtime(vector_bytes: int, path: Path) -> None:
    from llvmlite.binding import get_process_triple

    from device_sim.files import replacing
    from edgehash import progress
    from edgehash_export.runtime.build import compile_object
    from edgehash_export.runtime.image import link_image
    from edgehash_export.runtime.targets import Target, x86_64

    triple = get_process_triple() + ("-elf" if sys.platform == "win32" else "")
    with progress.task("Compiling the kernel (once)"):
        code, _ = compile_object(x86_64(triple, vector_bytes) if IS_X86 else Target(triple))
    with replacing(path) as file:
        file.write(link_image(code) if path.suffix == IMAGE_SUFFIX else code)
