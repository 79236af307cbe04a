"""The compiler refuses a kernel that may raise, and IR that it does not recognise."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from edgehash_export.runtime import compiler

ROOT = Path(__file__).parent.parent.parent
KERNELS = """
import sys

from device_sim import abi
from device_sim.kernel.memory import function, inline
from edgehash_export.runtime.compiler import compile_kernel
from edgehash_export.runtime.targets import TARGETS

@function
def raising(n):
    if n == 3:
        raise ValueError("three")
    return n

@function
def asserting(n):
    assert n > 0
    return n

@function
def stepping(n):
    total = 0
    for i in range(0, 100, n):
        total += i
    return total

@function
def indexing(n):
    return (3, 5, 8)[n]

@inline
def inlined(n):
    return (3, 5, 8)[n]

@function
def inlining(n):
    return inlined(n) + 1

@function
def calling(n):
    return asserting(n) + 1

@function
def delegating(n):
    return stepping(n) + 1

@function
def sound(n):
    return stepping(4) + (3, 5)[n & 1]

sys.modules["device_sim.kernel.entry"] = sys.modules[__name__]
for name in sys.argv[1:]:
    abi.FUNCTIONS = {name: "i"}
    try:
        compile_kernel(TARGETS["linux-armv7"])
        print("compiled")
    except RuntimeError as error:
        print(error)
"""
CULPRITS = {name: name for name in ("raising", "asserting", "stepping", "indexing")}
CULPRITS |= {"inlining": "inlined", "calling": "asserting", "delegating": "stepping"}

IR = """
target triple = "x86_64-unknown-linux-gnu"
define i32 @_ZN4scanE(ptr %p) {
  %word = load i64, ptr %p, align 8
  store i64 %word, ptr %p, align 8
  ret i32 1
}
"""


@pytest.fixture(scope="module")
def verdicts():
    names = [*CULPRITS, "sound"]
    environment = os.environ | {"NUMBA_OPT": "0", "PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output([sys.executable, "-c", KERNELS, *names], env=environment, text=True)
    return dict(zip(names, printed.splitlines(), strict=True))


@pytest.mark.parametrize("entry", CULPRITS)
def test_a_function_that_may_raise_is_named(verdicts, entry):
    assert f"in: {CULPRITS[entry]}. " in verdicts[entry]


def test_exits_that_are_provably_dead_are_allowed(verdicts):
    assert verdicts["sound"] == "compiled"


@pytest.mark.parametrize(
    ("missing", "rewrite"),
    [
        ("target", "drop the host's target"),
        ("load", "align loads"),
        ("store", "align stores"),
        ("define", "forbid library calls"),
        ("ret", "mark the exception exits"),
    ],
)
def test_a_rewrite_that_matches_nothing_is_named(missing, rewrite, monkeypatch):
    monkeypatch.setattr(compiler, "_kernel_ir", lambda target: IR.replace(missing, "other"))
    with pytest.raises(RuntimeError, match=f"{rewrite}.* matches nothing"):
        compiler.compile_kernel(None)
