import errno
import itertools
import json
import os
import pathlib
import shutil

import numpy as np
import pandas as pd
import pytest

import edgehash
from device_sim.files import folder_bytes
from device_sim.staging import current_file
from edgehash import BudgetError, Index, InputError, Model
from edgehash.bundling.export import bundle_bytes
from edgehash_export.index_file import Blueprint


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_bundle_is_three_files_that_depend_on_its_inputs_alone(model, items, bundle, tmp_path):
    np.save(tmp_path / "items.npy", items)
    model.save(tmp_path / "model")
    again = edgehash.export(tmp_path / "model", tmp_path / "items.npy", tmp_path / "again", threads=1)
    assert contents(again) == contents(bundle)
    assert sorted(contents(bundle)) == ["encoder.onnx", "index.bin", "manifest.json"]
    assert json.loads((bundle / "manifest.json").read_text())["bits"] == 64


def test_row_numbers_cost_no_bytes_and_no_vector_is_stored(model, items, tmp_path):
    few, many = (edgehash.export(model, items[:count], tmp_path / str(count)) for count in (64, 64 * 31))
    index_marks = model.info()["scoring"] == "weighted"  # the blocks with outliers, in a section of their own
    marks = [64 * (Index(folder).info()["suited"] < 1 and index_marks) for folder in (few, many)]
    assert folder_bytes(many) - folder_bytes(few) == pytest.approx(64 * 30 * 8 + marks[1] - marks[0], abs=32)
    stored = b"".join(contents(many).values())
    assert not any(row[:4].tobytes() in stored for row in items)


@pytest.mark.parametrize(("rerank", "partitions"), [(False, 0), (True, 0), (False, 40)])
def test_the_size_is_known_beforehand(model, items, tmp_path, rerank, partitions):
    folder = edgehash.export(model, items, tmp_path / "b", rerank=rerank, partitions=partitions)
    blueprint = Blueprint(model.bits, model.encoder, model.calibration, rerank=rerank)
    assert bundle_bytes(blueprint, len(items), partitions) == pytest.approx(folder_bytes(folder), abs=1000)


@pytest.mark.parametrize("ids", [[7, 2**64 - 1, 2**63, 0], ["naïve", "日本語", "007", "a\nb"]])
def test_ids_survive(model, items, tmp_path, ids):
    index = Index(edgehash.export(model, items[:4], tmp_path / "b", ids=ids, payloads=list("wxyz")))
    assert index.search(items[:4], 1).ids.ravel().tolist() == ids
    assert index.payloads(ids) == list("wxyz")


