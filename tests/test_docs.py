"""The manual's examples run, a page at a time and in order, and what it names exists."""

import re
import shlex
import signal
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy.sparse import csr_array, save_npz
from scipy.spatial.distance import cdist
from typer.main import get_command

import benchmarks
import edgehash
from edgehash.cli import BROKEN_BUDGET, main
from edgehash.cli.commands import app

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "".join(page.read_text("utf-8") for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# A command, or a Python block, that holds one of these is not run.
NOT_RUN = {
    "pip install": "an install",
    "apt install": "an install",
    "uv run": "an install; .ci/run does the same",
    "xcodebuild": "needs Xcode",
    "python -m benchmarks": "takes minutes, and outside data",
    "SentenceTransformer": "downloads a model",
    "edgehash runtime": "compiles for many seconds; tests/runtime builds and runs its output",
}
# Nor are blocks in these languages. docs/runtime.md says which of the bindings have been run.
OTHER_LANGUAGES = {"kotlin", "swift", "js", "text"}


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def is_run(example):
    return not any(mark in example for mark in NOT_RUN)


def commands_in(block):
    """Each line is a command, but a block with a loop is one script."""
    return [block] if block.startswith("for ") else block.replace("\\\n", "").splitlines()


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "edgehash", f"make this an edgehash command, or list it in NOT_RUN: {line}"
    try:
        main(arguments)
    except SystemExit as end:
        is_timed = arguments[0] == "simulate"  # so a busy machine may break its budget
        assert not end.code or (is_timed and end.code == BROKEN_BUDGET), line


@pytest.fixture
def readers_folder(items, queries, tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    vectors, rows = items[:200], np.arange(200)
    table = pd.DataFrame({"sku": 1000 + rows, "title": "a title", "category": rows % 3})
    table.to_csv("catalogue.csv", index=False)
    table["embedding"] = list(vectors)
    table.to_parquet("items.parquet")
    table[:20].assign(embedding=list(queries[:20])).to_parquet("queries.parquet")
    table[:5].assign(sku=2000 + rows[:5]).to_parquet("new.parquet")
    table.assign(row=rows)[50:].to_parquet("sample.parquet")
    pd.DataFrame(vectors).add_prefix("dim_").to_csv("features.csv", index=False)
    np.savetxt("ids.txt", table["sku"], "%d")
    np.savetxt("gone.txt", table["sku"][:3], "%d")

    distances = cdist(vectors, vectors)
    arrays = {"vectors": vectors, "queries": queries, "notes": items[200:300], "classes": rows % 3}
    arrays |= {"kernel": np.exp(-distances / distances.mean()), "codes": np.packbits(vectors > 3, axis=1)}
    for name, array in arrays.items():
        np.save(name, array)
    np.savez("sets.npz", base=vectors, queries=queries)
    save_npz("pairs.npz", csr_array(distances * (distances < np.quantile(distances, 0.1))))
    with h5py.File("glove-100.hdf5", "w") as file:
        file["train"], file["test"] = vectors, queries


@each_page
@pytest.mark.usefixtures("readers_folder")
def test_examples_run(page, trained):
    if page != README:  # which makes these two; the other pages go on from there
        trained().save("model")
        edgehash.export("model", "items.parquet", "bundle", ids="sku")
        edgehash.export(trained("hamming"), "items.parquet", "hamming-bundle", ids="sku")
    names = {}
    for block in (token for token in parsed(page) if token.type == "fence"):
        match block.info.split():
            case ["python"]:
                if is_run(block.content):
                    source = "\n" * (block.map[0] + 1) + block.content  # so that errors give the page's line
                    exec(compile(source, page, "exec"), names)
            case ["sh"]:
                for line in filter(is_run, commands_in(block.content)):
                    run_command(line)
            case [_, file_name]:  # for a later command to read
                Path(file_name).write_text(block.content)
            case _:
                assert block.info in OTHER_LANGUAGES, f"line {block.map[0] + 1} needs its language"


def anchors_of(page):
    tokens = parsed(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links_in(page):
    inline = [child for token in parsed(page) for child in token.children or []]
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline]
    return [target for target in targets if target and "://" not in target]


@each_page
def test_links_resolve(page):
    for link in links_in(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_links_every_page():
    assert {ROOT / link.partition("#")[0] for link in links_in(README)} >= set(PAGES[1:])


@each_page
def test_examples_use_only_the_public_names(page):
    code = "".join(token.content for token in parsed(page) if token.info == "python")
    assert not re.findall(r"(?:from|import) (?:edgehash[._]|device_sim)\S*", code)
    assert set(re.findall(r"\bedgehash\.(\w+)\(", page.read_text("utf-8"))) <= set(edgehash.__all__)


def test_the_manual_names_every_benchmark_and_no_other():
    named = re.findall(r"python -m benchmarks DATA WORK (\w+)", MANUAL)
    assert set(named) == set(benchmarks.NAMES)
    assert all(callable(import_module(f"benchmarks.{name}").run) for name in named)


def test_every_table_and_plot_stands_once_and_has_a_benchmark():
    source = "".join(file.read_text("utf-8") for file in (ROOT / "benchmarks").rglob("*.py"))
    tables = re.findall(r"<!-- ([a-z\d-]+) -->", MANUAL)
    plots = [file.stem for file in (ROOT / "docs" / "img").iterdir() if file.stem != "web-example"]
    assert len(tables) == len(set(tables)) > 0
    made = set(re.findall(r'"(?:reproduction-)?([a-z\d-]+)"', source))
    assert {name.removeprefix("reproduction-") for name in tables + plots} <= made


def public_names(subject):
    return {name for name in dir(subject) if not name.startswith("_")}


def test_the_reference_lists_exactly_the_public_names(bundle):
    functions, methods = (ROOT / "docs" / "python.md").read_text("utf-8").split("## Index")

    def listed(text):
        return {
            name for row in re.findall(r"^\| (`.*?) \|", text, re.M) for name in re.findall(r"`(\w+)", row)
        }

    assert listed(functions) == public_names(edgehash)
    assert listed(methods) == public_names(edgehash.Index(bundle))


def test_every_option_is_in_the_manual():
    manual = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", MANUAL))
    options = [option for command in get_command(app).commands.values() for option in command.params]
    assert not [
        option.opts for option in options if option.opts[0][0] == "-" and manual.isdisjoint(option.opts)
    ]
