"""A table is read in the order of the columns that a model was trained on."""

import numpy as np
import pandas as pd
import pytest

from device_sim.errors import InputError
from edgehash.data import read_table, read_vectors

ROWS = [[0.5, 1.5, 2.5], [3.5, 4.5, 6.5]]
FEATURES = ("x", "y", "z")
FRAME = pd.DataFrame(ROWS, columns=FEATURES)
SHUFFLED = FRAME[["z", "x", "y"]]


@pytest.fixture(params=["frame", "csv", "parquet", "jsonl", "table"])
def saved(request, tmp_path):
    def save(frame):
        path = tmp_path / f"a.{request.param}"
        if request.param in ("frame", "table"):
            return frame if request.param == "frame" else read_table(frame)
        options = {"orient": "records", "lines": True} if request.param == "jsonl" else {}
        getattr(frame, f"to_{request.param.removesuffix('l')}")(path, **options)
        return path

    return save


def test_a_table_knows_its_feature_columns(saved):
    assert read_table(saved(SHUFFLED.assign(id=[4, 9]))).features == ("z", "x", "y")


@pytest.mark.parametrize(
    "frame",
    [FRAME, SHUFFLED, SHUFFLED.assign(price=[9.5, 8.5]), SHUFFLED.rename(columns={"x": " X", "z": "Z "})],
)
def test_columns_are_taken_by_name(frame, saved):
    table = read_table(saved(frame), features=FEATURES)
    assert table.vectors.tolist() == ROWS
    assert [name.strip().lower() for name in table.features] == ["x", "y", "z"]


@pytest.mark.parametrize(
    "frame", [pd.DataFrame(ROWS), FRAME.add_prefix("q"), pd.DataFrame({"v": ROWS, "x": [0.25, 0.75]})]
)
def test_other_tables_go_by_position(frame, saved):
    assert read_vectors(saved(frame), features=FEATURES).tolist() == ROWS


def test_missing_columns_are_named(saved):
    with pytest.raises(InputError, match="missing here: 'y'"):
        read_table(saved(SHUFFLED.rename(columns={"y": "w"})), features=FEATURES)


def test_made_up_names_are_not_features(tmp_path):
    (tmp_path / "a.csv").write_text("a,0.5,1.5,2.5\nb,3.5,4.5,6.5\n")
    for source in (tmp_path / "a.csv", np.array(ROWS), pd.DataFrame(ROWS), pd.DataFrame({"v": ROWS})):
        table = read_table(source, features=("3", "2", "price"))
        assert (table.features, table.vectors.tolist()) == ((), ROWS)
    assert read_table(FRAME.set_axis([2021, 2020, 2022], axis=1)).features == ("2021", "2020", "2022")


@pytest.mark.parametrize("column", ["*", "z,y,x", ["y", "x", "z"], "x..y"])
def test_chosen_columns_are_put_in_order(column):
    assert read_vectors(SHUFFLED, column=column, features=FEATURES).tolist() == ROWS


def test_columns_spelled_out_stand_in_for_missing_ones():
    renamed = SHUFFLED.rename(columns={"y": "w"})
    assert read_vectors(renamed, column="x,w,z", features=FEATURES).tolist() == ROWS
    with pytest.raises(InputError, match="missing here: 'y'"):
        read_vectors(renamed, column="*", features=FEATURES)


def test_case_counts_where_it_tells_columns_apart():
    frame = SHUFFLED.rename(columns={"y": "X"})
    assert read_vectors(frame, features=("x", "X", "Z")).tolist() == ROWS
    with pytest.raises(InputError, match="missing here: 'X'"):
        read_vectors(FRAME, features=("x", "X", "z"))


def test_a_reordered_table_keeps_its_ids_and_may_be_empty():
    assert read_table(read_table(SHUFFLED, ids=["a", "b"]), features=FEATURES).ids == ["a", "b"]
    assert read_vectors(read_table(SHUFFLED[:0]), features=FEATURES[:2]).shape == (0, 2)


def test_several_columns_of_lists_are_reordered_only_as_they_are_read():
    frame = pd.DataFrame({"b": [[2.5], [6.5]], "a": [row[:2] for row in ROWS]})
    assert read_vectors(frame, features=("a", "b")).tolist() == ROWS
    with pytest.raises(InputError, match="read it again"):
        read_table(read_table(frame, column="b,a"), features=("a", "b"))
