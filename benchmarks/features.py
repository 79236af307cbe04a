"""Every feature, through Python, the command line and the runtime's C functions, at three sizes."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import safetensors.numpy
import scipy.io

import edgehash
from benchmarks import million
from benchmarks.common import race, timed
from benchmarks.patches import patch_queries
from device_sim import abi
from device_sim.runtime import address, buffer
from device_sim.snapshot import Snapshot
from edgehash import host
from edgehash.data import batches

SIZES = (10_000, 100_000, 1_000_000)
QUERIES, CHANGED = 1000, 1000


def command(line):
    run = [sys.executable, "-m", "edgehash", *line.split()]
    return timed(lambda: subprocess.run(run, check=True, capture_output=True))[1]


def once(function):
    return timed(function)[1]


def best(function):
    return race(function, rounds=3)[0]


def c_search(snapshot, queries, selection=None):
    hits = np.empty(10 * len(queries), abi.HIT)
    pointers = address(queries), 0, address(selection), address(hits)
    request = np.array((*pointers, abi.VECTORS, len(queries), 10, 0, 0, 0, 0, 0, 0, 0), abi.REQUEST)
    workspace = buffer(snapshot.call("workspace_size", address(request)))
    return best(lambda: snapshot.call("search", address(request), address(workspace), len(workspace)))


def in_memory(bundle):
    return Snapshot(host.runtime(), np.memmap(f"{bundle}/index.bin", np.uint8, "r"))


def c_changes(new, gone):
    """Encoding, building and applying records, and compacting, with no file to write or sync."""
    snapshot, records, rows = in_memory("bundle"), [], slice(0, CHANGED)

    def apply(action, encoded, ids):
        records.append(snapshot.record(action, encoded, (ids, None, None), rows))
        snapshot.attach(np.concatenate(records))

    def compact():
        plan, size = snapshot.plan_compaction()
        snapshot.compact(plan, buffer(size))

    add = once(lambda: apply(abi.ADD, snapshot.encode(abi.VECTORS, new, 1), None))
    return add, once(lambda: apply(abi.REMOVE, None, gone)), once(compact)


def feature_times(base, queries):
    """{feature: (Python, command line, runtime)}, in the current folder."""
    allowed, gone = np.arange(0, len(base), 10), np.arange(CHANGED, dtype=np.uint64)
    codes = np.packbits(base > np.median(base[:1000], axis=0), axis=1)
    arrays = {
        "base": base,
        "queries": queries,
        "one": queries[:1],
        "allowed": allowed,
        "gone": gone,
        "codes": codes,
    }
    for name, array in (arrays | {"sample": base[:5000], "rows": np.arange(5000)}).items():
        np.save(name, array)

    times = {"train": (once(lambda: edgehash.train("base.npy", "model")), command("train base.npy -o model"))}
    times["export"] = (
        once(lambda: edgehash.export("model", "base.npy", "bundle")),
        command("export model base.npy -o reranking --rerank"),
    )
    index, reranking, snapshot = edgehash.Index("bundle"), edgehash.Index("reranking"), in_memory("bundle")
    times["open, and one query"] = (
        best(lambda: edgehash.Index("bundle").search(queries[0])),
        command("search bundle one.npy"),
        best(lambda: in_memory("bundle")) + c_search(snapshot, queries[:1]),
    )
    search = "search {} queries.npy --json"
    times["search 1,000"] = (
        best(lambda: index.search(queries)),
        command(search.format("bundle")),
        c_search(snapshot, queries),
    )
    times["filter 1,000, a tenth allowed"] = (
        best(lambda: index.search(queries, allow=allowed)),
        command(search.format("bundle") + " --allow allowed.npy"),
        c_search(snapshot, queries, snapshot.make_filter(allowed.astype(np.int32))),
    )
    times["rerank 1,000"] = (
        best(lambda: reranking.search(queries)),
        command(search.format("reranking")),
        c_search(in_memory("reranking"), queries),
    )
    times["evaluate"] = (
        once(lambda: edgehash.evaluate("bundle", "base.npy", queries)),
        command("evaluate bundle base.npy queries.npy"),
    )

    shutil.copytree("bundle", "copy")
    add, remove, compact = c_changes(queries, gone)
    times["add 1,000"] = once(lambda: index.add(queries)), command("add copy queries.npy"), add
    times["remove 1,000"] = once(lambda: index.remove(gone)), command("remove copy --ids gone.npy"), remove
    times["compact"] = once(index.compact), command("compact copy"), compact
    times["adopt"] = (
        once(
            lambda: edgehash.adopt(
                "codes.npy", "sample.npy", "adopted", tool="packbits", sample_ids="rows.npy"
            )
        ),
        command("adopt codes.npy sample.npy -o adopted --overwrite --from packbits --sample-ids rows.npy"),
    )
    times["plan"] = (
        once(lambda: edgehash.plan("base.npy", device="ios-extension")),
        command("plan base.npy --device ios-extension"),
    )
    return times


def write_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file["train"] = rows


def lines(line_of):
    return lambda path, rows: path.write_text(
        "".join(f"{line_of(n, row)}\n" for n, row in enumerate(rows.tolist()))
    )


def headed(header_of):
    return lambda path, rows: path.write_bytes(
        header_of(rows).tobytes() + rows.astype(">f4" if "idx" in path.name else "<f4").tobytes()
    )


def frame(rows):
    return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})


WRITERS = {
    "npy": np.save,
    "npz": np.savez,
    "safetensors": lambda path, rows: safetensors.numpy.save_file({"rows": rows}, path),
    "parquet": lambda path, rows: frame(rows).to_pandas().to_parquet(path),
    "arrow": lambda path, rows: frame(rows).to_pandas().to_feather(path),
    "hdf5": write_hdf5,
    "mat": lambda path, rows: scipy.io.savemat(path, {"rows": rows}),
    "fvecs": lambda path, rows: np.insert(rows.view("<i4"), 0, rows.shape[1], axis=1).tofile(path),
    "fbin": headed(lambda rows: np.array(rows.shape, "<u4")),
    "idx": headed(lambda rows: np.array([0x0D02, *rows.shape], ">u4")),
    "csv": lambda path, rows: pd.DataFrame(rows).add_prefix("x").to_csv(path, index=False),
    "jsonl": lines(lambda n, row: json.dumps({"embedding": row})),
    "vec": lines(lambda n, row: f"word{n} {' '.join(map(str, row))}"),
}

PANDAS = {
    "csv": pd.read_csv,
    "jsonl": partial(pd.read_json, lines=True),
    "vec": partial(pd.read_csv, sep=" ", header=None),
}


def reader_times(rows):
    def read(path):
        return [len(batch) for batch in batches(edgehash.read_table(path).vectors)]

    times = {}
    for suffix, write in WRITERS.items():
        write(path := Path(f"rows.{suffix}"), rows)
        assert sum(read(path)) == len(rows)
        times[f"read .{suffix}"] = [once(partial(each, path)) for each in (read, PANDAS.get(suffix)) if each]
    return times


def text(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1e3 * seconds:.{0 if seconds >= 0.01 else 1}f} ms"


def run(bench):
    queries, features, readers = patch_queries(QUERIES), [], []
    edgehash.train(queries)  # compile first
    for size in SIZES:
        base = np.array(million.vectors(bench)[:size])
        with tempfile.TemporaryDirectory(dir=bench.ours) as folder, contextlib.chdir(folder):
            features.append(feature_times(base, queries))
            readers.append(reader_times(base[: size // 10] / np.float32(255)))
    for name, results, sizes in (
        ("features", features, SIZES),
        ("readers", readers, [size // 10 for size in SIZES]),
    ):
        rows = [
            [feature, *(" / ".join(map(text, each[feature])) for each in results)] for feature in results[0]
        ]
        bench.table(name, ["", *(f"{size:,} rows" for size in sizes)], rows)
