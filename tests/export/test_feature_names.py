"""A table whose columns are in another order than in training gives the same results, through every verb."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import edgehash
from edgehash.cli import main

NAMES = [f"größe {number}" for number in range(24)]


def frame(rows):
    return pd.DataFrame(rows, columns=NAMES)


def shuffled(rows):
    return frame(rows)[NAMES[::-1]]


@pytest.fixture(scope="module")
def model_file(items, tmp_path_factory):
    path = tmp_path_factory.mktemp("named") / "model"
    edgehash.train(frame(items), path, bits=64, scoring="weighted", effort=0.1)
    return path


@pytest.fixture(scope="module")
def backwards(items):
    return edgehash.train(shuffled(items), bits=64, scoring="weighted", effort=0.1)


@pytest.fixture
def index(model_file, items, tmp_path):
    return edgehash.Index(edgehash.export(model_file, items, tmp_path / "bundle"))


def test_export_and_add(model_file, index, items, tmp_path):
    other = edgehash.Index(edgehash.export(model_file, shuffled(items[:1500]), tmp_path / "other"))
    other.add(shuffled(items[1500:]))
    other.compact()
    assert edgehash.Index(other.path).features == tuple(NAMES)
    assert np.array_equal(other.codes(), index.codes())


def test_search_evaluate_and_simulate(index, items, queries, tmp_path, capsys):
    expected, file = index.search(queries).ids.tolist(), tmp_path / "queries.csv"
    shuffled(queries).to_csv(file, index=False)
    assert index.search(shuffled(queries)).ids.tolist() == expected

    main(["search", str(index.path), str(file), "--json"])
    assert [json.loads(line)["ids"] for line in capsys.readouterr().out.splitlines()] == expected

    edgehash.simulate(index.path, file, encoder="raw", results=tmp_path / "hits")
    assert [json.loads(line)["ids"] for line in (tmp_path / "hits").read_text().splitlines()] == expected
    assert edgehash.evaluate(index, shuffled(items), file) == edgehash.evaluate(index, items, queries)


def assert_ranks_as_alone(found, bundle, rows):
    """`found` has every item for each query, as (bundle, id). `rows` are in the order of its model."""
    alone = edgehash.Index(bundle).search(rows, len(found[0])).ids.tolist()
    assert [[key for name, key in hits if name == str(bundle)] for hits in found] == alone


def test_bundles_that_are_searched_together_each_keep_their_order(index, backwards, items, queries, tmp_path):
    other = edgehash.export(backwards, frame(items[:20]), tmp_path / "other")
    rows = edgehash.search_together([index, other], frame(queries), k=len(index) + 20)
    found = [[(hit.bundle, hit.id) for hit in hits] for hits in rows]
    assert_ranks_as_alone(found, index.path, queries)
    assert_ranks_as_alone(found, other, queries[:, ::-1])


def test_a_missing_column_is_named(index, queries):
    with pytest.raises(edgehash.InputError, match="größe 7"):
        index.search(frame(queries).rename(columns={"größe 7": "weight"}))


def test_a_series_is_one_named_row_or_a_column_of_vectors(index, queries):
    expected = index.search(queries).ids.tolist()
    assert index.search(shuffled(queries).assign(title="text").iloc[2]).ids.tolist() == expected[2]
    assert index.search(pd.Series(list(queries))).ids.tolist() == expected


def test_the_command_reads_the_queries_for_each_bundle(trained, backwards, items, queries, tmp_path, capsys):
    first = str(edgehash.export(backwards, frame(items[:20]), tmp_path / "first"))
    unnamed = str(edgehash.export(trained(), items[20:40], tmp_path / "unnamed"))
    frame(queries).to_csv(file := tmp_path / "queries.csv", index=False)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["search", first, str(file), "--also", unnamed, "-k", "40", "--json"])
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    found = [list(zip(line["bundles"], line["ids"], strict=True)) for line in lines]
    assert_ranks_as_alone(found, first, queries[:, ::-1])
    assert_ranks_as_alone(found, unnamed, queries)


def test_naming_other_columns_once_does_not_rename_the_models(model_file, items, tmp_path):
    renamed = frame(items).rename(columns={"größe 7": "weight"})
    bundle = edgehash.export(model_file, renamed, tmp_path / "bundle", column=list(renamed))
    assert edgehash.Index(bundle).info()["features"] == NAMES
    assert json.loads((bundle / "manifest.json").read_text())["features"] == NAMES


def test_estimators_go_by_name_too(items, queries, tmp_path):
    def fitted(examples):
        hasher = edgehash.FlowHasher(bits=32, scoring="hamming", effort=0.05)
        return hasher.fit(frame(items[:300]), queries=examples)

    assert fitted(shuffled(queries)).history_ == fitted(frame(queries)).history_
    bundle = edgehash.export(make_pipeline("passthrough", fitted(None)), shuffled(items), tmp_path / "bundle")
    assert edgehash.Index(bundle).features == tuple(NAMES)
    with pytest.raises(edgehash.InputError, match="same order"):
        edgehash.ContinuousHasher().fit(frame(items), items > 3).transform(shuffled(queries))


def test_an_open_index_adds_by_the_names_of_a_bundle_that_replaced_its_own(index, backwards, queries):
    edgehash.export(backwards, None, index.path, overwrite=True)
    index.add(frame(queries))
    assert np.array_equal(index.codes(), index.encode(queries[:, ::-1]))
