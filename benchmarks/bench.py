"""What a benchmark is given: the data sets, a place to keep slow results, and the way into the docs."""

import json
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import ROOT, fashion_images

DOCS = ROOT / "docs"
PACKAGES = ("edgehash", "export", "device_sim", "benchmarks")


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    publish: bool

    def load(self, name):
        """(base, queries) as float32."""
        if name == "fashion-mnist":
            return fashion_images("train").astype(np.float32), fashion_images("t10k")[:1000].astype(
                np.float32
            )
        with np.load(self.data / f"{name}.npz") as arrays:
            return arrays["base"].astype(np.float32), arrays["queries"].astype(np.float32)

    def labels(self, name):
        """Of (base, queries)."""
        with np.load(self.data / f"{name}.npz") as arrays:
            return arrays["base_labels"], arrays["query_labels"]

    @cached_property
    def ours(self):
        """A folder for what edgehash makes. It is named after the source, so nothing in it can be stale."""
        sources = sorted(file for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
        return self.folder(f"edgehash-{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}")

    def folder(self, name):
        (self.work / name).mkdir(parents=True, exist_ok=True)
        return self.work / name

    def table(self, name, header, rows):
        """Print a Markdown table and, to publish it, put it between its `<!-- name -->` markers."""
        text = "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
        print(f"{name}\n{text}", flush=True)
        if self.publish:
            markers = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
            [page] = [page for page in DOCS.glob("*.md") if markers.search(page.read_text("utf-8"))]
            page.write_text(markers.sub(lambda m: m[1] + text + m[2], page.read_text("utf-8")), "utf-8")

    def plot(self, name, figure, dpi=100):
        """With a palette, a plot takes a third of the bytes."""
        figure.savefig(drawn := BytesIO(), dpi=dpi)
        picture = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        picture.save((DOCS / "img" if self.publish else self.folder("plots")) / f"{name}.png", optimize=True)


def remembered(file, measure):
    """`measure()`, unless this JSON file already holds its result."""
    if not file.exists():
        file.write_text(json.dumps(measure()))
        print(file.stem, file.read_text(), flush=True)
    return json.loads(file.read_text())
