"""examples/c/store.c, through change.c: crashes, and working beside the Python writer."""

import resource
import subprocess
import time

import numpy as np
import pytest

import edgehash
from tests.runtime.tools import EXAMPLES, IS_LONG, NATIVE, run


@pytest.fixture
def base(trained, items, tmp_path):
    return edgehash.export(trained(), items[:300], tmp_path / "bundle")


@pytest.fixture
def change(program, base):
    command = program(NATIVE, EXAMPLES / "c/change.c", EXAMPLES / "c/store.c")
    return [*command, str(base / "index.bin"), str(base.parent / "changes")]


def opened(base):
    return edgehash.Index(base, changes=base.parent / "changes")


def adding(ids, vectors, verb="add"):
    rows = (
        f"{key} {' '.join(map(repr, vector.tolist()))}\n" for key, vector in zip(ids, vectors, strict=True)
    )
    return f"{verb} {len(ids)}\n{''.join(rows)}"


def random_changes(rng, rows, items, count):
    """The commands, and the row of `items` that each id has before the first and after each."""
    commands, states = [], [rows]
    for verb in rng.choice(["replace", "remove", "compact"], count, p=[0.45, 0.35, 0.2]):
        rows, size = dict(rows), rng.integers(1, 30)
        if verb == "replace":
            ids, picked = rng.choice(1000, size, replace=False).tolist(), rng.integers(len(items), size=size)
            commands.append(adding(ids, items[picked], verb))
            rows.update(zip(ids, picked, strict=True))
        elif verb == "remove" and len(rows) > size:
            ids = rng.choice(list(rows), size, replace=False).tolist()
            commands.append(f"remove {size} {' '.join(map(str, ids))}\n")
            rows = {key: row for key, row in rows.items() if key not in ids}
        else:
            commands.append("compact\n")
        states.append(rows)
    return commands, states


def test_a_killed_writer_loses_nothing_acknowledged(change, base, items, tmp_path):
    rng, codes = np.random.default_rng(0), edgehash.Index(base).encode(items)[:, 0]
    rows, kills = {row: row for row in range(300)}, 0
    while kills < (1000 if IS_LONG else 25):
        commands, states = random_changes(rng, rows, items, 24)
        (tmp_path / "commands").write_text("".join(commands))
        with (tmp_path / "commands").open() as given:
            writer = subprocess.Popen(change, stdin=given, stdout=subprocess.PIPE, text=True)
        with writer:
            answers = [writer.stdout.readline() for _ in range(rng.integers(4))]
            time.sleep(rng.uniform(0, 0.005))
            writer.kill()
            answers += writer.stdout.readlines()
        kills += len(answers) < len(commands)
        assert answers == [f"ok {len(state)}\n" for state in states[1 : len(answers) + 1]]

        index = opened(base)
        found = dict(zip(index.ids().tolist(), index.codes()[:, 0], strict=True))
        possible = states[len(answers) : len(answers) + 2]  # the change under way is whole or absent
        matching = [state for state in possible if found == {key: codes[row] for key, row in state.items()}]
        assert matching
        rows = matching[0]


def test_c_and_python_write_to_one_folder_at_once(change, base, items, tmp_path):
    commands = [
        adding([1000 + row], items[row : row + 1]) + "compact\n" * (row % 10 == 9) for row in range(60)
    ]
    index = opened(base)
    with subprocess.Popen(
        change, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as writer:
        for row, command in enumerate(commands):
            writer.stdin.write(command)
            index.add(items[row], [2000 + row])
            if row % 7 == 6:
                index.compact()
        assert "refused" not in writer.communicate()[0]
    assert sorted(index.ids()) == [*range(300), *range(1000, 1060), *range(2000, 2060)]


def test_a_torn_tail_is_cut_off_before_the_next_record(change, base, items):
    journal = base.parent / "changes/journal.bin"
    run(*change, given=adding([500], items[:1]) + adding(range(600, 650), items[:50]))
    journal.write_bytes(journal.read_bytes()[:-100])
    assert run(*change, given=adding([501], items[:1])) == "ok 302\n"
    assert sorted(opened(base).ids())[-3:] == [299, 500, 501]


def test_a_refused_batch_changes_nothing(change, base, items):
    answers = run(
        *change, given=adding([500, 7], items[:2]) + "remove 2 7 500\n" + adding([500], items[:1] * np.nan)
    )
    assert [line[:20] for line in answers.splitlines()] == [
        "refused: this id is ",
        "refused: no item has",
        "refused: the vector ",
    ]
    assert len(opened(base)) == 300


def test_a_write_that_the_disk_refuses_leaves_the_index_whole(change, base, items):
    commands = adding([500], items[:1]) + adding(range(600, 700), items[:100]) + "compact\n" + "remove 1 7\n"
    answers = subprocess.run(
        change,
        input=commands,
        capture_output=True,
        text=True,
        restore_signals=False,  # Python ignores SIGXFSZ, so the write fails instead
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)),
    )
    assert answers.stdout.splitlines() == ["ok 301", *["refused: File too large"] * 2, "ok 300"]
    assert [file.name for file in (base.parent / "changes").iterdir()] == ["journal.bin"]
    assert len(opened(base)) == 300


def test_the_storage_limit_refuses_adds_but_not_removals(change, base, trained, items):
    edgehash.export(
        trained(), items[:300], base, storage=3 * (base / "index.bin").stat().st_size, overwrite=True
    )
    many = np.tile(items, (10, 1))
    answers = run(*change, given=adding(range(1000, 1000 + len(many)), many) + "remove 1 7\n")
    assert answers == "refused: this add would pass the bundle's storage limit\nok 299\n"


@pytest.mark.parametrize("last", ["", "compact\n"])
def test_changes_to_another_bundle_are_refused_untouched(last, change, base, trained, items):
    run(*change, given=adding([500], items[:1]) + last)
    before = {file: file.read_bytes() for file in (base.parent / "changes").iterdir()}
    edgehash.export(trained(), items[:200], base, overwrite=True)
    writer = subprocess.run(change, input="compact\n", capture_output=True, text=True)
    assert (writer.returncode, writer.stderr) == (2, "the journal belongs to another index\n")
    assert before == {file: file.read_bytes() for file in (base.parent / "changes").iterdir()}
