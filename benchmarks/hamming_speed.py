"""Hamming search through the public Python API beside FAISS's IndexBinaryFlat, one thread each."""

import itertools
import tempfile
from pathlib import Path

import faiss
import numpy as np

import edgehash
from benchmarks.common import geometric_mean, one_by_one, race

QUERIES, SINGLES = 256, 32


def speed_ups(folder, items, bits):
    rng = np.random.default_rng(0)
    codes, queries = (
        rng.integers(2**64, size=(rows, bits // 64), dtype=np.uint64) for rows in (items, QUERIES)
    )
    bundle = edgehash.export(edgehash.Model(bits), None, folder, codes=codes, partitions=0, overwrite=True)
    ours, theirs, asked = (
        edgehash.Index(bundle, threads=1),
        faiss.IndexBinaryFlat(bits),
        queries.view(np.uint8),
    )
    theirs.add(codes.view(np.uint8))

    def by_heap_or_counting(use_heap, search):
        theirs.use_heap = use_heap
        return search()

    def compare(our_search, their_search, count):
        seconds = race(
            our_search,
            *(lambda heap=heap: by_heap_or_counting(heap, their_search) for heap in (True, False)),
            rounds=3,
        )
        return seconds[0] / count, min(seconds[1:]) / seconds[0]

    def at(k):
        assert np.array_equal(ours.search(codes=queries[:8], k=k).distances, theirs.search(asked[:8], k)[0])
        batch = compare(lambda: ours.search(codes=queries, k=k), lambda: theirs.search(asked, k), QUERIES)
        single = compare(
            one_by_one(lambda query: ours.search(codes=query, k=k), queries[:SINGLES]),
            one_by_one(lambda query: theirs.search(query, k), asked[:SINGLES, None]),
            SINGLES,
        )
        return batch, single

    return {(items, bits, k): at(k) for k in (10, 100)}


def run(bench):
    faiss.omp_set_num_threads(1)
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for items, bits in itertools.product((100_000, 1_000_000), (64, 128, 256, 512)):
            results |= speed_ups(Path(folder), items, bits)

    rows = [
        [f"{items:,}", bits, k, *(f"{1e6 * seconds:.0f} µs, {ratio:.1f}x" for seconds, ratio in pair)]
        for (items, bits, k), pair in results.items()
    ]
    ratios = np.array(list(results.values()))[:, :, 1].T
    summary = [
        [name, "", "", *(f"**{summarise(column):.1f}x**" for column in ratios)]
        for name, summarise in (("geometric mean", geometric_mean), ("least", min))
    ]
    bench.table("hamming-speed", ["Codes", "Bits", "k", "In a batch", "Single"], rows + summary)
