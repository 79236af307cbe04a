"""Arrays in, files out: the ONNX encoder, the bundle and the device runtime.

This is the export/ folder under a name of our own, since `import export` may find a user's export.py.
mypy cannot follow `__path__`, and reaches the folder through the link in typings/.
"""

from pathlib import Path

__path__ = [str(Path(__file__).with_name("export"))]
