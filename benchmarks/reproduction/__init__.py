"""Both papers' experiments, one to a file. They fill docs/reproduction.md."""

from threadpoolctl import threadpool_limits

from benchmarks.reproduction import caltech, crh, radius, ranks, semantic, sizes
from benchmarks.reproduction.study import Study


def run(bench):
    with threadpool_limits(1):  # the problems are too small to share out
        for experiment in ranks, radius, semantic, caltech, sizes, crh:
            experiment.run(Study(bench))
