"""Every target and binding plays one script, and must give the host's hits and compacted file, bit for bit.

The players are play.c, play.mjs and Play.java. `play_on_host` is the script.
"""

import shutil

import numpy as np
import pytest

import edgehash
from tests.runtime.tools import EXAMPLES, HERE, MACHINES, NATIVE, need, need_x86_linux, run


def play_on_host(folder, queries):
    index, lines = edgehash.Index(folder / "bundle", changes=folder / "changes"), []
    allowed = index.ids()[::3]

    def say(hits, radius=np.inf):
        lines.extend(
            f"{key} {distance} {estimate} {group} {payload}"
            for key, distance, estimate, group, payload in zip(
                hits.ids,
                hits.distances.astype("f4").view("i4"),
                hits.estimates.astype("f4").view("i4"),
                index.groups(hits.ids),
                index.payloads(hits.ids),
                strict=True,
            )
            if np.int32(distance).view("f4") <= radius
        )

    radius = float(index.search(queries[0], 5).distances[-1])
    for options in ({}, {"allow": allowed}, {"by_group": True}, {"probes": "all", "rerank": 0}):
        for query in queries:
            say(index.search(query, 10, **options))
    for query in queries:
        say(index.search(query, 10, probes="all"), radius)
    say(index.search(ids=allowed[0], k=10))

    rows = range(len(queries))
    ids = [f"new {row}" if allowed.dtype == object else 1_000_000 + row for row in rows]
    index.add(queries, ids, groups=["asked"] * len(ids), payloads=[f"é{row}" for row in rows])
    index.remove(allowed[:5])
    for query in queries:
        say(index.search(query, 10))
    lines.append(f"suited {round(100 * index.info()['suited'])}")
    index.compact()
    return allowed, radius, lines


@pytest.fixture(scope="module")
def check_player(bundles, queries, tmp_path_factory):
    """Runs `command FOLDER RADIUS` for each bundle. The folder also holds queries.bin and allowed.txt."""
    expected = {}
    for name, source in bundles.items():
        folder = shutil.copytree(source, tmp_path_factory.mktemp("host") / name)
        expected[name] = *play_on_host(folder, queries), (folder / "changes/index.bin").read_bytes()

    def check(*command):
        for name, (allowed, radius, lines, compacted) in expected.items():
            folder = shutil.copytree(bundles[name], tmp_path_factory.mktemp("player") / name)
            queries.tofile(folder / "queries.bin")
            (folder / "allowed.txt").write_text("".join(f"{key}\n" for key in allowed), "utf-8")
            assert run(*command, folder, radius).splitlines() == lines, name
            assert (folder / "changes/index.bin").read_bytes() == compacted, name

    return check


@pytest.mark.parametrize("target", MACHINES)
def test_c_gives_the_hosts_answers(target, program, check_player):
    check_player(*program(target, HERE / "play.c", EXAMPLES / "c/store.c"))


def test_webassembly_gives_the_hosts_answers(shipped, check_player):
    need("node")
    check_player("node", HERE / "play.mjs", shipped("wasm32"))


def test_the_android_library_gives_the_hosts_answers_through_jni(shipped, check_player, tmp_path):
    need_x86_linux()
    need("javac", "java")
    runtime = shipped(NATIVE)
    sources = runtime / "java/edgehash/Index.java", HERE / "Play.java"
    run("javac", "--release", "8", "-encoding", "UTF-8", "-d", tmp_path, *sources)
    check_player(
        "java", "-Xcheck:jni", f"-Djava.library.path={runtime}/jniLibs/x86_64", "-cp", tmp_path, "Play"
    )
