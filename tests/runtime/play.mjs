// The script of test_parity.py, through the JavaScript wrapper.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [runtime, folder, radius] = process.argv.slice(2);
const { Index } = await import(pathToFileURL(`${runtime}/edgehash.mjs`));
const read = (name) => readFileSync(`${folder}/${name}`);
const wasm = readFileSync(`${runtime}/edgehash.wasm`);

const index = await Index.open(wasm, read("bundle/index.bin"));
index.applyRecords(read("changes/journal.bin"));
index.verify();
const { dimensions } = index.info;
const numbers = new Float32Array(Uint8Array.from(read("queries.bin")).buffer);
const queries = Array.from({ length: numbers.length / dimensions }, (_, i) => numbers.subarray(i * dimensions, (i + 1) * dimensions));
const hasText = typeof index.search(queries[0])[0].id === "string";
const allow = String(read("allowed.txt")).trimEnd().split("\n").map(hasText ? String : BigInt);

const bits = (number) => new Int32Array(Float32Array.of(number).buffer)[0];
const lines = [];
const say = (hits) => hits.forEach((hit) => lines.push([hit.id, bits(hit.distance), bits(hit.estimate), hit.group, hit.payload].join(" ")));

queries.forEach((query) => say(index.search(query)));
for (const options of [{ allow }, { byGroup: true }, { probes: -1, shortlist: -1 }, { probes: -1, radius: Number(radius) }]) {
  index.searchBatch(queries, options).forEach(say);
}
say(index.searchById(allow[0]));

const added = queries.map((vector, row) => ({ vector, id: hasText ? `new ${row}` : 1e6 + row, group: "asked", payload: `é${row}` }));
const record = index.recordAdd(added);
index.applyRecords(record);
assert.throws(() => index.applyRecords(record), /journal is damaged/);
assert.throws(() => index.recordAdd(added), /already in use/);
index.applyRecords(index.recordRemove(allow.slice(0, 5)));
index.searchBatch(queries).forEach(say);
lines.push(`suited ${Math.round(index.info.suited * 100)}`);
writeFileSync(`${folder}/changes/index.bin`, index.compacted());
console.log(lines.join("\n"));

assert.equal(index.search(queries[0], { k: Infinity }).length, index.info.count);
assert.deepEqual(index.search(queries[0], { allow: [] }), []);
assert.throws(() => index.search([1, 2]), /dimensions, not 2/);
assert.throws(() => index.search(queries[0].map(() => NaN)), /NaN/);
assert.throws(() => index.searchById(allow[0]), /no item has this id/);
assert.throws(() => index.recordRemove([-1]), /not -1/);
await assert.rejects(Index.open(wasm, read("queries.bin")), /not an edgehash index/);
