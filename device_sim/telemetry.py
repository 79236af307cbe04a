"""Keeping onnxruntime from reporting to its maker, as it does by default."""

import os
import sys


def switch_off() -> None:
    """For this process and its children, whoever imports onnxruntime."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # It reads the variable as it loads. After that, only its further events can be stopped.
    if onnxruntime := sys.modules.get("onnxruntime"):
        onnxruntime.disable_telemetry_events()