def test_a_repeated_id_is_refused_with_both_rows_and_leaves_nothing(tmp_path):
    ids = np.arange(70_000)
    ids[-1] = 3
    with pytest.raises(InputError, match="rows 3 and 69999"):
        edgehash.export(
            Model(64), None, tmp_path / "new" / "b", codes=np.zeros((70_000, 1), np.uint64), ids=ids
        )
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_is_not_empty_needs_overwrite_and_keeps_other_files(model, items, bundle):
    (bundle / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        edgehash.export(model, items[:5], bundle)
    edgehash.export(Model(64), None, bundle, overwrite=True)
    assert sorted(contents(bundle)) == ["index.bin", "manifest.json", "notes.txt"]


@pytest.mark.parametrize("name", ["manifest.json", "index.bin", "encoder.onnx", "journal.bin"])
def test_a_strangers_file_with_one_of_our_names_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("an app's own")
    with pytest.raises(InputError, match=name):
        edgehash.export(Model(64), None, tmp_path, overwrite=True, discard_added=True)
    assert contents(tmp_path) == {name: b"an app's own"}


@pytest.mark.parametrize("name", ["manifest.json", "encoder.onnx"])
def test_nor_is_one_that_lies_beside_a_bundles_index(tmp_path, name):
    edgehash.export(Model(64), None, tmp_path)
    (tmp_path / name).write_text("an app's own")
    with pytest.raises(InputError, match=name):
        edgehash.export(Model(64), None, tmp_path, overwrite=True, discard_added=True)
    assert (tmp_path / name).read_text() == "an app's own"


def test_a_fitted_hasher_takes_a_frames_columns_by_name(items, tmp_path):
    frame = pd.DataFrame(items[:300]).add_prefix("x")
    hasher = edgehash.FlowHasher(bits=16, effort=0.1, scoring="hamming").fit(frame)
    straight = edgehash.export(hasher, frame, tmp_path / "straight")
    assert contents(edgehash.export(hasher, frame.iloc[:, ::-1], tmp_path / "turned")) == contents(straight)


@pytest.mark.parametrize("compacted", [False, True])
def test_added_items_are_discarded_only_by_name(model, items, bundle, compacted):
    index = Index(bundle)
    index.add(items[:3])
    if compacted:
        index.compact()
    with pytest.raises(InputError, match=r"3 items were added.*--discard-added"):
        edgehash.export(model, items, bundle, overwrite=True)
    assert len(index) == len(items) + 3
    edgehash.export(model, items[:5], bundle, overwrite=True, discard_added=True)
    assert len(index) == 5


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_step_leaves_the_old_bundle_or_the_new(trained, items, tmp_path):
    old = edgehash.export(trained("hamming"), items[:10], tmp_path / "old")
    Index(old).add(items[10])
    model, seen = trained("weighted"), []
    for steps in itertools.count():
        folder = shutil.copytree(old, tmp_path / str(steps))
        if (child := os.fork()) == 0:
            counter = itertools.count()

            def dying(function, counter=counter, steps=steps):
                return lambda *arguments, **options: (
                    os._exit(9) if next(counter) == steps else function(*arguments, **options)
                )

            os.fsync, pathlib.Path.replace, pathlib.Path.unlink = map(
                dying, (os.fsync, pathlib.Path.replace, pathlib.Path.unlink)
            )
            try:
                edgehash.export(model, items[:20], folder, overwrite=True, discard_added=True, threads=1)
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1]
        index = Index(folder)
        seen.append((len(index), index.scoring))
        assert current_file(folder / "encoder.onnx").stat().st_size > 0
        index.compact()
        assert sorted(contents(folder)) == ["encoder.onnx", "index.bin", "manifest.json"]
        assert json.loads((folder / "manifest.json").read_text())["scoring"] == Index(folder).scoring
        if not was_killed:
            break
    assert list(dict.fromkeys(seen)) == [(11, "hamming"), (20, "weighted")]


def test_a_journal_that_outlives_a_compaction_and_then_an_export_is_still_retired(model, items, bundle):
    index, journal = Index(bundle), bundle / "journal.bin"
    index.add(items[0])
    left_by_a_kill = journal.read_bytes()
    index.compact()
    journal.write_bytes(left_by_a_kill)
    edgehash.export(model, items[:5], bundle, overwrite=True, discard_added=True)
    journal.write_bytes(left_by_a_kill)
    assert len(Index(bundle)) == 5


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_an_interrupt_leaves_the_old_bundle(model, items, bundle, monkeypatch, failure):
    def fail(*arguments):
        raise failure

    before = contents(bundle)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        edgehash.export(model, items[:5], bundle, overwrite=True)
    assert contents(bundle) == before


def test_a_bundle_that_cannot_fit_is_refused(model, items, tmp_path):
    with pytest.raises(BudgetError, match="limit is 20,000"):
        edgehash.export(model, items, tmp_path / "b", storage="20kB")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    ("shape", "cause"), [((5, 3), "queries of 24 dimensions, not 3"), ((0, 24), "no queries")]
)
def test_example_queries_are_checked_before_the_kernel_reads_them(model, items, tmp_path, shape, cause):
    with pytest.raises(InputError, match=cause):
        edgehash.export(model, items, tmp_path / "b", partitions=4, queries=np.ones(shape))


def test_a_model_without_an_encoder_cannot_rerank(tmp_path):
    with pytest.raises(InputError, match="need the items' vectors"):
        edgehash.export(Model(64), None, tmp_path / "b", rerank=True)


def test_another_embedder_is_refused(items, tmp_path):
    model = edgehash.train(items[:300], embedder="mini-v1", bits=16, effort=0.1)
    with pytest.raises(InputError, match=r"'mini-v1'.*'mini-v2'"):
        edgehash.export(model, items, tmp_path / "b", embedder="mini-v2")
    assert Index(edgehash.export(model, items, tmp_path / "b"), embedder="mini-v1").embedder == "mini-v1"
    with pytest.raises(InputError, match=r"'mini-v1'.*'mini-v2'"):
        Index(tmp_path / "b", embedder="mini-v2")


