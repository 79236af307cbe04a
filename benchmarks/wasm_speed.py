"""One search through the JavaScript wrapper under Node, beside the native runtime with vectors as wide."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import edgehash
from device_sim.index import Index
from edgehash import host

BITS, QUERIES, ADDED = 128, 200, 1000
SCRIPT = """
import { readFileSync as read } from "node:fs";
import { Index } from "./edgehash.mjs";

const index = await Index.open(read("edgehash.wasm"), read("bundle/index.bin"));
const { queries, items } = JSON.parse(read(0));
function milliseconds(call, rows) {
  rows.forEach(call);  // the engine optimises code that has run for a while
  const start = process.cpuUsage();
  rows.forEach(call);
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1000 / rows.length;
}
const search = milliseconds((query) => index.search(query), queries);
console.log(search, milliseconds((vector) => index.recordAdd([{ vector }]), items));
"""


def milliseconds(folder, model, items, queries):
    bundle = edgehash.export(model, items, folder / "bundle", partitions=0, overwrite=True)
    given = json.dumps({"queries": queries.tolist(), "items": items[:ADDED].tolist()})
    node = ["node", "--input-type=module", "--eval", SCRIPT]
    search, add = map(float, subprocess.check_output(node, cwd=folder, input=given, text=True).split())
    index = Index(host.runtime(16), bundle, threads=1)
    index.search(queries[0])  # checks the file
    start = time.process_time()
    for query in queries:
        index.search(query)
    native = 1000 * (time.process_time() - start) / len(queries)
    return [f"{figure:.2f}" for figure in (search, native, add)]


def run(bench):
    base, queries = bench.load("sift")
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
    bench.table("wasm-speed", header, rows)
