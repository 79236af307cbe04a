"""Durable adds beside sqlite-vec's inserts, and what a journal costs a search."""

import shutil
import tempfile
from pathlib import Path

import apsw
import numpy as np
import sqlite_vec

import edgehash
from benchmarks import million
from benchmarks.common import one_by_one, race, recall, timed
from benchmarks.patches import patch_queries

ADDS = 300


def sqlite_inserter(path, codes, journal_mode):
    """Its quickest form: codes that are ready made, where we also encode the vector."""
    database = apsw.Connection(str(path))
    database.enable_load_extension(True)
    database.load_extension(sqlite_vec.loadable_path())
    database.execute("create virtual table items using vec0(code bit[128])")
    insert = "insert into items(code) values (vec_bit(?))"
    with database:
        database.executemany(insert, ((code.tobytes(),) for code in codes))
    database.pragma("journal_mode", journal_mode)
    database.pragma("synchronous", "full")
    return lambda row: database.execute(insert, (codes[row].tobytes(),))


def add_times(folder, bundle, queries):
    index = edgehash.Index(shutil.copytree(bundle, folder / "bundle"))
    adders = [lambda row: index.add(queries[row])]
    adders += [sqlite_inserter(folder / mode, index.codes(), mode) for mode in ("wal", "delete")]
    return np.median([[timed(lambda: add(row))[1] for add in adders] for row in range(ADDS)], axis=0)  # noqa: B023


def grown(folder, bench, count, share, **options):
    base, exported = million.vectors(bench)[:count], round(count * (1 - share))
    index = edgehash.Index(
        edgehash.export(million.model(bench), base[:exported], folder, **options), threads=1
    )
    edgehash.Index(folder).add(base[exported:])
    return index


def journal_row(name, index, queries):
    compacted = edgehash.Index(shutil.copytree(index.path, index.path.with_suffix(".compacted")), threads=1)
    compacted.compact()
    seconds = race(*(one_by_one(each.search, queries) for each in (index, compacted))) / len(queries)
    return [name, *(f"{1e6 * value:.0f} µs" for value in seconds), f"{seconds[0] / seconds[1]:.2f}x"]


def run(bench):
    queries = patch_queries()
    with tempfile.TemporaryDirectory(dir=bench.ours) as temporary:
        folder = Path(temporary)
        small = edgehash.export(million.model(bench), million.vectors(bench)[:10_000], folder / "small")
        rows = [
            [name, *(f"{1e3 * seconds:.2f} ms" for seconds in add_times(folder / name, bundle, queries))]
            for name, bundle in (("10k", small), ("1M", million.bundle(bench)))
        ]
        bench.table(
            "durable-add", ["Items", "edgehash", "sqlite-vec, WAL", "sqlite-vec, default journal"], rows
        )

        rows = [
            journal_row("100k", grown(folder / "100k", bench, 100_000, 0.1), queries),
            journal_row("1M, partitioned", grown(folder / "tenth", bench, million.MILLION, 0.1), queries),
        ]
        bench.table("journal", ["Items", "10% in the journal", "Compacted", "Ratio"], rows)

        indexes = edgehash.Index(million.bundle(bench)), grown(folder / "half", bench, million.MILLION, 0.5)
        indexes[1].compact()
        whole, half = (recall(index.search(queries).ids, million.truth(bench)[:, :10]) for index in indexes)
        bench.table(
            "half-added",
            ["1M exported whole", "Half through `add`", "Share"],
            [[f"{whole:.3f}", f"{half:.3f}", f"{half / whole:.1%}"]],
        )
