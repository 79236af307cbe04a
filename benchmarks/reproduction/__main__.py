"""Both papers' experiments, with their baselines: every table and plot of docs/reproduction.md."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.common import arguments
from benchmarks.reproduction import caltech, crh, radius, ranks, semantic, sizes
from benchmarks.reproduction.study import Study

EXPERIMENTS = {
    each.__name__.rpartition(".")[2]: each for each in (ranks, radius, semantic, caltech, sizes, crh)
}

parser = arguments(__doc__)
parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS, help="some experiments")
parser.add_argument("--cache", type=Path, help="keep scores in this folder, a file a method, and reuse them")
options = parser.parse_args()
with threadpool_limits(1):  # the problems are too small to share out
    for name in options.only:
        EXPERIMENTS[name].run(Study(options.data, options.publish, options.cache))
