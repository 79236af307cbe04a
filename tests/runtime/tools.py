"""Building C programs against a target's runtime, and running them on the oldest processor that it claims."""

import os
import platform
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"
IS_LONG = bool(os.environ.get("EDGEHASH_LONG_TESTS"))

# The runtime calls no C library, so Android's objects run under any Linux.
NATIVE = "android-x86_64"
MACHINES = {
    NATIVE: ("cc", []),
    "android-arm64": ("aarch64-linux-gnu-gcc", ["qemu-aarch64", "-cpu", "cortex-a53"]),
    "linux-armv7": ("arm-linux-gnueabihf-gcc", ["qemu-arm", "-cpu", "cortex-a9"]),
}
if IS_LONG:
    MACHINES["linux-arm64"] = MACHINES["android-arm64"]
    MACHINES["linux-x86_64"] = ("cc", ["qemu-x86_64", "-cpu", "Nehalem"])
    MACHINES["linux-x86_64-avx2"] = ("cc", ["qemu-x86_64", "-cpu", "Haswell"])


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{' and '.join(missing)} not installed")


def need_x86_linux():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the runtime's programs are built on x86-64 Linux")


def need_linker():
    if not find_spec("ziglang"):
        pytest.skip("ziglang not installed: pip install '.[link]'")


def run(*command, given=None):
    child = subprocess.run(
        list(map(str, command)), input=given, capture_output=True, encoding="utf-8", timeout=3000
    )
    assert child.returncode == 0, f"status {child.returncode}: {child.stderr[-2000:]}"
    return child.stdout


def build(target, runtime, program, *sources):
    """The command that runs the program."""
    compiler, emulator = MACHINES[target]
    warnings = ["-Wall", "-Wextra", "-Werror"]
    headers = ["-I", runtime, "-I", EXAMPLES / "c"]
    run(compiler, "-O1", "-static", *warnings, *headers, *sources, runtime / "edgehash.o", "-o", program)
    return [*emulator, str(program)]
