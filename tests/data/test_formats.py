"""The same vectors and ids come back from every format."""

import gzip
import json
import struct
import subprocess
import sys

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from safetensors.numpy import save_file

import edgehash
from device_sim.errors import InputError
from edgehash.data import batches, read_table, read_vectors, take

VECTORS = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
BYTES = np.random.default_rng(1).integers(0, 256, (50, 6)).astype(np.uint8)
WORDS = [f"wörd{row}" for row in range(50)]
LISTS = pa.table({"name": WORDS, "embedding": list(VECTORS)})
WIDE = pd.DataFrame(VECTORS).add_prefix("x").assign(name=WORDS)


def hdf5(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/train", data=VECTORS, **options)
        file["name"] = WORDS


def matlab_7_3(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"] = VECTORS.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def arrow_stream(path):
    with pa.ipc.new_stream(str(path), LISTS.schema) as writer:
        writer.write_table(LISTS, max_chunksize=16)


def shards(path):
    path.mkdir()
    pq.write_table(LISTS[:20], path / "part-0.parquet")
    pq.write_table(LISTS[20:], path / "part-1.parquet")


def word_lines():
    return "".join(
        f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, VECTORS, strict=True)
    ).encode()


def json_lines():
    return "".join(json.dumps(record) + "\n" for record in LISTS.to_pylist()).encode()


def texmex(rows):
    return b"".join(struct.pack("<i", len(row)) + row.tobytes() for row in rows)


def word2vec(end):
    return b"50 6\n" + b"".join(
        f"{w} ".encode() + v.tobytes() + end for w, v in zip(WORDS, VECTORS, strict=True)
    )


WITH_NAMES = {
    "a.npz": lambda path: np.savez(path, vectors=VECTORS, name=WORDS),
    "compressed.npz": lambda path: np.savez_compressed(path, vectors=VECTORS, name=WORDS),
    "a.h5": hdf5,
    "compressed.hdf5": lambda path: hdf5(path, compression="gzip"),
    "a.mat": lambda path: scipy.io.savemat(path, {"X": VECTORS, "name": WORDS}),
    "cells.mat": lambda path: scipy.io.savemat(path, {"X": VECTORS, "name": np.array(WORDS, object)}),
    "lists.parquet": lambda path: pq.write_table(LISTS, path),
    "fixed.parquet": lambda path: pq.write_table(
        LISTS.cast(pa.schema({"name": pa.large_string(), "embedding": pa.list_(pa.float64(), 6)})), path
    ),
    "tensor.parquet": lambda path: pq.write_table(
        pa.table({"name": WORDS, "v": pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS)}), path
    ),
    "wide.parquet": lambda path: WIDE.set_index(np.arange(50) * 7).to_parquet(path),
    "indexed.parquet": lambda path: WIDE.set_index("name").to_parquet(path),
    "shards": shards,
    "a.feather": lambda path: pyarrow.feather.write_feather(LISTS, path),
    "stream.arrow": arrow_stream,
    "a.csv": lambda path: WIDE.to_csv(path),
    "a.csv.gz": lambda path: WIDE.to_csv(path, index=False),
    "a.tsv": lambda path: WIDE.to_csv(path, sep="\t", index=False),
    "lists.csv": lambda path: pd.DataFrame({"name": WORDS, "v": VECTORS.tolist()}).to_csv(path),
    "a.jsonl": lambda path: path.write_bytes(json_lines()),
    "a.jsonl.gz": lambda path: path.write_bytes(gzip.compress(json_lines())),
    "a.json": lambda path: path.write_text(json.dumps(LISTS.to_pylist())),
}
WITH_WORDS = {
    "glove.txt": lambda path: path.write_bytes(word_lines()),
    "fasttext.vec": lambda path: path.write_bytes(b"50 6\n" + word_lines()),
    "word2vec.bin": lambda path: path.write_bytes(word2vec(b"\n")),
    "gensim.bin.gz": lambda path: path.write_bytes(gzip.compress(word2vec(b""))),
}
BARE = {
    "a.npy": lambda path: np.save(path, VECTORS),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VECTORS.astype(">f8"))),
    "sparse.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csc_array(VECTORS)),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"X": scipy.sparse.csc_array(VECTORS)}),
    "new.mat": matlab_7_3,
    "a.safetensors": lambda path: save_file({"embeddings": VECTORS}, path),
    "a.fvecs": lambda path: path.write_bytes(texmex(VECTORS)),
    "a.fbin": lambda path: path.write_bytes(struct.pack("<II", 50, 6) + VECTORS.tobytes()),
    "diskann.bin": lambda path: path.write_bytes(struct.pack("<II", 50, 6) + VECTORS.tobytes()),
    "savetxt.txt": lambda path: np.savetxt(path, VECTORS),
    "bare.csv": lambda path: np.savetxt(path, VECTORS, delimiter=","),
    "numbered.csv": lambda path: pd.DataFrame(VECTORS).to_csv(path, index=False),
    "numbered-indexed.csv": lambda path: pd.DataFrame(VECTORS).to_csv(path),
    "bare.json": lambda path: path.write_text(json.dumps(VECTORS.tolist())),
}
INTEGERS = {
    "a.bvecs": texmex(BYTES),
    "a.ivecs": texmex(BYTES.astype("<i4")),
    "a.u8bin": struct.pack("<II", 50, 6) + BYTES.tobytes(),
    "images-idx3-ubyte": struct.pack(">4I", 0x803, 50, 2, 3) + BYTES.tobytes(),
    "images-idx3-ubyte.gz": gzip.compress(struct.pack(">4I", 0x803, 50, 2, 3) + BYTES.tobytes()),
}
WRITERS = WITH_NAMES | WITH_WORDS | BARE


