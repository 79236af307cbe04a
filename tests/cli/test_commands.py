import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import edgehash
from edgehash.cli import main

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in the test's folder, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)

    def run_command(line, status=0):
        try:
            main(line.split())
            code = 0
        except SystemExit as end:
            code = end.code
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status == 2 else out

    return run_command


@pytest.fixture
def files(trained, items, queries, tmp_path):
    np.save(tmp_path / "items.npy", items)
    np.save(tmp_path / "queries.npy", queries)
    trained().save(tmp_path / "model")
    edgehash.export(trained(), items, tmp_path / "bundle")


def lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_a_parquet_file_with_text_ids_passes_a_device_in_three_commands(run, items):
    skus = [f"sku-{row:04}" for row in range(len(items))]
    pd.DataFrame({"sku": skus, "title": skus[::-1], "embedding": list(items)}).to_parquet("items.parquet")
    run("train items.parquet -o model --bits 64 --effort 0.1 --metric cosine --embedder mini")
    run("export model items.parquet --ids sku --payloads title -o bundle --device ios-extension")
    assert "pass" in run("simulate bundle items.parquet --device ios-extension --latency 1s")
    [found] = lines(run("search bundle --id sku-0007 --json"))
    assert ("sku-0007", "sku-1992") in zip(found["ids"], found["payloads"], strict=True)
    assert "'mini', not from 'maxi'" in run("search bundle items.parquet --embedder maxi", 2)


@pytest.mark.usefixtures("files")
def test_search_prints_what_python_finds_however_it_is_asked(run, queries):
    expected = edgehash.Index("bundle").search(queries, 3)
    for line in (
        "search bundle queries.npy -k 3 --json",
        "search -k3 --probes all --json bundle queries.npy",
    ):
        found = lines(run(line))
        assert [list(row) for row in found] == [["ids", "distances"]] * len(queries)
        assert [row["ids"] for row in found] == expected.ids.tolist()
        assert np.allclose([row["distances"] for row in found], expected.distances)
    assert run("search bundle queries.npy -k 3").splitlines()[2].split()[0] == str(expected.ids[0, 0])


@pytest.mark.usefixtures("files")
def test_items_come_and_go(run, items, queries):
    assert run("add bundle queries.npy").split() == [str(key) for key in range(2000, 2030)]
    Path("gone.txt").write_text("0\n2001\n")
    Path("some.txt").write_text("0\n1\n2001\n2002\na note\n007\n")
    run("remove bundle --ids gone.txt")
    run("remove bundle --id 2")
    run("compact bundle")
    assert json.loads(run("info bundle --json"))["items"] == 2027
    assert sorted(lines(run("search bundle queries.npy --allow some.txt --json"))[0]["ids"]) == [1, 2002]
    near = lines(run("search bundle queries.npy --radius 4 --json"))[0]["ids"]
    assert 2000 in near
    assert near == edgehash.Index("bundle").within(queries[0], 4).ids.tolist()

    run("export model -o notes")
    np.save("note.npy", items[0])
    Path("title.txt").write_text("my note")
    run("add notes note.npy --payloads title.txt")
    [found] = lines(run("search bundle note.npy --also notes --json"))
    assert ("notes", "my note") in zip(found["bundles"], found["payloads"], strict=True)


@pytest.mark.usefixtures("files")
def test_large_ids_survive_json_and_text_cannot_steer_the_terminal(run, trained, items):
    edgehash.export(trained(), items[:1], "odd", ids=[2**64 - 1], payloads=["\x1b[2Jtwo\nlines"])
    assert lines(run("search odd queries.npy --json"))[0]["ids"] == [2**64 - 1]
    assert r"\x1b[2Jtwo\nlines" in run("search odd queries.npy")


@pytest.mark.usefixtures("files")
def test_reports_and_broken_budgets(run):
    assert json.loads(run("evaluate bundle items.npy queries.npy --json"))["recall"] > 0.4
    assert "would fit" in run("simulate bundle queries.npy --storage 10kB", 1)
    run("export model items.npy -o other --storage 10kB", 1)
    assert json.loads(run("info model --json"))["history"]


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train missing.npy -o m", "missing.npy"),
        ("train items.npy -o m --bits 2000", "2000"),
        ("train items.npy -o m --metric manhattan", "manhattan"),
        ("train items.npy -o items.npy", "not an edgehash model"),
        ("export items.npy model -o b", "edgehash"),
        ("export model items.npy -o bundle", "--overwrite"),
        ("export model items.npy -o model", "is a file"),
        ("export model items.npy -o b --partitions many", "many"),
        ("search missing queries.npy", "no such folder"),
        ("search bundle", "--id"),
        ("search bundle queries.npy -k 0", "k must be"),
        ("search bundle --id nobody", "nobody"),
        ("remove bundle", "--ids"),
        ("remove bundle --id 007", "id 007"),
        ("search bundle queries.npy --deadline soon", "soon"),
        ("demo -o .", "not empty"),
        ("info queries.npy", "not an edgehash model"),
        ("simulate bundle queries.npy --memory lots", "lots"),
        ("runtime --target toaster -o out", "toaster"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(run, line, cause):
    [message] = run(line, 2).splitlines()[-1:]
    assert message.startswith("edgehash: ")
    assert cause in message


def test_the_demo_compares_both_scorings_and_passes_its_device(run):
    rows = [line.split() for line in run("demo").splitlines()]
    recall = {row[0]: float(row[2]) for row in rows if row[:1] in (["hamming"], ["weighted"])}
    assert recall["weighted"] > recall["hamming"] > 0.5


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_half_written(tmp_path, items, interrupt):
    np.save(tmp_path / "many.npy", np.tile(items, (150, 1)))
    command = [sys.executable, "-m", "edgehash", "export", "model", "many.npy", "-o", "new"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as export:
        while export.poll() is None and not list(tmp_path.glob("new/.index*")):
            pass
        export.send_signal(interrupt)
        assert "Traceback" not in export.communicate()[1]
    assert export.returncode == 130
    assert not (tmp_path / "new").exists()


@pytest.mark.usefixtures("files")
def test_search_works_with_nowhere_to_write_but_the_temporary_folder(tmp_path):
    runtime = edgehash.Index(tmp_path / "bundle")._store.runtime.path
    private = tmp_path / f"edgehash-{os.getuid()}"
    private.mkdir(0o700)
    (private / runtime.name).write_bytes(runtime.read_bytes())
    environment = {"HOME": "/dev/null", "TMPDIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    environment["NPY_DISABLE_CPU_FEATURES"] = os.environ.get("NPY_DISABLE_CPU_FEATURES", "")
    command = [sys.executable, "-m", "edgehash", "search", "bundle", "queries.npy", "--json"]
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True, "check": False}
    assert len(lines(subprocess.run(command, **options).stdout)) == 30

    private.chmod(0o777)
    assert "open to other users" in subprocess.run(command, **options).stderr
