"""One search through the JavaScript wrapper under Node, beside the native runtime with vectors as wide."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import edgehash
from benchmarks.common import arguments, load, table, timed
from device_sim.index import Index
from edgehash import host

BITS, QUERIES, ADDED = 128, 200, 1000
SCRIPT = """
import { readFileSync as read } from "node:fs";
import { Index } from "./edgehash.mjs";

const index = await Index.open(read("edgehash.wasm"), read("bundle/index.bin"));
const { queries, items } = JSON.parse(read(0));
const timed = (call) => { const start = performance.now(); call(); return performance.now() - start; };
const searches = () => queries.map((query) => timed(() => index.search(query)));
const adds = () => items.map((vector) => timed(() => index.recordAdd([{ vector }])));
searches(), adds();  // the engine optimises code that has run for a while
console.log(JSON.stringify([searches(), adds()]));
"""


def milliseconds(folder, model, items, queries):
    bundle = edgehash.export(model, items, folder / "bundle", partitions=0, overwrite=True)
    given = json.dumps({"queries": queries.tolist(), "items": items[:ADDED].tolist()})
    node = ["node", "--input-type=module", "--eval", SCRIPT]
    searches, adds = json.loads(subprocess.check_output(node, cwd=folder, input=given, text=True))
    index = Index(host.runtime(16), bundle, threads=1)
    native = [1000 * timed(lambda query=query: index.search(query))[1] for query in queries]
    return [f"{np.median(times):.3f}" for times in (searches, native, adds)]


def main():
    options = arguments(__doc__).parse_args()
    base, queries = load(options.data, "sift")
    # Noise keeps the copies apart.
    million = np.resize(base, (1_000_000, base.shape[1]))
    million += np.random.default_rng(0).standard_normal(million.shape, np.float32) * (base.std() / 4)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        edgehash.write_runtime("wasm32", folder)
        for scoring in ("hamming", "weighted"):
            model = edgehash.train(base[:20_000], bits=BITS, scoring=scoring, effort=0.2)
            rows += [
                (scoring, f"{len(items):,}", *milliseconds(Path(folder), model, items, queries[:QUERIES]))
                for items in (base, million)
            ]
    header = [
        "scoring",
        "items",
        "WebAssembly search, ms",
        "native search, ms",
        "WebAssembly encoding, ms an item",
    ]
    table("wasm-speed", header, rows, publish=options.publish)


if __name__ == "__main__":
    main()
