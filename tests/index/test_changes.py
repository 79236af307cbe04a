import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import edgehash
from device_sim.files import folder_bytes
from edgehash import BudgetError, Index, InputError, Model

CODES = st.integers(0, 255).map(lambda code: code << 56 | code)  # few enough to tie often
TEXTS = st.sampled_from(["", "a", "é", "long " * 9])


class AgreesWithADict(RuleBasedStateMachine):
    @initialize(
        text=st.booleans(), partitions=st.sampled_from([0, 3]), count=st.integers(3, 70), apart=st.booleans()
    )
    def export(self, text, partitions, count, apart):
        self.folder, self.text, self.next_id = Path(tempfile.mkdtemp()), text, count
        self.items = {self.key(row): (row * 37 % 256, "", "") for row in range(count)}
        codes = np.array([[code] for code, _, _ in self.items.values()], np.uint64)
        edgehash.export(
            Model(64), None, self.folder / "b", codes=codes, ids=list(self.items), partitions=partitions
        )
        self.changes = self.folder / "changes" if apart else None
        self.reopen()

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def key(self, number):
        return f"ü{number}" if self.text else number

    @rule()
    def reopen(self):
        self.index = Index(self.folder / "b", changes=self.changes)

    @rule(
        batch=st.dictionaries(
            st.integers(0, 120) | st.just(2**63 + 5), st.tuples(CODES, TEXTS, TEXTS), min_size=1, max_size=5
        ),
        replace=st.booleans(),
    )
    def add(self, batch, replace):
        codes, groups, payloads = zip(*batch.values(), strict=True)
        ids = [self.key(number) for number in batch]
        options = {"codes": np.array(codes, np.uint64)[:, None], "groups": groups, "payloads": payloads}
        if not replace and self.items.keys() & set(ids):
            with pytest.raises(InputError, match="already in use"):
                self.index.add(ids=ids, **options)
        else:
            self.index.add(ids=ids, replace=replace, **options)
            self.items |= zip(ids, batch.values(), strict=True)
            self.next_id = max(self.next_id, max(batch) + 1)

    @precondition(lambda self: not self.text)
    @rule(code=CODES, count=st.sampled_from([1, 300]))
    def add_with_new_ids(self, code, count):
        ids = self.index.add(codes=np.full((count, 1), code, np.uint64)).tolist()
        assert ids == list(range(self.next_id, self.next_id + count))
        self.items |= dict.fromkeys(ids, (code, "", ""))
        self.next_id += count

    @precondition(lambda self: self.items)
    @rule(data=st.data())
    def remove(self, data):
        ids = data.draw(st.lists(st.sampled_from(sorted(self.items)), max_size=30))
        assert self.index.remove(ids) == len(set(ids))
        self.items = {key: item for key, item in self.items.items() if key not in ids}

    @precondition(lambda self: any(group == "a" for _, group, _ in self.items.values()))
    @rule()
    def remove_a_group(self):
        self.index.remove(groups="a")
        self.items = {key: item for key, item in self.items.items() if item[1] != "a"}

    @rule()
    def compact(self):
        self.index.compact()

    @invariant()
    def holds_the_same(self):
        ids = self.index.ids().tolist()
        stored = zip(
            self.index.codes()[:, 0].tolist(), self.index.groups(ids), self.index.payloads(ids), strict=True
        )
        assert len(ids) == len(self.index) == len(self.items)
        assert dict(zip(ids, stored, strict=True)) == self.items

    @invariant()
    def finds_the_same(self):
        ranked = sorted(((code ^ 0b1011).bit_count(), key) for key, (code, _, _) in self.items.items())
        for k, allowed in ((7, None), (1000, None), (4, sorted(self.items)[::3])):
            hits = self.index.search(codes=np.uint64([0b1011]), k=k, allow=allowed, probes="all")
            expected = [hit for hit in ranked if allowed is None or hit[1] in allowed][:k]
            assert list(zip(hits.distances.tolist(), hits.ids.tolist(), strict=True)) == expected


