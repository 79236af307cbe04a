import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PEERS = ["faiss", "thinqpbo", "usearch", "benchmarks", "pickle"]
LAYERS = (
    *(
        "jit",
        "flow",
        "progress",
        "host",
        "interop",
        "data",
        "exact",
        "truth",
        "hashing",
        "training",
        "index",
        "bundling",
    ),
    *("shipping", "evaluation", "simulation", "planning", "reports", "demo", "cli"),
)


def imports_in(path):
    for file in [path] if path.is_file() else path.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((file.name, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("device_sim", ["edgehash", "edgehash_export", "scipy", "sklearn", "onnx"]),
        ("export", ["edgehash", "sklearn"]),
        ("edgehash/flow", ["edgehash_export"]),
        ("edgehash", []),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    found = list(imports_in(ROOT / folder))
    assert found
    prefixes = tuple(f"{name}." for name in forbidden + PEERS)
    assert [(file, name) for file, name in found if f"{name}.".startswith(prefixes)] == []


@pytest.mark.parametrize("folder", ["edgehash", "export", "device_sim", "benchmarks", "examples", "tests"])
def test_the_export_folder_is_imported_only_as_edgehash_export(folder):
    assert [file for file, name in imports_in(ROOT / folder) if name.split(".")[0] == "export"] == []


def test_each_part_of_edgehash_uses_only_those_before_it():
    parts = {path.stem: path for path in (ROOT / "edgehash").iterdir() if not path.name.startswith("__")}
    assert set(parts) == set(LAYERS)
    for height, layer in enumerate(LAYERS):
        used = {name.split(".")[1] for _, name in imports_in(parts[layer]) if name.startswith("edgehash.")}
        assert not used & set(LAYERS[height + 1 :]), layer


def modules_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "edgehash", *map(str, arguments)]
    report = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stderr
    return {line.split("|")[-1].strip().split(".")[0] for line in report.splitlines()}


def test_help_loads_nothing_heavy():
    loaded = modules_loaded_by("--help")
    assert "typer" in loaded
    assert not loaded & {"numba", "sklearn", "scipy", "numpy"}


def test_search_loads_nothing_heavy(bundle, queries, tmp_path):
    import numpy as np

    np.save(tmp_path / "queries.npy", queries)
    loaded = modules_loaded_by("search", bundle, tmp_path / "queries.npy")
    assert "numpy" in loaded
    assert not loaded & {"numba", "sklearn", "scipy", "onnx", "onnxruntime"}
