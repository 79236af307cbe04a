import subprocess
import sys
from pathlib import Path

import pytest

from edgehash import host

ROOT = Path(__file__).parent.parent


def test_children_have_the_width_that_was_asked_for(request):
    code = "from edgehash import host; print(host.widest_vector())"
    child = int(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT))
    assert child == host.widest_vector() == (request.config.getoption("--vector-bytes") or child)


@pytest.mark.parametrize("width", [16, 32])
def test_the_option_narrows_a_run(width):
    if width >= host.widest_vector():
        pytest.skip("this run is already as narrow")
    test = f"{__file__}::test_children_have_the_width_that_was_asked_for"
    command = [sys.executable, "-m", "pytest", "-n0", f"--vector-bytes={width}", test]
    subprocess.run(command, cwd=ROOT, check=True)
