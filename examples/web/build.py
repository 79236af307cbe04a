"""Build a web page that searches handwritten digits offline: python examples/web/build.py digits.html

The digits are scikit-learn's copy of E. Alpaydin and C. Kaynak's Optical Recognition of Handwritten Digits.
"""

import base64
import sys
import tempfile
from pathlib import Path

from sklearn.datasets import load_digits

import edgehash


def build(page: Path, runtime: Path) -> None:
    """`runtime` is the folder that `edgehash runtime --target wasm32` wrote."""
    digits = load_digits()
    pictures = ["".join(f"{min(int(ink), 15):x}" for ink in image) for image in digits.data]
    payloads = [f"{label}{picture}" for label, picture in zip(digits.target, pictures, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        model = edgehash.train(digits.data, bits=64, seed=0)
        bundle = edgehash.export(model, digits.data, Path(folder, "bundle"), payloads=payloads)
        files = {
            "./edgehash.mjs": ("text/javascript", runtime / "edgehash.mjs"),
            "./edgehash.wasm": ("application/wasm", runtime / "edgehash.wasm"),
            "./index.bin": ("application/octet-stream", bundle / "index.bin"),
        }
        # A site serves these three beside the page. A page opened from disk may not fetch, so it holds them.
        html = Path(__file__).with_name("index.html").read_text("utf-8")
        for name, (kind, file) in files.items():
            html = html.replace(name, f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}")
    page.write_text(html, "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as runtime:
        edgehash.write_runtime("wasm32", runtime)
        build(Path(sys.argv[1]), Path(runtime))
