"""Untidy tables give the clean file's result or say what is wrong, and ids never become features."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from device_sim.errors import InputError
from edgehash.data import read_table, read_vectors

CLEAN = "sku,x,y,z\n007,0.5,-1.25,1234.5\n8,0.125,2.5,3\n9,7.5,8.25,-9.5\n"
VECTORS = [[0.5, -1.25, 1234.5], [0.125, 2.5, 3], [7.5, 8.25, -9.5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def written(tmp_path):
    def write(text, name="a.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace(";", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        "Embeddings, as of 2024\n\n" + CLEAN,
        "Embeddings;;;\nby Ann;;;\n" + EUROPEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        'sku,v\n007,"[0.5, -1.25, 1234.5]"\n8,"{0.125,2.5,3}"\n9,"[7.5 8.25\n -9.5]"\n',
        "sku\tv\n007\t0.5,-1.25,1234.5\n8\t0.125,2.5,3\n9\t7.5,8.25,-9.5\n",
    ],
)
def test_untidy_text_gives_the_clean_result(text, written):
    table = read_table(written(text), ids="sku")
    assert table.vectors.tolist() == VECTORS
    assert table.ids == ["007", "8", "9"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.5", "n/a"), "line 3, column 'y' holds 'n/a'"),
        (CLEAN.replace("2.5", ""), "line 3, column 'y' is empty"),
        (CLEAN.replace("2.5", "1e99"), "line 3, column 'y' holds '1e99'"),
        ("\n" + CLEAN.replace(",2.5", ""), "line 4 has 3 cells"),
        (CLEAN.replace("\n8", '\n"8'), "line 3 has a stray or unclosed quote"),
        (
            EUROPEAN.replace("2,5", "2.500"),
            "line 3, column 'y' holds '2.500', but the file's decimal mark is ','",
        ),
        ("x\ty\n1,234\t5,678\n", "line 2: the comma in '1,234' could mark decimals or thousands"),
        ("0,1,2\n3,9,5\n", "line 1 .* could be a header or a vector"),
        ("n/a,0.5,0.5\n0.5,0.5,0.5\n", "line 1, column '0' holds 'n/a'"),
        ("0.5,0.5\n0.5,0.5,0.5\n0.5,0.5,0.5\n", "line 1 has 2 cells"),
        ("v\n[0.1 0.2 ... 0.3]\n", "line 2.*printed summary"),
        ("a,a\n0.5,0.5\n", "more than one column is named 'a'"),
        ("form,kids\nwhole,1\nhalf,more\n", "line 2 holds 'whole' in column 'form'.*one-hot"),
    ],
)
def test_bad_text_is_refused_with_its_line(text, message, written):
    with pytest.raises(InputError, match=message):
        read_table(written(text), ids="sku" if "sku" in text else None)


@pytest.mark.parametrize(
    "number",
    ["0.1", "1.000000059604644775390626", "16777217", "1e-46", "1E5", "9" * 30, ".5", "5.", "+5", "05"],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "x,y\n#,0.5"),
        ("a.csv", 'v\n"[#, 0.5]"'),
        ("a.csv", 'v\n"{#,0.5}"'),
        ("a.vec", "the  #\t0.5 "),
    ],
)
def test_every_spelling_of_a_number_is_rounded_as_python_does(number, name, text, written):
    vectors = read_vectors(written(text.replace("#", number), name), column="*" if "csv" in name else None)
    assert vectors.tolist() == [[np.float32(float(number)), 0.5]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'x,y\n0.5,0.5\n"1,5",0.5\n', "line 3, column 'x' holds '1,5'"),
        ("a.csv", 't,x,y\n"two\nlines",0.5,0.5\nb,true,0.5\n', "line 4, column 'x' holds 'true'"),
        ("a.vec", "2 2\na 0.5 0.5\nb 0.5 1,5\n", "line 3, column 'vector' holds '1,5' at position 1"),
        ("a.vec", "a 0.5 0.5\nb 0.5\n", "line 2 has 1 numbers after its word, not 2"),
        ("a.jsonl", "[0.5, 0.5]\n[0.5, NaN]\n", "line 2, column 'value' holds nan at position 1"),
        ("a.jsonl", "[0.5, 0.5]\n[0.5, 0.5\n", "line 2 is not JSON"),
        ("a.jsonl", "[\n[0.5, 0.5]\n]\n", r"line 1 is not JSON.*must be named \.json$"),
    ],
)
def test_a_fault_among_plain_numbers_is_located(name, text, message, written):
    with pytest.raises(InputError, match=message):
        read_table(written(text, name))


def test_other_encodings_are_refused(written):
    with pytest.raises(InputError, match="save the text as UTF-8"):
        read_table(written(CLEAN, encoding="utf-16"))


@pytest.mark.parametrize(
    ("name", "text", "shape"),
    [
        ("a.csv", "0.5,1.5,2.5", (1, 3)),
        ("a.csv", "1,2,3\n4,5,6", (2, 3)),
        ("a.csv", "x,y,z\n", (0, 3)),
        ("a.csv", "x,y,z\n1,2,3\n", (1, 3)),
        ("a.csv", '"x","y"\n"first",0.5,1.5\n"second",2.5,3.5\n', (2, 2)),
        ("a.txt", "0.5 1.5 2.5\n", (1, 3)),
        ("a.json", "[0.5, 1, 2.5]", (1, 3)),
        ("a.json", "[0, 1, 2]", (1, 3)),
        ("a.jsonl", '{"data": {"embedding": [0.5, 1.5]}, "tags": ["a"]}', (1, 2)),
        ("a.txt", "My vectors\nthe 0.5 1.5\n. . . 2.5 3.5\n1990 4.5 5.5\nof 0.5 0.5", (4, 2)),
    ],
)
def test_small_files_keep_their_shape(name, text, shape, written):
    assert read_vectors(written(text, name)).shape == shape


@pytest.mark.parametrize("name", ["id", "Unnamed: 0", "item_id", "userId", "index", "label"])
def test_a_column_named_like_ids_is_left_out_with_a_note(name, caplog):
    frame = pd.DataFrame(VECTORS, columns=["valid", "grid", "x"]).assign(**{name: [5, 5, 6]})
    assert read_vectors(frame).tolist() == VECTORS
    assert f"not used as features: {name!r}" in caplog.text


def test_a_pandas_index_is_never_a_feature(tmp_path, caplog):
    frame = pd.DataFrame(VECTORS, columns=list("xyz"), index=pd.Index([0.5, 9.5, 4.5], name="time"))
    frame.to_parquet(tmp_path / "a.parquet")
    assert read_vectors(frame).tolist() == read_vectors(tmp_path / "a.parquet").tolist() == VECTORS
    assert not caplog.text


def test_unnamed_ids_are_refused_until_the_user_decides(written):
    path = written("901,0.5,1.5\n17,2.5,3.5\n44,4.5,5.5\n")
    with pytest.raises(InputError, match=r"column '0' looks like ids \(901, 17, 44"):
        read_table(path)
    assert read_table(path, ids="0").ids.tolist() == [901, 17, 44]
    assert read_vectors(path, column="*").shape == (3, 3)


def test_ids_are_noticed_among_integer_features():
    pixels = pd.DataFrame(np.random.default_rng(0).integers(0, 256, (200, 8))).add_prefix("p")
    assert read_vectors(pixels).shape == (200, 8)
    with pytest.raises(InputError, match="'sku' looks like ids"):
        read_vectors(pixels.assign(sku=np.arange(200) * 13))


@pytest.mark.parametrize("column", ["x,y", "x..y", "[xy]", ["x", "y"]])
def test_columns_are_chosen_by_name_range_or_pattern(column, written):
    assert read_vectors(written(CLEAN), column=column).tolist() == [row[:2] for row in VECTORS]


def test_two_list_columns_need_a_choice():
    table = pa.table({"title": VECTORS, "body": [[1.0]] * 3})
    with pytest.raises(InputError, match=r"'title', 'body'.*--column"):
        read_vectors(table)
    assert read_vectors(table, column="title").tolist() == VECTORS


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1.0, 2.0], [3.0]], "row 1, column 'v' has 1 numbers, but the first has 2"),
        ([[1.0, 2.0], None], "row 1, column 'v' is empty"),
        ([[1.0, 2.0], [3.0, None]], "row 1, column 'v' holds None at position 1"),
        ([[1.0, 2.0], [3.0, np.inf]], "row 1, column 'v' holds inf at position 1"),
    ],
)
def test_bad_lists_are_refused_with_their_row(rows, message):
    with pytest.raises(InputError, match=message):
        read_vectors(pa.table({"v": rows}))


def test_an_empty_arrow_table_keeps_its_width():
    assert read_vectors(pa.table({"v": pa.array([], pa.list_(pa.float32(), 5))})).shape == (0, 5)


def test_all_the_columns_come_from_one_file(written):
    text = '{"id": 18446744073709551615, "v": [1, 2], "kind": "a", "meta": {"é": 1}, "doc": 7}\n'
    text += '\n{"id": 1, "v": [3, 4], "kind": "b"}\n'
    table = read_table(written(text, "a.jsonl"), ids="id", labels="kind", payloads="meta", groups="doc")
    assert table.ids.tolist() == [2**64 - 1, 1]
    assert (table.labels.tolist(), table.payloads, table.groups) == (
        ["a", "b"],
        ['{"é": 1}', ""],
        ["7", ""],
    )
    with pytest.raises(InputError, match="'sku' is neither a file nor one of 'id', 'v'"):
        read_table(written(text, "a.jsonl"), ids="sku")
