"""Running the compiler in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from edgehash_export.runtime.targets import Target


def compile_object(target: Target) -> tuple[bytes, str]:
    """The runtime's object file, and its assembly."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "runtime.o")
        command: list[str | Path] = [
            sys.executable,
            "-P",
            "-m",
            "edgehash_export.runtime.compiler",
            json.dumps(asdict(target)),
            output,
        ]
        child = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if child.returncode:
            raise RuntimeError(f"compiling the runtime for {target.triple} failed:\n{child.stderr[-4000:]}")
        return output.read_bytes(), output.with_suffix(".s").read_text("utf-8")
