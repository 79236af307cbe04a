import os
import uuid

import numpy as np
import pandas as pd
import pytest

import edgehash
from edgehash import Filter, Index, InputError, Model

QUERY = np.uint64([0])


@pytest.fixture
def holding(tmp_path):
    """`holding(ids)` is an index in which those ids lie ever farther from QUERY."""

    def index(ids, name="b", **columns):
        codes = np.array([2**row - 1 for row in range(len(ids))], np.uint64).reshape(-1, 1)
        return Index(edgehash.export(Model(64), None, tmp_path / name, codes=codes, ids=ids, **columns))

    return index


@pytest.mark.parametrize(
    ("stored", "allow", "found"),
    [
        ([7, 8, 9], ["7", "9"], [7, 9]),
        ([7, 8, 9], [8, "a note", "007", " 9"], [8]),
        ([7, 8, 9], np.array([9, -1, -1]), [9]),
        (["7", "007", "-1"], [7, -1], ["7", "-1"]),
        (["7", "007", "x"], {"007"}, ["007"]),
    ],
)
def test_an_integer_and_its_plain_digits_name_the_same_item(holding, stored, allow, found):
    index = holding(stored)
    assert index.search(codes=QUERY, allow=allow).ids.tolist() == found


def test_007_never_removes_7(holding):
    index = holding([7, 8])
    with pytest.raises(InputError, match="id 007"):
        index.remove("007")
    assert index.remove("8") == 1
    assert (7 in index, 8 in index, -1 in index) == (True, False, False)


def test_add_reads_columns_as_export_does(holding):
    ids = [uuid.UUID(int=number) for number in range(3)]
    columns = {"groups": pd.Series([7, None, None]), "payloads": [{"title": "é"}, np.nan, 5]}
    grown = holding([], "grown")
    grown.add(codes=np.uint64([[0], [1], [3]]), ids=ids, **columns)
    for index in (grown, holding(ids, **columns)):
        assert index.groups(ids) == ["7", "", ""]
        assert index.payloads(ids) == ['{"title": "é"}', "", "5"]
    grown.add(codes=QUERY, ids="one", payloads={"title": "whole"})
    assert grown.payloads("one") == ['{"title": "whole"}']


def test_a_file_name_that_is_not_utf8_comes_back_as_it_was_given(holding):
    name = os.fsdecode(b"caf\xe9.jpg")
    index = holding([name, "other"])
    assert index.search(codes=QUERY, k=1).ids.tolist() == [name]
    assert index.remove(name) == 1
    with pytest.raises(InputError, match="surrogate"):
        index.add(codes=QUERY, ids="\ud83d")


def test_a_filter_serves_copies_of_one_bundle_whose_journals_differ(holding):
    allowed, found = Filter([5]), []
    for name, ids in {"mine": [5, 6], "yours": [6, 5]}.items():
        index = holding([], name)
        index.add(codes=np.uint64([[1], [2]]), ids=ids)
        found += index.search(codes=QUERY, allow=allowed).ids.tolist()
    assert found == [5, 5]
