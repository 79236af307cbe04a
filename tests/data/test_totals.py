"""A spreadsheet's totals are never read as vectors, and honest last rows always are."""

import numpy as np
import pandas as pd
import pytest

from device_sim.errors import InputError
from edgehash.data import read_table, read_vectors

EXACT = np.random.default_rng(0).normal(1, 3, (60, 5))
SHEET = pd.DataFrame(EXACT, pd.Index(range(100, 160), name="sku"), list("abcde"))
SMALL = "name,x,y,z\na,0.5,1.5,2.0\nb,1.25,2.5,7\nc,3.5,0.25,4\n"


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("edgehash.data.delimited.CHUNK_VALUES", 30)


@pytest.mark.parametrize(
    "foot",
    [
        {"Total": "sum"},
        {"GRAND TOTAL:": "sum"},
        {"Total": "mean"},
        {"Average": "mean"},
        {"": "sum"},
        {"": "sum", "Mean": "mean"},
        {name: name for name in ("sum", "count", "mean", "std", "min", "median", "max")},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "style", [{}, {"float_format": "%.2f"}, {"float_format": "%.4g", "sep": ";", "decimal": ","}], ids=str
)
def test_totals_give_the_clean_result(foot, style, tmp_path, caplog):
    totals = SHEET.agg(list(foot.values())).set_axis(list(foot))
    SHEET.to_csv(tmp_path / "clean.csv", **style)
    pd.concat([SHEET, totals]).to_csv(tmp_path / "a.csv", index_label="sku", **style)
    table = read_table(tmp_path / "a.csv", ids="sku")
    np.testing.assert_array_equal(table.vectors, read_table(tmp_path / "clean.csv", ids="sku").vectors)
    assert table.ids.tolist() == list(range(100, 160))
    assert "the totals from line 62 on" in caplog.text


@pytest.mark.parametrize("rows", [EXACT, np.eye(3)[np.arange(60) % 3], EXACT * [1, 0, 1, 0, 1]])
def test_sums_under_bare_numbers_are_left_out(rows, tmp_path):
    np.savetxt(tmp_path / "a.txt", [*rows, rows.sum(axis=0)], "%.3f")
    np.testing.assert_allclose(read_vectors(tmp_path / "a.txt"), rows, atol=6e-4)


def test_totals_under_named_rows_without_a_header_are_left_out(tmp_path):
    (tmp_path / "a.txt").write_text("a\t1\t2\nb\t3\t4\nTotal\t4\t6\n")
    table = read_table(tmp_path / "a.txt")
    assert (table.ids, table.vectors.tolist()) == (["a", "b"], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    "text",
    [
        SMALL + "Total,5.25,4.25,99\n",
        SMALL + "Yhteensä,5.25,4.25,13\n",
        "x,y\n1,2\n3,4\n5,6\n9,12\n",
        "x,y\n\n0.125,2.375\n3.251,4.112\n3.376,6.487\n",
    ],
)
def test_doubtful_totals_are_refused_with_their_line(text, tmp_path):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match="line 5 looks like the totals"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "text", "last"),
    [
        ("a.csv", SMALL + "total,0.75,3.5,1\n", [0.75, 3.5, 1]),
        ("a.csv", "x,y\n0.123,4.567\n0.123,4.567\n", [0.123, 4.567]),
        ("a.csv", "x,y,z\n1,2,3\n4,5,6\n5,7,9\n", [5, 7, 9]),
        ("a.csv", "x,y,z\n1,0,0\n0,1,0\n0,0,1\n1,1,1\n", [1, 1, 1]),
        ("a.csv", "x,y\n0,0\n0,0\n0,0\n0,0\n", [0, 0]),
        ("a.csv", "x,y\n1.5,-2.5\n-1.5,2.5\n0.0,0.0\n0.0,0.0\n", [0, 0]),
        ("a.csv", "id,x,y,z,w\na,1,0,0,0\nb,0,1,0,0\nc,0,0,1,0\nmean,0,0,0,1\n", [0, 0, 0, 1]),
        ("a.vec", "the 0.5 1.5\nof 2.5 3.5\ntotal 0.25 0.75\n", [0.25, 0.75]),
        ("a.vec", "the 0.5 1.5\nof 2.5 3.5\n<unk> 1.5 2.5\n", [1.5, 2.5]),
        ("a.csv", "film,x,y\nUp,0,1\nHer,1,0\nMad Max,1,1\n", [1, 1]),
        ("a.csv", "who,x,y,z\nAnn,0,1,1\nBob,1,0,0\nMax,1,1,0\n", [1, 1, 0]),
        ("a.vec", "3 2\nthe 0.5 1.5\nof 2.5 3.5\nsum 3.0 5.0\n", [3, 5]),
    ],
)
def test_an_honest_last_row_is_kept(name, text, last, tmp_path):
    (tmp_path / name).write_text(text)
    np.testing.assert_array_equal(read_vectors(tmp_path / name)[-1], np.float32(last))


@pytest.mark.parametrize(
    "foot",
    [
        SHEET.describe(),
        SHEET.agg(["sum", "var"]),
        pd.concat([SHEET.agg(["sum"]), SHEET[:1].set_axis(["Max"])]),
    ],
)
def test_totals_with_other_rows_below_are_refused(foot, tmp_path):
    pd.concat([SHEET, foot]).to_csv(tmp_path / "a.csv", index_label="sku")
    with pytest.raises(InputError, match="line 62 summarises"):
        read_table(tmp_path / "a.csv", ids="sku")


def test_totals_are_known_beside_other_text(tmp_path):
    pd.concat([SHEET, SHEET.agg(["mean"])]).assign(kind="shoes").to_csv(tmp_path / "a.csv", index_label="sku")
    assert read_table(tmp_path / "a.csv", ids="sku").ids.tolist() == list(range(100, 160))
