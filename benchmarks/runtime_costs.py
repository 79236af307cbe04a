"""The runtime's size for each target, its memory beyond the map, and the NEON instructions that it executes.

Nothing here is timed. It needs aarch64-linux-gnu-gcc, qemu-aarch64 and llvm-mca.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import edgehash
from benchmarks.common import ROOT
from device_sim import abi
from device_sim.runtime import address
from device_sim.snapshot import Snapshot
from edgehash import host
from edgehash_export.runtime.build import compile_object
from edgehash_export.runtime.targets import TARGETS

QUERIES, MILLION = 6, 1_000_000


def instructions(program, index_file, queries):
    """Those of each eh_search, from qemu's log of the blocks that it translates and runs."""
    command = ["qemu-aarch64", "-cpu", "cortex-a53", "-d", "in_asm,exec,nochain", program, index_file]
    text = "\n".join(" ".join(map(repr, query)) for query in queries.tolist())
    log = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stderr
    blocks = re.findall(r"^IN:.*\n((?:0x.*\n)+)", log, re.MULTILINE)
    lengths = {int(block.split(":")[0], 16): block.count("\n") for block in blocks}
    counts, is_inside = [], False
    for start, function in re.findall(r"^Trace .*?/(\w+)/.*\] (\w*)", log, re.MULTILINE):
        if function == "eh_search" and not is_inside:
            counts.append(0)
        is_inside = function == "eh_search" or (is_inside and function != "main")
        if is_inside:
            counts[-1] += lengths[int(start, 16)]
    return counts


def neon_rows(folder, base, queries):
    runtime, program, source = (
        folder / "android-arm64",
        folder / "search",
        ROOT / "examples/c/search.c",
    )
    build = ["aarch64-linux-gnu-gcc", "-static", "-I", runtime, source, runtime / "edgehash.o", "-o", program]
    subprocess.run(build, check=True)

    def an_item(bits, scoring):
        model = edgehash.train(base[:20_000], bits=bits, scoring=scoring, effort=0.2)
        bundle = edgehash.export(model, base, folder / f"{scoring}-{bits}", partitions=0)
        _, *counts = instructions(
            program, bundle / "index.bin", queries[:QUERIES]
        )  # the first checks the file
        return f"{np.mean(counts) / len(base):.1f}"

    return [(bits, an_item(bits, "hamming"), an_item(bits, "weighted")) for bits in (64, 128, 256)]


def cycle_rows(assembly):
    """The reference scan's loop is the block that counts 16 registers, up to its branch. That is 16 items."""
    blocks = (re.split(r"\t(?:tbn?z|cbn?z|b\.)", block)[0] for block in re.split(r"\.LBB\w+:", assembly))
    [loop] = [block for block in blocks if block.count("\tcnt\tv") == 16]
    for core in "apple-a13", "cortex-a78", "cortex-a53":
        command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", "-iterations=100"]
        report = subprocess.check_output(command, input=loop, text=True)
        yield f"`{core}`", f"{int(re.search(r'Total Cycles: +(.+)', report)[1]) / 100 / 16:.1f}"


def million(folder, base):
    model = edgehash.train(base[:20_000], bits=128, effort=0.2)
    return edgehash.export(model, np.resize(base, (MILLION, base.shape[1])), folder / "million", partitions=0)


def memory_rows(bundle, base):
    """The runtime allocates nothing, so its memory is what it asks for."""
    edgehash.Index(bundle).add(base[:1000])
    file, journal = (np.fromfile(bundle / name, np.uint8) for name in ("index.bin", "journal.bin"))
    index, request = Snapshot(host.runtime(), file), np.zeros((), abi.REQUEST)
    sizes = {"The open index": host.runtime().index_size(len(file))}
    for k in (10, 1000):
        request["count"], request["k"] = 1, k
        sizes[f"Workspace and hits, k = {k:,}"] = (
            index.call("workspace_size", address(request)) + k * abi.HIT.itemsize
        )
    sizes["A filter"] = index.call("filter_size")
    sizes["A journal of 1,000 items, and its overlay"] = len(journal) + index.call(
        "overlay_size", address(journal), len(journal), 0
    )
    return [(name, f"{size / 1000:.0f}") for name, size in sizes.items()]


def size_rows(folder):
    for target in TARGETS:
        files = [
            file
            for file in edgehash.write_runtime(target, folder / target)
            if file.suffix in (".o", ".so", ".wasm")
        ]
        yield f"`{target}`", ", ".join(f"{file.name} {file.stat().st_size / 1000:.0f}" for file in files)


def run(bench):
    base, queries = bench.load("sift")
    bench.table(
        "scan-cycles", ["Core", "Cycles an item"], cycle_rows(compile_object(TARGETS["android-arm64"])[1])
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bench.table("runtime-sizes", ["target", "KB"], list(size_rows(folder)))
        bench.table("runtime-neon", ["bits", "Hamming", "weighted"], neon_rows(folder, base, queries))
        bench.table("runtime-memory", ["", "KB"], memory_rows(million(folder, base), base))