def test_a_matrix_alone_gives_a_bundle_that_is_searched_by_id(tmp_path):
    sides = np.arange(60) % 3
    edgehash.train(None, tmp_path / "model", distances=(sides[:, None] != sides).astype(float), bits=8)
    index = Index(edgehash.export(tmp_path / "model", None, tmp_path / "b"))
    assert set(index.search(ids=4, k=20).ids % 3) == {1}
    with pytest.raises(InputError, match="no encoder"):
        index.search(np.zeros(8))


def test_a_model_replaces_only_a_model_and_damage_to_it_is_named(model, tmp_path):
    (tmp_path / "vectors.npy").write_text("precious")
    with pytest.raises(InputError, match="not an edgehash model"):
        model.save(tmp_path / "vectors.npy")
    for _ in range(2):
        model.save(tmp_path / "model")
    assert Model.load(tmp_path / "model").info() == model.info()
    saved = (tmp_path / "model").read_bytes()
    at = saved.index(model.encoder.centre.tobytes()[:16])
    (tmp_path / "model").write_bytes(saved[:at] + b"junk" + saved[at + 4 :])
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path / "model")


def test_adopted_codes_are_searched_with_a_new_embedding_and_keep_growing(trained, items, tmp_path):
    ids = [f"item {row}" for row in range(len(items))]
    old = edgehash.export(trained("hamming"), items, tmp_path / "old", ids=ids, payloads=ids)
    renewed = items @ np.random.default_rng(0).normal(size=(24, 40)).astype(np.float32)
    edgehash.adopt(old, renewed[:500], tmp_path / "new", sample_ids=ids[:500], embedder="v2")
    index = Index(tmp_path / "new", embedder="v2")
    found = index.search(renewed[500:]).ids
    assert np.mean([key in row for key, row in zip(ids[500:], found, strict=True)]) > 0.95
    assert index.payloads("item 7") == ["item 7"]
    index.add(renewed[0] + 5, "later")
    assert "later" in index.within(renewed[0] + 5, 0).ids.tolist()


def test_adopting_a_bundle_keeps_its_metric_and_pairs_vectors_with_their_own_codes(trained, items, tmp_path):
    model, rows = trained("hamming", "cosine"), items[:200]
    named = edgehash.export(model, rows, tmp_path / "named", ids=[f"item {row}" for row in range(200)])
    with pytest.raises(InputError, match="--sample-ids"):
        edgehash.adopt(named, rows, tmp_path / "new")

    numbered = Index(edgehash.export(model, rows, tmp_path / "numbered"))
    in_order = edgehash.adopt(numbered.path, rows, tmp_path / "new")
    numbered.add(rows[0], 0, replace=True)  # which puts it last
    assert edgehash.adopt(numbered.path, rows, tmp_path / "again") == in_order
    assert Index(tmp_path / "new").metric == "cosine"


def test_another_tools_codes_are_adopted_bit_for_bit(items, tmp_path):
    packed = np.packbits(items > 3, axis=1)
    with pytest.raises(InputError, match="--from"):
        edgehash.adopt(packed, items, tmp_path / "b")
    with pytest.raises(InputError, match="--sample-ids"):
        edgehash.adopt(packed, items[:200], tmp_path / "b", tool="usearch")
    edgehash.adopt(packed, items[:200], tmp_path / "b", tool="usearch", sample_ids=range(200))
    assert np.array_equal(edgehash.to_tool(Index(tmp_path / "b").codes(), "usearch", bits=24), packed)


def test_an_adopted_bundle_still_guards_the_items_that_were_added(trained, items, tmp_path):
    old = Index(edgehash.export(trained("hamming"), items[:200], tmp_path / "old"))
    old.add(items[200:260])
    edgehash.adopt(old.path, items[:260], tmp_path / "new")
    info = Index(tmp_path / "new").info()
    assert (info["added"], info["drift"]) == (60, 0)
    with pytest.raises(InputError, match="60 items were added"):
        edgehash.export(trained("hamming"), items, tmp_path / "new", overwrite=True)
