import errno
import os

import numpy as np
import pytest
import xxhash

import edgehash
from device_sim.format import HEADER, HEADER_BYTES, Section
from device_sim.index import Index as DeviceIndex
from device_sim.runtime import Runtime, address
from edgehash import Index, InputError, Model, host
from tests.index.crashes import survive


@pytest.fixture
def journalled(tmp_path):
    """A bundle, its journal's bytes, and the ids that it holds for each length that ends a record."""
    folder = edgehash.export(Model(64), None, tmp_path / "b", codes=np.uint64([[1], [2]]))
    index, states = Index(folder), {0: [0, 1]}
    for change in (
        lambda: index.add(codes=np.uint64([[3], [4]]), payloads=["three", "four"]),
        lambda: index.remove([0, 2]),
        lambda: index.add(codes=np.uint64([[5]])),
    ):
        change()
        states[(folder / "journal.bin").stat().st_size] = index.ids().tolist()
    return folder, (folder / "journal.bin").read_bytes(), states


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 0x10]) + content[position + 1 :]


def test_the_checksum_is_xxh64():
    data = np.random.default_rng(0).bytes(200)
    for size in range(200):
        assert host.runtime().checksum_of(data[:size]) % 2**64 == xxhash.xxh64_intdigest(data[:size])


def test_a_journal_cut_at_any_byte_keeps_its_whole_records_and_takes_more(journalled):
    folder, journal, states = journalled
    for length in range(len(journal) + 1):
        (folder / "journal.bin").write_bytes(journal[:length])
        expected = states[max(end for end in states if end <= length)]
        assert Index(folder).ids().tolist() == expected
        Index(folder).add(codes=np.uint64([9]), ids=99)
        assert Index(folder).ids().tolist() == [*expected, 99]


@pytest.mark.parametrize("tail", [bytes(600), b"garbage!" * 20, b"x"])
def test_a_torn_tail_is_dropped(journalled, tail):
    folder, journal, states = journalled
    (folder / "journal.bin").write_bytes(journal + tail)
    assert Index(folder).ids().tolist() == states[len(journal)]


def test_an_append_with_a_sector_missing_is_torn_not_damaged(journalled):
    folder, journal, states = journalled
    Index(folder).add(codes=np.uint64([9]), payloads="x" * 3000)
    longer = (folder / "journal.bin").read_bytes()
    (folder / "journal.bin").write_bytes(longer[:1024] + bytes(512) + longer[1536:])
    assert Index(folder).ids().tolist() == states[len(journal)]


def test_a_flipped_bit_in_a_journal_is_reported_or_harmless(journalled):
    folder, journal, states = journalled
    for position in range(len(journal)):
        (folder / "journal.bin").write_bytes(flipped(journal, position))
        if any(end - 8 <= position < end for end in states):  # a record's last word only marks its end
            assert Index(folder).ids().tolist() == states[len(journal)]
        else:
            with pytest.raises(InputError, match=r"damaged after byte .*--salvage"):
                Index(folder)


def test_salvage_keeps_every_sound_record_and_the_damaged_file(journalled):
    folder, journal, states = journalled
    damaged = flipped(journal, sorted(states)[1] + 70)
    (folder / "journal.bin").write_bytes(damaged)
    assert edgehash.salvage(folder).read_bytes() == damaged
    assert Index(folder).ids().tolist() == [0, 1, 2, 3, 4]


def test_salvage_never_hands_a_lost_id_out_again_nor_copies_a_sound_journal(tmp_path):
    folder = edgehash.export(Model(64), None, tmp_path / "b")
    Index(folder).add(codes=np.uint64([[1], [2]]))
    assert edgehash.salvage(folder) is None
    journal = folder / "journal.bin"
    journal.write_bytes(flipped(journal.read_bytes(), 70))
    edgehash.salvage(folder)
    assert Index(folder).add(codes=np.uint64([3])).tolist() == [2]


def test_damage_in_front_of_a_torn_tail_is_still_reported(journalled):
    folder, journal, _ = journalled
    (folder / "journal.bin").write_bytes(flipped(journal, len(journal) - 20) + b"EHJOURN1")
    with pytest.raises(InputError, match="damaged"):
        Index(folder)


