"""The same floats, binarised in each tool's own way, give the codes that the conversion gives."""

import apsw
import faiss
import numpy as np
import pytest
import sqlite_vec
from usearch.index import Index

from device_sim.errors import InputError
from edgehash.interop import LAYOUTS, from_tool, to_tool


def signs_and_codes(bits, rows=40):
    floats = np.random.default_rng(bits).normal(size=(rows, bits)).astype(np.float32)
    numbers = [sum(1 << int(j) for j in np.flatnonzero(row > 0)) for row in floats]
    words = [[number >> shift & (2**64 - 1) for shift in range(0, bits, 64)] for number in numbers]
    return floats, np.array(words, np.uint64)


def assert_converts_both_ways(theirs, codes, tool, bits):
    ours = to_tool(codes, tool, bits=bits)
    assert ours.dtype == theirs.dtype
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(from_tool(theirs, tool, bits=bits), codes)


def distances_from_first(floats):
    return sorted(((floats > 0) != (floats[0] > 0)).sum(axis=1))


@pytest.mark.parametrize("bits", [10, 63, 64, 65, 200])
def test_faiss(bits):
    floats, codes = signs_and_codes(bits)
    assert_converts_both_ways(
        faiss.IndexLSH(bits, bits, False, False).sa_encode(floats), codes, "faiss", bits
    )
    converted = to_tool(codes, "faiss", bits=bits)
    index = faiss.IndexBinaryFlat(8 * converted.shape[1])
    index.add(converted)
    assert index.search(converted[:1], 40)[0][0].tolist() == distances_from_first(floats)


@pytest.mark.parametrize("bits", [64, 72, 200])
def test_usearch(bits):
    floats, codes = signs_and_codes(bits)
    index = Index(ndim=bits, metric="hamming", dtype="b1")
    index.add(np.arange(40), np.packbits(floats > 0, axis=1), threads=1)  # as its manual packs them
    assert_converts_both_ways(np.vstack(index.get(np.arange(40))), codes, "usearch", bits)
    found = index.search(to_tool(codes, "usearch", bits=bits)[0], 40, exact=True, threads=1)
    assert found.distances.tolist() == distances_from_first(floats)


@pytest.mark.parametrize("bits", [8, 64, 200])
def test_sqlite_vec(bits):
    floats, codes = signs_and_codes(bits)
    database = apsw.Connection(":memory:")  # not every build of sqlite3 can load extensions
    database.enable_load_extension(True)
    database.load_extension(sqlite_vec.loadable_path())
    blobs = [
        database.execute("select vec_quantize_binary(?)", [row.tobytes()]).fetchone()[0] for row in floats
    ]
    assert [row.tobytes() for row in to_tool(codes, "sqlite-vec", bits=bits)] == blobs
    np.testing.assert_array_equal(from_tool(blobs, "sqlite-vec"), codes)


@pytest.mark.parametrize("bits", [64, 200])
@pytest.mark.parametrize(("precision", "suffix"), [("binary", ""), ("ubinary", "-ubinary")])
def test_sentence_transformers(bits, precision, suffix):
    library = pytest.importorskip("sentence_transformers")
    floats, codes = signs_and_codes(bits)
    theirs = library.quantize_embeddings(floats, precision=precision)
    assert_converts_both_ways(theirs, codes, f"sentence-transformers{suffix}", bits)


@pytest.mark.parametrize("bits", [10, 64, 65])
def test_packbits_and_its_signed_form(bits):
    floats, codes = signs_and_codes(bits)
    packed = np.packbits(floats > 0, axis=1)
    assert_converts_both_ways(packed, codes, "packbits", bits)
    assert_converts_both_ways(
        (packed.astype(int) - 128).astype(np.int8), codes, "sentence-transformers", bits
    )


@pytest.mark.parametrize("tool", LAYOUTS)
def test_padding_never_crosses_over(tool):
    converted = to_tool(np.array([[2**64 - 1]], np.uint64), tool, bits=10)
    assert from_tool(converted, tool, bits=10).tolist() == [[1023]]


def test_mistakes_are_refused():
    floats, codes = signs_and_codes(10)
    with pytest.raises(InputError, match="are these faiss codes"):
        from_tool(np.packbits(floats > 0, axis=1), "faiss", bits=10)
    with pytest.raises(InputError, match=r"int8, not .* uint8"):
        from_tool(np.zeros((1, 8), np.uint8), "sentence-transformers")
    with pytest.raises(InputError, match="take 16 bytes, but these have 8"):
        from_tool(np.zeros((1, 8), np.uint8), "faiss", bits=128)
    with pytest.raises(InputError, match=r"\(rows, 2\) uint64"):
        to_tool(codes, "faiss", bits=128)
    with pytest.raises(InputError, match="unknown tool"):
        to_tool(codes, "annoy", bits=10)
