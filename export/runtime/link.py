"""Linking the runtime for WebAssembly and Android, with the LLVM tools of pip's ziglang."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from device_sim import abi
from device_sim.errors import InputError
from edgehash_export.runtime.targets import Target

GLUE = Path(__file__).parent / "glue"
PAGE_BYTES = 16_384  # Android 15 devices may use these, and refuse a library that is aligned for less
WASM_STACK_BYTES = 65_536


def tools_folder() -> Path:
    if (tools := find_spec("ziglang")) is None or tools.origin is None:
        raise InputError("this target needs a linker: pip install '.[link]' in edgehash's source folder")
    return Path(tools.origin).parent


def _link(code: bytes, *commands: list[str]) -> bytes:
    """Run the commands in a folder of their own, where they turn `runtime.o` into `linked`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "runtime.o").write_bytes(code)
        for command in commands:
            tool = [sys.executable, str(tools_folder() / "__main__.py"), *command]
            child = subprocess.run(tool, cwd=folder, capture_output=True, text=True, check=False)
            if child.returncode:
                raise RuntimeError(f"{command[0]} failed:\n{child.stderr[-4000:]}")
        return Path(folder, "linked").read_bytes()


def wasm_module(code: bytes) -> bytes:
    """It imports nothing. Its memory is the caller's from `__heap_base` up."""
    exports = [f"--export={name}" for name in ("__heap_base", *(abi.PREFIX + f for f in abi.FUNCTIONS))]
    layout = [
        "--stack-first",
        "-z",
        f"stack-size={WASM_STACK_BYTES}",
        "--compress-relocations",
        "--strip-all",
    ]
    return _link(code, ["wasm-ld", "--no-entry", *exports, *layout, "runtime.o", "-o", "linked"])


def jni_library(code: bytes, target: Target) -> bytes:
    """The runtime and its JNI binding, as a shared library that depends on no other."""
    headers = ["-ffreestanding", "-nostdinc", "-isystem", str(tools_folder() / "lib" / "include")]
    build = [f"--target={target.triple}", "-Os", "-fPIC", "-fno-stack-protector", "-fno-unwind-tables", "-c"]
    layout = ["-z", f"max-page-size={PAGE_BYTES}", "--hash-style=both", "-Bsymbolic", "--strip-all"]
    shared = ["-shared", "-soname", "libedgehash.so", "--no-undefined"]
    return _link(
        code,
        ["clang", *build, *headers, str(GLUE / "edgehash_jni.c"), "-o", "jni.o"],
        ["ld.lld", *shared, *layout, "runtime.o", "jni.o", "-o", "linked"],
    )