TestAgreesWithADict = AgreesWithADict.TestCase
TestAgreesWithADict.settings = settings(
    max_examples=40, stateful_step_count=25, deadline=None, derandomize=True
)


@pytest.mark.parametrize("partitions", [0, 16])
def test_added_items_are_found_exactly_as_exported_ones(model, items, queries, tmp_path, partitions):
    strangers = np.vstack([items, 1.5 * items[:200, ::-1]])
    asked = np.vstack([queries, 1.5 * queries[:, ::-1]])
    whole = Index(edgehash.export(model, strangers, tmp_path / "whole"))
    grown = Index(edgehash.export(model, strangers[:1000], tmp_path / "grown", partitions=partitions))
    grown.add(strangers[1000:])
    assert np.array_equal(grown.codes(), whole.codes())
    in_journal, exported = grown.search(asked, probes="all"), whole.search(asked)
    # Each bundle's distances are calibrated on its own export, and those set outliers among the other items.
    assert np.array_equal(in_journal.ids[: len(queries)], exported.ids[: len(queries)])
    assert np.median(np.abs(in_journal.distances / exported.distances - 1)) < 0.05
    grown.compact()
    assert all(map(np.array_equal, grown.search(asked, probes="all"), in_journal))


def test_an_empty_bundle_grows_and_takes_either_kind_of_id(model, items, tmp_path):
    index = Index(edgehash.export(model, None, tmp_path / "notes"))
    assert len(index.search(items[0]).ids) == 0
    index.add(items[:2], ["first", "второй"], payloads=["=1+1", "<b>"])
    assert index.search(items[1], 1).ids.tolist() == ["второй"]
    with pytest.raises(InputError, match="text ids must be given"):
        index.add(items[2])


def test_an_id_is_never_handed_out_twice(bundle, items):
    index = Index(bundle)
    index.remove(index.add(items[:5]))
    index.remove(1999)
    index.compact()
    assert Index(bundle).add(items[0]).tolist() == [2005]
    index.add(items[0], 2**64 - 1)
    with pytest.raises(InputError, match="run out"):
        index.add(items[0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index, rows: index.add(rows, [5000, 5001, 5000]), "rows 0 and 2 have the same id, 5000"),
        (lambda index, rows: index.add(rows, [5000, 7, 5001]), "row 1, id 7: this id is already in use"),
        (lambda index, rows: index.add(rows, ["a", "b", "c"]), "row 0, id 'a': .*all integers or all text"),
        (lambda index, rows: index.add(rows, [5000]), "3 items but 1 ids"),
        (lambda index, rows: index.add(rows, [1.5, 2, 3]), "row 0 .* 1.5"),
        (lambda index, rows: index.add(rows, [-1, 2, 3]), "-1, outside"),
        (lambda index, rows: index.add(rows, payloads=["", "x" * 70_000, ""]), "row 1: .* 65,535 bytes"),
        (lambda index, rows: index.remove([1, 5000]), "id 5000"),
        (lambda index, rows: index.remove(groups=["nowhere"]), "nowhere"),
    ],
)
def test_a_bad_batch_changes_nothing(bundle, items, change, cause):
    with pytest.raises(InputError, match=cause):
        change(Index(bundle), items[:3])
    assert Index(bundle).ids().tolist() == list(range(len(items)))


def test_compaction_erases_what_was_removed(model, items, tmp_path):
    folder = edgehash.export(model, items[:2], tmp_path / "b", payloads=["keep", "old secret"])
    index = Index(folder)
    index.remove([1, *index.add(items[2], payloads="new secret")])
    index.compact()
    stored = b"".join(file.read_bytes() for file in folder.iterdir())
    assert b"keep" in stored
    assert b"secret" not in stored


