"""A user's export.py or export/ folder and our export/ folder never stand in for each other."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent.parent
EXPORT = "import edgehash; edgehash.export(edgehash.Model(64), None, 'bundle', codes=np.uint64([[1], [2]]))"
NEVER_RUN = "raise SystemExit('this is not for edgehash to run')"


@pytest.fixture
def python(tmp_path):
    def run(*arguments, **variables):
        environment = os.environ | {"PYTHONPATH": str(ROOT), **variables}
        child = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert child.returncode == 0, child.stderr
        return child.stdout

    return run


def write(file, *lines):
    file.parent.mkdir(exist_ok=True)
    file.write_text("\n".join(["import numpy as np", *lines]))


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize(
    ("file", "module"),
    [("export.py", "export"), ("export/__init__.py", "export"), ("export/bundle.py", "export.bundle")],
)
def test_users_get_their_own_module(python, tmp_path, file, module, is_first):
    write(tmp_path / file, "OWNER = 'user'")
    theirs = f"import {module}; print({module}.OWNER)"
    write(tmp_path / "main.py", *([theirs, EXPORT] if is_first else [EXPORT, theirs]))
    assert python("main.py") == "user\n"
    assert (tmp_path / "bundle" / "index.bin").exists()


def test_a_script_named_export_runs_once_and_not_in_the_compiler_or_the_simulator(python, tmp_path):
    simulate = "print(edgehash.simulate('bundle', np.uint64([[1]])).items)"
    write(tmp_path / "export.py", f"if __name__ != '__main__': {NEVER_RUN}", EXPORT, simulate)
    assert python("export.py", EDGEHASH_CACHE=str(tmp_path / "empty")) == "2\n"


def test_the_command_runs_beside_it(python, trained, items, tmp_path):
    write(tmp_path / "export.py", NEVER_RUN)
    trained("hamming").save(tmp_path / "model")
    np.save(tmp_path / "items.npy", items[:10])
    python("-m", "edgehash", "export", "model", "items.npy", "-o", "bundle")
    assert (tmp_path / "bundle" / "encoder.onnx").exists()
