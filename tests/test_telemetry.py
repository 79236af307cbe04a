"""onnxruntime's telemetry is off before it loads. A stand-in takes its place, so a failure sends nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
STAND_IN = """
import os

print("loaded with", os.environ.get("ORT_DISABLE_TELEMETRY"))

def disable_telemetry_events():
    print("events disabled")
"""


@pytest.fixture
def printed_by(tmp_path):
    def run(code, stand_in=STAND_IN):
        (tmp_path / "onnxruntime.py").write_text(stand_in)
        environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
        environment.pop("ORT_DISABLE_TELEMETRY", None)
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).splitlines()

    return run


@pytest.mark.parametrize(
    "code",
    [
        "import edgehash, onnxruntime",
        "from edgehash import FlowHasher; import onnxruntime",
        "from edgehash_export.onnx_encoder import check_model; check_model(b'', None, None)",
        "from device_sim.simulator import _model_opener; _model_opener()",
        "import edgehash, subprocess, sys; subprocess.run([sys.executable, '-c', 'import onnxruntime'])",
        "import tests.conftest, onnxruntime",
        "import benchmarks.common, onnxruntime",
        f"import runpy; runpy.run_path({str(ROOT / 'examples' / 'semantic_search.py')!r})",
    ],
    ids=["library", "skl2onnx", "export", "simulator", "child", "tests", "benchmarks", "example"],
)
def test_it_is_off_before_onnxruntime_loads(printed_by, code):
    assert printed_by(code, STAND_IN + "raise SystemExit") == ["loaded with 1"]


def test_an_onnxruntime_that_the_user_loaded_first_is_told_to_stop(printed_by):
    assert printed_by("import onnxruntime, edgehash") == ["loaded with None", "events disabled"]
