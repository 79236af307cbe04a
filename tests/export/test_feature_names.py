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
    edgehash.train(frame(items), path, bits=64, effort=0.1)
    return path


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


def test_bundles_that_are_searched_together_each_keep_their_order(index, items, queries, tmp_path):
    model = edgehash.train(shuffled(items), bits=64, effort=0.1)
    other = edgehash.export(model, frame(queries), tmp_path / "other")
    hits = edgehash.search_together([index, other], frame(queries), k=1)
    assert [(hit.bundle, hit.id) for [hit] in hits] == [(str(other), row) for row in range(len(queries))]


def test_a_missing_column_is_named(index, queries):
    with pytest.raises(edgehash.InputError, match="größe 7"):
        index.search(frame(queries).rename(columns={"größe 7": "weight"}))


def test_a_series_is_one_named_row_or_a_column_of_vectors(index, queries):
    expected = index.search(queries).ids.tolist()
    assert index.search(shuffled(queries).assign(title="text").iloc[2]).ids.tolist() == expected[2]
    assert index.search(pd.Series(list(queries))).ids.tolist() == expected


def test_the_command_reads_the_queries_for_each_bundle(index, trained, items, queries, tmp_path, capsys):
    unnamed = edgehash.export(trained(), queries, tmp_path / "unnamed")
    first = edgehash.export(
        edgehash.train(shuffled(items), bits=64, effort=0.1), frame(items), tmp_path / "first"
    )
    frame(queries).to_csv(file := tmp_path / "queries.csv", index=False)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["search", str(first), str(file), "--also", str(unnamed), "-k", "1", "--json"])
    found = [json.loads(line)["ids"] for line in capsys.readouterr().out.splitlines()]
    assert found == [[row] for row in range(len(queries))]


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


def test_an_open_index_adds_by_the_names_of_a_bundle_that_replaced_its_own(index, items, queries):
    model = edgehash.train(shuffled(items), bits=64, effort=0.1)
    edgehash.export(model, None, index.path, overwrite=True)
    index.add(frame(queries))
    assert np.array_equal(index.codes(), index.encode(queries[:, ::-1]))