def test_lost_ids_stay_used_even_if_their_records_head_is_unreadable(journalled):
    folder, journal, states = journalled
    (folder / "journal.bin").write_bytes(flipped(journal, sorted(states)[-2] + 20))
    edgehash.salvage(folder)
    assert Index(folder).add(codes=np.uint64([9]))[0] > max(states[len(journal)])


def test_a_journal_for_another_base_is_refused_untouched(journalled, tmp_path):
    other = edgehash.export(Model(64), None, tmp_path / "other", codes=np.uint64([[7]]))
    (other / "journal.bin").write_bytes(journalled[1])
    for use in (Index, edgehash.salvage):
        with pytest.raises(InputError, match="belongs to another index"):
            use(other)
    assert (other / "journal.bin").read_bytes() == journalled[1]


def test_a_crash_between_compactions_two_steps_applies_nothing_twice(journalled):
    folder, journal, states = journalled
    Index(folder).compact()
    (folder / "journal.bin").write_bytes(journal)
    Index(folder).add(codes=np.uint64([9]))
    assert Index(folder).ids().tolist() == [*states[len(journal)], 5]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_kills_lose_nothing_acknowledged(tmp_path):
    assert survive(tmp_path, 30) >= 30


@pytest.mark.parametrize("change", [lambda index: index.add(codes=np.uint64([9])), Index.compact])
def test_a_full_disk_refuses_the_write_and_keeps_the_index(journalled, monkeypatch, change):
    folder, journal, states = journalled
    before = {file: file.read_bytes() for file in folder.iterdir()}

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    index = Index(folder)
    with pytest.raises(OSError, match="No space"):
        change(index)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    assert index.ids().tolist() == states[len(journal)]


def test_no_flipped_byte_in_an_index_goes_unnoticed(tmp_path):
    folder = edgehash.export(Model(64), None, tmp_path / "b", codes=np.uint64([[1], [2]]), ids=["a", "b"])
    content = (folder / "index.bin").read_bytes()
    checksums = np.frombuffer(content, HEADER, 1)[0]["sections"][Section.CHECKSUMS]
    for position in range(checksums["offset"] + 4 * checksums["count"]):
        (folder / "index.bin").write_bytes(flipped(content, position))
        with pytest.raises(InputError, match=r"damaged|not an edgehash index|newer"):
            Index(folder).search(codes=np.uint64([1]))


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("bits", 0, "damaged"),
        ("count", 10**6, "damaged"),
        ("dimensions", 2500, "damaged"),
        ("version", 3, "newer"),
    ],
)
def test_a_wrong_field_is_refused_even_with_right_checksums(bundle, field, value, cause):
    file = np.fromfile(bundle / "index.bin", np.uint8)
    file[:HEADER_BYTES].view(HEADER)[field] = value
    assert host.runtime().seal(address(file), len(file)) == 0
    file.tofile(bundle / "index.bin")
    with pytest.raises(InputError, match=cause):
        Index(bundle)


@pytest.mark.parametrize(("length", "cause"), [(0, "not an edgehash"), (100, "truncated"), (-1, "truncated")])
def test_a_truncated_index_is_refused(bundle, length, cause):
    (bundle / "index.bin").write_bytes((bundle / "index.bin").read_bytes()[:length])
    with pytest.raises(InputError, match=cause):
        Index(bundle)


def test_another_bundles_encoder_is_refused_but_none_is_needed(bundle, trained, items, tmp_path):
    other = edgehash.export(trained(metric="dot"), items, tmp_path / "other")
    (other / "encoder.onnx").replace(bundle / "encoder.onnx")
    with pytest.raises(InputError, match="another bundle's encoder"):
        Index(bundle)
    assert len(Index(other).search(items[0]).ids) == 10


def test_the_runtime_also_loads_as_an_object_file_as_on_other_systems(trained, items, queries, tmp_path):
    bundle = edgehash.export(trained(), items, tmp_path / "b")

    host.compile_runtime(16, tmp_path / "runtime.o")
    hits = DeviceIndex(Runtime(tmp_path / "runtime.o"), bundle).search(queries)
    assert np.array_equal(hits.ids, Index(bundle).search(queries).ids)
