"""Measure every published figure, or those of the named benchmarks."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import NAMES
from benchmarks.bench import Bench
from benchmarks.common import hold_to_avx2

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="the folder of .npz data sets")
parser.add_argument("work", type=Path, help="a folder for large inputs and finished results")
parser.add_argument("names", nargs="*", metavar="name", default=NAMES, help=", ".join(NAMES))
parser.add_argument("--publish", action="store_true", help="also rewrite the tables and plots in docs/")
parser.add_argument("--avx2", action="store_true", help="hold FAISS and edgehash's searches to AVX2")
options = parser.parse_intermixed_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(NAMES)}")

if len(options.names) == 1:
    if options.avx2:
        hold_to_avx2()
    bench = Bench(options.data.absolute(), options.work.absolute(), options.publish)
    import_module(f"benchmarks.{options.names[0]}").run(bench)
else:  # a process each, since they set thread counts for the whole of it
    flags = ["--publish"] * options.publish + ["--avx2"] * options.avx2
    for name in options.names:
        subprocess.run(
            [sys.executable, "-m", "benchmarks", options.data, options.work, name, *flags], check=True
        )