@pytest.fixture(params=["whole", "in pieces"])
def streaming(request, monkeypatch):
    if request.param == "in pieces":
        for name in (
            "vectors.BATCH_VALUES",
            "arrays.BATCH_VALUES",
            "frames.CHUNK_VALUES",
            "frames.TYPED_ROWS",
        ):
            monkeypatch.setattr(f"edgehash.data.{name}", 25)
        for name in ("delimited.CHUNK_VALUES", "words.CHUNK_VALUES"):
            monkeypatch.setattr(f"edgehash.data.{name}", 72)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_vectors_and_ids(name, tmp_path, streaming):
    WRITERS[name](tmp_path / name)
    table = read_table(tmp_path / name, ids="name" if name in WITH_NAMES else None)
    np.testing.assert_array_equal(np.vstack(list(batches(table.vectors))), VECTORS)
    np.testing.assert_array_equal(take(table.vectors, np.array([3, 40])), VECTORS[[3, 40]])
    assert table.ids == (None if name in BARE else WORDS)


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_formats(name, tmp_path):
    (tmp_path / name).write_bytes(INTEGERS[name])
    np.testing.assert_array_equal(take(read_vectors(tmp_path / name)), BYTES)


def test_bfloat16_tensors(tmp_path):
    save_file({"embeddings": BYTES.astype(ml_dtypes.bfloat16)}, tmp_path / "a.safetensors")
    np.testing.assert_array_equal(take(read_vectors(tmp_path / "a.safetensors")), BYTES)


@pytest.mark.parametrize(
    "source",
    [WIDE.set_index("name"), WIDE, LISTS, LISTS.to_pandas()],
    ids=["pandas index", "pandas wide", "arrow", "pandas lists"],
)
def test_frames_in_memory(source, streaming):
    table = read_table(source, ids="name")
    np.testing.assert_array_equal(table.vectors, VECTORS)
    assert table.ids == WORDS


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5", "lists.parquet", "a.csv", "a.jsonl", "glove.txt"])
@pytest.mark.parametrize("streaming", ["in pieces"], indirect=True)
def test_a_file_of_many_pieces_is_mapped_and_not_held_in_memory(name, tmp_path, streaming):
    WRITERS[name](tmp_path / name)
    assert isinstance(read_vectors(tmp_path / name).base, np.memmap)


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("shards", "stream.arrow")])
def test_a_file_cut_short_is_refused_by_name(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    data = path.read_bytes()
    is_text = path.suffix in (".csv", ".tsv", ".txt", ".vec")
    path.write_bytes(data[: data.index(b"\n", len(data) // 2) + 25 if is_text else len(data) // 2 + 1])
    with pytest.raises(InputError, match=name):
        read_table(path)


def test_several_arrays_need_a_name(tmp_path):
    path = tmp_path / "set.npz"
    np.savez(path, base=VECTORS, queries=VECTORS[:2], labels=np.arange(50) % 3)
    with pytest.raises(InputError, match=r"'base' \(50, 6\), 'queries' \(2, 6\).*FILE:base"):
        read_table(path)
    with pytest.raises(InputError, match="no array 'test'"):
        read_table(f"{path}:test")
    assert read_vectors(f"{path}:queries").shape == (2, 6)
    assert read_table(path, column="base", labels="labels").labels[:4].tolist() == [0, 1, 2, 0]


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"a": 1}], object))
    with pytest.raises(InputError, match="pickled"):
        read_table(tmp_path / "a.npy")


def test_missing_and_unknown_files(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "a.npy")
    (tmp_path / "a.pt").write_bytes(b"x")
    with pytest.raises(InputError, match=r"unknown format.*\.parquet"):
        read_table(tmp_path / "a.pt")


@pytest.mark.parametrize(
    ("module", "extra"), [("h5py", "hdf5"), ("safetensors", "safetensors"), ("ml_dtypes", "safetensors")]
)
def test_a_missing_reader_names_its_install_command(module, extra, tmp_path, monkeypatch):
    (tmp_path / f"a.{extra}").write_bytes(b"x")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        read_table(tmp_path / f"a.{extra}")


def test_reading_npy_imports_only_numpy(tmp_path):
    np.save(tmp_path / "a.npy", VECTORS)
    code = "import sys, edgehash.data as d; d.take(d.read_vectors(sys.argv[1])); print(*sys.modules)"
    command = [sys.executable, "-c", code, tmp_path / "a.npy"]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert not modules & {"scipy", "numba", "rich", "pyarrow", "pandas", "sklearn", "h5py"}


def test_every_format_gives_the_same_index_file(tmp_path):
    model = edgehash.train(WIDE, bits=16, scoring="hamming", effort=0.05)
    indexes = set()
    for name, write in WRITERS.items():
        write(tmp_path / name)
        ids = "name" if name in WITH_NAMES else WORDS if name in BARE else None
        bundle = edgehash.export(model, tmp_path / name, tmp_path / f"{name}.bundle", ids=ids)
        indexes.add((bundle / "index.bin").read_bytes())
    assert len(indexes) == 1
