import os
import re
import runpy
import tomllib

import numpy as np
from sklearn.datasets import load_digits

import edgehash
from tests.runtime.tools import EXAMPLES, NATIVE, need, run

# Pick the second hit, then add it again: the page must then list the new item beside it.
CLICKS = """<script>
  const timer = setInterval(() => {
    const shown = () => [...document.querySelectorAll("#hits button")];
    if (!shown().length) return;
    clearInterval(timer);
    document.body.dataset.first = shown().map((hit) => hit.dataset.id);
    shown()[1].click();
    document.getElementById("add").click();
  }, 10);
</script>"""


def test_the_search_program_prints_the_hosts_hits(program, bundles, queries):
    given = "\n".join(" ".join(map(repr, query)) for query in queries.tolist())
    for folder in bundles.values():
        lines = run(*program(NATIVE, EXAMPLES / "c/search.c"), folder / "bundle/index.bin", given=given)
        printed = [[hit.split(":")[0] for hit in line.split()] for line in lines.splitlines()]
        assert printed == edgehash.Index(folder / "bundle").search(queries).ids.astype(str).tolist()


def test_the_benchmark_program_prints_a_line_of_a_profile(program, shipped):
    line = run(*program(NATIVE, EXAMPLES / "c/benchmark.c"), shipped(NATIVE) / "benchmark.bin")
    assert tomllib.loads(line)["scan_ns"] > 0


def test_the_page_searches_and_adds_in_a_browser(shipped, tmp_path):
    need("chromium")
    page = tmp_path / "digits.html"
    runpy.run_path(str(EXAMPLES / "web/build.py"))["build"](page, shipped("wasm32"))
    page.write_text(page.read_text("utf-8") + CLICKS, "utf-8")
    options = ["--headless", "--disable-gpu", "--disable-background-networking"]
    options += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium will not start its sandbox as root
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    html = run("chromium", *options, profile, "--virtual-time-budget=60000", "--dump-dom", page.as_uri())

    first = [int(key) for key in re.search(r'data-first="(.*?)"', html)[1].split(",")]
    assert 3 in first and len(first) == 12
    assert np.mean(load_digits().target[first] == 3) > 0.7
    assert {str(first[1]), "1797"} <= set(re.findall(r'data-id="(\d+)"', html))
    assert "Searched 1,798 codes of 8 bytes" in html
