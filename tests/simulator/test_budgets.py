import json
import re
import shutil
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest

import edgehash
from device_sim import job, limits
from device_sim.profiles import Profile
from edgehash import InputError, simulate
from edgehash.simulation import simulate as simulation

on_linux = pytest.mark.skipif(not limits.CAN_ENFORCE, reason="only Linux enforces a memory limit")


def check(report, name):
    return next(check for check in report.checks if check.name == name)


def suggested(report, name):
    return re.search(rf"A {name} budget of ([\d.]+ \w+)", "\n".join(report.advice))[1]


def hits_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def huge(hyperplanes, tmp_path_factory):
    codes = np.random.PCG64(1).random_raw((6_300_000, 2))
    folder = edgehash.export(hyperplanes, None, tmp_path_factory.mktemp("huge"), codes=codes, partitions=0)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("encoder", ["onnx", "raw"])
def test_the_device_finds_what_the_index_finds(bundle, queries, tmp_path, encoder):
    report = simulate(bundle, queries, k=7, memory="8MB", encoder=encoder, results=tmp_path / "hits.jsonl")
    found = np.array([line["ids"] for line in hits_in(tmp_path / "hits.jsonl")])
    agreeing = (found == edgehash.Index(bundle).search(queries, 7).ids).all(axis=1)
    assert agreeing.mean() >= (1 if encoder == "raw" else 0.9)  # a margin near zero may flip
    assert (report.passed, report.advice, report.encoder, report.items) == (True, (), encoder, 2000)
    search = report.timings["search"]
    assert search.count == len(queries)
    assert 0 < search.p50 <= search.p95 == check(report, "latency").measured <= search.p99 <= search.worst
    assert report.cold_start > 0
    assert report.baseline_memory > 8_000_000 > check(report, "memory").measured
    assert "embedding model is not counted" in report.notes[0]
    json.dumps(asdict(report), allow_nan=False)


def test_the_process_imports_nothing_of_the_workstation():
    code = "import sys, device_sim.simulator as s; s._model_opener(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "onnxruntime" in modules.split()
    assert not {"numba", "scipy", "sklearn", "onnx", "edgehash", "edgehash_export"} & set(modules.split())


@on_linux
def test_a_100_mb_index_is_searched_whole_in_24_mb(huge, queries, tmp_path):
    report = simulate(huge, queries[:3], memory="24MB", encoder="raw", results=tmp_path / "hits.jsonl")
    assert check(report, "storage").measured > 100_000_000
    assert (report.passed, report.memory_enforced, bool(report.window)) == (True, True, True)
    expected = edgehash.Index(huge).search(queries[:3]).ids.tolist()
    assert [line["ids"] for line in hits_in(tmp_path / "hits.jsonl")] == expected


def test_mapped_pages_count_as_memory(huge, queries):
    assert check(simulate(huge, queries[0], encoder="raw"), "memory").measured > 100_000_000


def test_a_deadline_gives_hits_marked_partial(huge, queries, tmp_path):
    report = simulate(huge, queries[:4], deadline=0, encoder="raw", results=tmp_path / "hits.jsonl")
    assert report.partial == 4
    assert all(line["partial"] and len(line["ids"]) == 10 for line in hits_in(tmp_path / "hits.jsonl"))
    assert any("partial" in note for note in report.notes)


@on_linux
def test_the_system_refuses_memory_and_the_suggested_budget_fits(small, items):
    greedy = {"queries": items[:256], "k": 2000, "batch": 256, "encoder": "raw"}
    report = simulate(small, memory="3MB", reserve_memory="1MB", **greedy)
    memory = check(report, "memory")
    assert (report.passed, memory.passed, memory.budget) == (False, False, 2_000_000)
    assert "refused an allocation" in memory.basis
    assert memory.measured > memory.budget
    assert simulate(small, memory=suggested(report, "memory"), reserve_memory="1MB", **greedy).passed


def test_without_enforcement_the_limit_is_measured_and_the_report_says_so(small, items, monkeypatch):
    monkeypatch.setattr(limits, "CAN_ENFORCE", False)
    report = simulate(small, items[:256], k=2000, batch=256, memory="2MB", encoder="raw")
    assert (report.passed, report.memory_enforced) == (False, False)
    assert "cannot enforce" in check(report, "memory").basis


def test_memory_is_flat_over_100_000_queries(small, queries):
    few, many = (
        simulate(small, np.resize(queries, (count, queries.shape[1])), k=1) for count in (100, 100_000)
    )
    assert many.timings["search"].count == 100_000
    assert check(many, "memory").measured < check(few, "memory").measured + 750_000  # under 8 bytes a query