def test_space_comes_back_under_a_storage_limit(model, items, tmp_path):
    limit = folder_bytes(edgehash.export(model, items, tmp_path / "measured")) + 14_000
    index = Index(edgehash.export(model, items, tmp_path / "b", storage=limit))
    for _ in range(20):
        index.remove(index.add(items[:200]))
        assert folder_bytes(index.path) <= limit
    with pytest.raises(BudgetError, match=f"{limit:,}"):
        while True:
            index.add(items[:10])
    before = len(index)
    assert index.remove(range(0, 2000, 2)) == 1000
    assert len(index) == before - 1000
    assert folder_bytes(index.path) <= limit


def test_changes_can_live_beside_a_read_only_bundle(model, bundle, items, tmp_path):
    shipped = {file: file.read_bytes() for file in bundle.iterdir()}
    index = Index(bundle, changes=tmp_path / "changes")
    for _ in range(2):
        index.add(items[:3])
        index.compact()
    assert len(Index(bundle, changes=tmp_path / "changes")) == len(items) + 6
    assert {file: file.read_bytes() for file in bundle.iterdir()} == shipped

    edgehash.export(model, items[:9], bundle, overwrite=True)
    with pytest.raises(InputError, match="another bundle"):
        Index(bundle, changes=tmp_path / "changes")


def test_a_bundles_own_journal_is_not_overlooked_beside_a_folder_of_changes(bundle, items, tmp_path):
    Index(bundle).add(items[0])
    with pytest.raises(InputError, match="changes of its own"):
        Index(bundle, changes=tmp_path / "changes")


def test_an_add_never_stores_the_codes_of_a_model_that_was_replaced_meanwhile(trained, items, tmp_path):
    bundle = edgehash.export(trained("hamming"), items[:5], tmp_path / "b")

    def ids():
        edgehash.export(trained("weighted"), items[:5], bundle, overwrite=True)
        yield 9

    index = Index(bundle, changes=tmp_path / "changes")
    with pytest.raises(InputError, match="exported anew"):
        index.add(items[9], ids())
    assert len(index) == 5


def test_a_reader_forgets_a_record_that_its_writer_took_back(bundle, items):
    reader = Index(bundle)
    Index(bundle).add(items[0], 5000)
    assert 5000 in reader
    (bundle / "journal.bin").write_bytes(b"")
    for key in (6000, 6001):
        Index(bundle).add(items[0], key)
    assert reader.ids()[len(items) :].tolist() == [6000, 6001]


def test_compaction_keeps_a_private_file_private(bundle, items):
    (bundle / "index.bin").chmod(0o600)
    index = Index(bundle)
    index.add(items[0])
    index.compact()
    assert (bundle / "index.bin").stat().st_mode & 0o777 == 0o600


def test_limits_are_given_as_on_the_command_line(bundle, items):
    index = Index(bundle, storage="1kB", window="1MB")
    assert len(index.search(items[0], deadline="10s").ids) == 10
    with pytest.raises(BudgetError, match="limit is 1,000"):
        index.add(items[0])


def test_writers_take_turns_and_readers_see_whole_batches(bundle, items):
    shared = Index(bundle)

    def write(index):
        ids = []
        for round_ in range(20):
            ids += index.add(items[:10]).tolist()
            if round_ % 4 == 0:
                index.compact()
        return ids

    def read(index):
        counts = []
        while not all(writer.done() for writer in writers):
            counts.append(len(index.search(items[0], 10_000).ids))
        return counts

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, index) for index in (shared, Index(bundle))]
        for counts in pool.map(read, (shared, Index(bundle))):
            assert counts == sorted(counts)
            assert {count % 10 for count in counts} <= {0}
    assert sorted(writers[0].result() + writers[1].result()) == list(range(2000, 2400))


def test_info_calls_for_retraining_only_after_drift(bundle, items, queries):
    index = Index(bundle)
    index.add(np.vstack([queries, queries]))
    assert not index.info()["retrain"]
    index.add(items[:300, ::-1] + 1)
    index.compact()
    assert Index(bundle).info()["retrain"]
