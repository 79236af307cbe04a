"""Arrays in memory, files of ids and labels, and matrices of distances."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from device_sim.errors import InputError
from edgehash.data import batches, read_ids, read_matrix, read_table, read_vectors, take

SMALL = np.arange(24, dtype=np.float32).reshape(6, 4)


@pytest.mark.parametrize(
    "source",
    [
        SMALL.astype(np.uint8),
        SMALL.astype(np.float16),
        np.asfortranarray(SMALL, np.float64),
        np.repeat(SMALL, 2, axis=1)[:, ::2],
        np.frombuffer(b"x" + SMALL.tobytes(), np.float32, offset=1).reshape(6, 4),
        SMALL.tolist(),
        scipy.sparse.coo_matrix(SMALL),
    ],
)
def test_any_layout_gives_plain_float32_batches(source):
    parts = list(batches(read_vectors(source), 4))
    assert all(part.dtype == np.float32 and part.flags.carray for part in parts)
    np.testing.assert_array_equal(np.vstack(parts), SMALL)


@pytest.mark.parametrize(("shape", "read"), [((4,), (1, 4)), ((1, 4), (1, 4)), ((0, 4), (0, 4))])
def test_one_vector_and_no_vectors(shape, read, tmp_path):
    np.save(tmp_path / "a.npy", np.ones(shape))
    assert take(read_vectors(tmp_path / "a.npy")).shape == take(read_vectors(np.ones(shape))).shape == read


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.ones((2, 3, 4)), r"shape \(2, 3, 4\)"),
        (np.ones((2, 0)), r"shape \(2, 0\)"),
        (np.ones((2, 2), complex), "complex128"),
        ([["a", "b"]], "holds text"),
        ([[1, 2], [3]], r"row 1 .* shape \(1,\)"),
    ],
)
def test_what_is_not_vectors_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_vectors(source)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_values_that_are_not_finite_are_refused_with_their_row(value):
    vectors = SMALL.astype(np.float64)
    vectors[5, 2] = value
    with pytest.raises(InputError, match=r"row 5 .* column 2"):
        list(batches(vectors, 4))
    with pytest.raises(InputError, match="row 5"):
        take(vectors, np.array([1, 5]))


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("ids.txt", "5\n\n18446744073709551615\n", [5, 2**64 - 1]),
        ("ids.txt", "\ufeff007\r\n8\r\n", ["007", "8"]),
        ("ids.txt", "Smith, Zoë\n1e3\n", ["Smith, Zoë", "1e3"]),
        ("ids.csv", "sku\n5\n6\n", [5, 6]),
        ("ids.csv", "Stock\nid\na\nb\n", ["a", "b"]),
        ("ids.csv", "a b\nc d\n", ["a b", "c d"]),
        ("ids.csv", "note,ID\nx,5\ny,6\n", [5, 6]),
        ("ids.json", '["5", "6"]', ["5", "6"]),
        ("ids.json", "[5, 18446744073709551615]", [5, 2**64 - 1]),
    ],
)
def test_ids_are_never_altered(name, text, ids, tmp_path):
    (tmp_path / name).write_text(text, "utf-8")
    for found in (read_ids(tmp_path / name), read_table(SMALL[:2], ids=tmp_path / name).ids):
        assert (found if isinstance(found, list) else found.tolist()) == ids


def test_the_number_of_vectors_tells_a_header_from_an_id(tmp_path):
    (tmp_path / "ids.csv").write_text("sku\na\nb\n")
    assert read_table(SMALL[:2], ids=tmp_path / "ids.csv").ids == ["a", "b"]
    with pytest.raises(InputError, match="3 ids for 6 vectors"):
        read_table(SMALL, ids=tmp_path / "ids.csv")


def test_negative_ids_become_text_with_a_note(caplog):
    assert read_ids(np.array([3, -5])) == ["3", "-5"]
    assert "row 1 of the ids is -5" in caplog.text


@pytest.mark.parametrize(
    "ids", [[1, 2.5], [1, 2.0**60], np.float32([1, 2**25]), ["a", None], ["a", ""], [1, True]]
)
def test_unsafe_ids_are_refused_with_their_row(ids):
    with pytest.raises(InputError, match="row 1 of the ids"):
        read_ids(ids)


def test_labels_come_from_a_named_column(tmp_path):
    (tmp_path / "a.csv").write_text("form,verdict\nwhole,yes\nhalf,no\n")
    assert read_table(SMALL[:2], labels=f"{tmp_path}/a.csv:verdict").labels.tolist() == ["yes", "no"]
    with pytest.raises(InputError, match="say which column"):
        read_table(SMALL[:2], labels=tmp_path / "a.csv")


def test_a_matrix_is_dense_or_sparse(tmp_path):
    distances = np.abs(np.subtract.outer(*[np.array([0, 0.1, 0.7])] * 2))
    np.savetxt(tmp_path / "a.csv", distances, delimiter=",")
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.coo_matrix(distances))
    np.testing.assert_array_equal(read_matrix(tmp_path / "a.csv"), distances)
    np.testing.assert_array_equal(read_matrix(tmp_path / "a.npz").toarray(), distances)
    with pytest.raises(InputError, match="square"):
        read_matrix(SMALL)
    with pytest.raises(InputError, match="3 rows for 4"):
        read_matrix(distances, items=4)


def test_known_pairs_are_stored_both_ways_and_zeros_count(tmp_path):
    (tmp_path / "a.csv").write_text("i;j;d\n0;1;0,5\n1;0;0,5\n3;1;0\n")
    pairs = read_matrix(tmp_path / "a.csv", items=5)
    assert pairs.shape == (5, 5)
    assert dict(pairs.todok()) == {(0, 1): 0.5, (1, 0): 0.5, (1, 3): 0, (3, 1): 0}


@pytest.mark.parametrize(
    ("text", "message"), [("2 1 0.5\n1 2 0.7\n", r"\(1, 2\) is given as both"), ("2 9 0.5\n", "names item 9")]
)
def test_bad_pairs_are_refused(text, message, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "a.txt", items=5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_pages_of_a_large_file_do_not_stay_resident(tmp_path):
    def mapped_megabytes():
        return int(re.search(r"RssFile:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (40_000, 1024))[-1] = 7
    vectors, before = read_vectors(tmp_path / "a.npy"), mapped_megabytes()
    assert [batch[-1, 0] for batch in batches(vectors)][-1] == 7
    assert mapped_megabytes() - before < 20
    assert take(vectors, np.arange(9, 40_000, 10))[-2:, 0].tolist() == [0, 7]
    assert mapped_megabytes() - before < 20