def test_storage_counts_every_byte_and_each_suggestion_fits(hyperplanes, items, queries, tmp_path):
    folder = edgehash.export(hyperplanes, items, tmp_path / "full", rerank=True)
    (folder / "notes.txt").write_text("a stray file ships too")
    size = sum(file.stat().st_size for file in folder.iterdir())
    assert simulate(folder, queries, storage=size, encoder="raw").passed
    assert not simulate(folder, queries, storage=size - 1, encoder="raw").passed

    budget = size - 30_000
    report = simulate(folder, queries, storage=budget, encoder="raw")
    advice = "\n".join(report.advice)
    assert "without --rerank would fit" in advice
    assert "--bits" not in advice  # which would save only 16 kB
    edgehash.export(hyperplanes, items, tmp_path / "plain", storage=budget)
    count = int(re.search(r"About ([\d,]+) of", advice)[1].replace(",", ""))
    edgehash.export(hyperplanes, items[: count * 95 // 100], tmp_path / "fewer", rerank=True, storage=budget)
    assert simulate(folder, queries, storage=suggested(report, "storage"), encoder="raw").passed


def test_a_broken_latency_budget_fails_alone(small, queries):
    report = simulate(small, queries, latency="1ns", encoder="raw")
    assert [check.passed for check in report.checks] == [True, True, False]
    assert suggested(report, "latency").endswith("s")


def test_a_device_runs_at_its_vector_width_and_its_times_are_labelled_estimates(small, queries, monkeypatch):
    jobs = []
    monkeypatch.setattr(simulation, "run", lambda *given: jobs.append(given[0]) or job.run(*given))
    report = simulate(small, queries, device="pi-zero-2w", encoder="raw", deadline="1s")
    assert jobs[0].runtime == str(edgehash.host.runtime(16).path)
    assert (report.vector_bytes, report.estimated) == (16, True)
    assert "estimate" in check(report, "latency").basis
    assert any("Cortex-A53" in note and f"{report.slowdown:.3g}" in note for note in report.notes)
    slower = replace(report.profile, scan_ns=3 * report.profile.scan_ns)
    assert simulation.slowdown(slower) == pytest.approx(3 * report.slowdown)
    assert simulation.slowdown(Profile()) == 1


def test_scaling_leaves_the_wait_for_the_disk_alone():
    times = np.array([(0, 2.0, 1.0), (1, 5.0, 1.0), (job.COLD_START, 7.0, 2.0)], job.TIME)
    timings, cold_start = simulation._timings(times, 10)
    assert (timings["search"].p50, timings["add"].p50, cold_start) == (20, 14, 25)


def test_a_bundle_without_an_encoder_takes_codes(tmp_path):
    codes = np.random.PCG64(2).random_raw((50, 1))
    folder = edgehash.export(edgehash.Model(64), None, tmp_path / "codes", codes=codes)
    stream = [{"search": codes[9].tolist()}]
    simulate(folder, codes[:3], k=1, stream=stream, results=tmp_path / "hits.jsonl")
    assert [line["ids"] for line in hits_in(tmp_path / "hits.jsonl")] == [[9], [0], [1], [2]]
    with pytest.raises(InputError, match="no ONNX model"):
        simulate(folder, codes[:3], encoder="onnx")


def test_a_zero_query_under_cosine_is_refused_with_its_row(trained, items, queries, tmp_path):
    folder = edgehash.export(trained("hamming", "cosine"), items, tmp_path / "cosine")
    with pytest.raises(InputError, match="row 5: a zero vector"):
        simulate(folder, np.insert(queries, 5, 0, axis=0), batch=4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"queries": None}, "nothing to simulate"),
        ({"queries": np.empty((0, 24))}, "nothing to simulate"),
        ({"queries": np.ones((2, 5))}, r"\(2, 5\)"),
        ({"queries": np.full((2, 24), np.nan)}, "row 0 holds nan"),
        ({"k": 0}, "k must be"),
        ({"batch": 0}, "batch must be"),
        ({"encoder": "gpu"}, "'gpu'"),
        ({"deadline": "soon"}, "'soon'"),
        ({"rerank": 4, "encoder": "raw"}, "cannot rerank"),
    ],
)
def test_bad_input_is_refused(small, queries, options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(small, **{"queries": queries} | options)


def test_results_replace_only_earlier_results(small, queries, tmp_path):
    np.save(tmp_path / "queries.npy", queries)
    for path in (tmp_path / "queries.npy", small / "hits.jsonl", tmp_path / "missing" / "hits.jsonl"):
        with pytest.raises(InputError, match=path.name):
            simulate(small, tmp_path / "queries.npy", results=path)
    (tmp_path / "hits.jsonl").write_text('{"ids": []}\n')
    simulate(small, tmp_path / "queries.npy", encoder="raw", results=tmp_path / "hits.jsonl")
    assert len(hits_in(tmp_path / "hits.jsonl")) == len(queries)


@on_linux
def test_reranking_a_partitioned_index_with_text_ids_stays_within_memory(hyperplanes, items, tmp_path):
    vectors = np.resize(items, (200_000, 24)) + np.random.default_rng(0).random((200_000, 24), np.float32)
    ids = [f"{row:032}" for row in range(len(vectors))]
    folder = edgehash.export(hyperplanes, vectors, tmp_path / "large", ids=ids, rerank=True, partitions=64)
    report = simulate(folder, items[:20], k=20, memory="4MB", encoder="raw", results=tmp_path / "hits.jsonl")
    assert (report.passed, check(report, "storage").measured > 16_000_000) == (True, True)
    expected = edgehash.Index(folder).search(items[:20], 20).ids.tolist()
    assert [line["ids"] for line in hits_in(tmp_path / "hits.jsonl")] == expected
