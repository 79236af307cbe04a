import json
import re
import shutil

import numpy as np
import pytest

import edgehash
from device_sim import limits
from edgehash import InputError, simulate


def contents(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*")}


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def test_a_stream_replays_as_on_a_real_index_and_leaves_a_read_only_bundle_alone(bundle, queries, tmp_path):
    np.save(tmp_path / "new.npy", queries)
    edgehash.Index(bundle).add(queries[20], 7000)
    twin = edgehash.Index(shutil.copytree(bundle, tmp_path / "twin"))
    for path in (*bundle.iterdir(), bundle):
        path.chmod(0o555)
    before, ids = contents(bundle), list(range(2**63, 2**63 + 10))
    steps = [
        {"add": "new.npy", "rows": [0, 10], "ids": ids},
        {"search": queries[3].tolist(), "k": 3},
        {"remove": [ids[3], 5]},
        {"add": queries[11].tolist(), "ids": 6, "replace": True},
        {"compact": True},
    ]
    (tmp_path / "day.jsonl").write_text("\n\n".join(map(json.dumps, steps)))
    report = simulate(
        bundle, queries, stream=tmp_path / "day.jsonl", memory="8MB", encoder="raw", results=tmp_path / "hits"
    )

    twin.add(queries[:10], ids)
    expected = [twin.search(queries[3], 3).ids.tolist()]
    twin.remove([ids[3], 5])
    twin.add(queries[11], 6, replace=True)
    expected += twin.search(queries).ids.tolist()
    assert [json.loads(line)["ids"] for line in (tmp_path / "hits").read_text().splitlines()] == expected
    counts = {action: timing.count for action, timing in report.timings.items()}
    assert counts == {"search": 31, "add": 2, "remove": 1, "compact": 1}
    assert (report.passed, report.items) == (True, len(twin))
    assert report.checks[1].measured == size_of(twin.path)
    assert contents(bundle) == before
    bundle.chmod(0o755)


def test_changes_kept_apart_count_beside_the_bundle_and_are_left_alone(small, queries, tmp_path):
    edgehash.Index(small, changes=tmp_path / "changes").add(queries, groups=["notes"] * len(queries))
    before = contents(tmp_path / "changes") | contents(small)
    stream = [{"remove": None, "groups": ["notes"]}, {"add": queries[0]}, {"compact": True}]
    report = simulate(small, stream=stream, changes=tmp_path / "changes", latency="1ms", encoder="raw")
    assert (report.passed, report.items, report.cold_start) == (True, 2001, None)
    assert report.checks[1].measured > size_of(small) + (small / "index.bin").stat().st_size
    assert contents(tmp_path / "changes") | contents(small) == before


def test_space_comes_back_over_20_rounds_under_a_storage_cap(small, items):
    stream = []
    for first in range(2000, 4000, 100):
        stream += [{"add": items[:100]}, {"remove": np.arange(first, first + 100)}]
    report = simulate(small, stream=stream, storage=size_of(small) + 15_000, encoder="raw")
    assert (report.passed, report.items) == (True, 2000)
    assert any("compaction" in note for note in report.notes)


def test_an_add_without_room_is_named_and_the_suggested_budget_fits(small, items):
    stream = [{"add": items[:10]}, {"add": items}, {"remove": 2500}]
    report = simulate(small, stream=stream, storage=size_of(small) + 5000, encoder="raw")
    assert not report.passed
    assert report.advice[0].startswith("step 1: the add found no room")
    budget = re.search(r"budget of ([\d.]+ \w+)", report.advice[1])[1]
    assert simulate(small, stream=stream, storage=budget, encoder="raw").passed


def test_a_bundles_own_storage_limit_holds_in_the_simulator(hyperplanes, items, tmp_path):
    folder = edgehash.export(hyperplanes, items, tmp_path / "capped", storage="80kB")
    report = simulate(folder, stream=[{"add": items}], encoder="raw")
    assert (report.passed, report.checks[1].budget) == (False, 80_000)
    assert "bundle's own" in report.advice[-1]


@pytest.mark.skipif(not limits.CAN_ENFORCE, reason="only Linux enforces a memory limit")
def test_a_large_index_with_text_ids_is_searched_and_compacted_in_little_memory(tmp_path):
    codes = np.random.default_rng(0).integers(2**64, size=(400_000, 8), dtype=np.uint64)
    ids = [f"an id of some length, number {row}" for row in range(len(codes))]
    bundle = edgehash.export(edgehash.Model(512), None, tmp_path / "b", codes=codes, ids=ids, partitions=0)
    stream = [{"search": codes[0]}, {"remove": ids[:5]}, {"compact": True}, {"search": codes[9]}]
    report = simulate(bundle, stream=stream, k=200, memory="8MB")
    assert report.passed
    assert report.timings["compact"].count == 1


def test_a_growing_journal_counts_as_memory_and_compaction_frees_it(small, items):
    add, options = {"add": items}, {"memory": "4MB", "encoder": "raw"}
    assert not simulate(small, stream=[add] * 25, **options).passed
    assert simulate(small, stream=[add, {"compact": True}] * 25, **options).passed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{add: 1}", "not JSON"),
        ("[1, 2]", "exactly one of"),
        ('{"remove": 1, "compact": true}', "exactly one of"),
        ('{"remove": 1, "k": 3}', "remove takes no 'k'"),
        ('{"compact": false}', "takes true"),
        ('{"add": [1, 2]}', r"\(1, 2\)"),
        ('{"add": "missing.npy"}', "missing.npy"),
        ('{"add": "new.npy", "rows": [5, 31]}', "within the 30 vectors"),
        ('{"add": "new.npy", "ids": [1]}', "30 items but 1 ids"),
        ('{"search": "new.npy", "by_group": "yes"}', "true or false"),
        ('{"search": "new.npy", "k": "ten"}', "k must be"),
        ('{"remove": [1.5]}', "integers or text"),
        ('{"remove": 0}', "id 0: no item"),
    ],
)
def test_a_bad_step_is_refused_with_its_line(small, queries, tmp_path, line, cause):
    np.save(tmp_path / "new.npy", queries)
    (tmp_path / "day.jsonl").write_text(f'{{"remove": 0}}\n{line}\n')
    with pytest.raises(InputError, match=rf"day\.jsonl, line 2: .*{cause}"):
        simulate(small, stream=tmp_path / "day.jsonl", encoder="raw")
