// An index.bin in WebAssembly memory, for browsers and Node. edgehash.d.mts describes each call, and the
// offsets below are those of edgehash.h.

const MESSAGES = [
  "no error",
  "an argument is null, misaligned or out of range",
  "a buffer is too small",
  "this is not an edgehash index",
  "the index has a newer format version than this edgehash reads",
  "the index is truncated, or longer than its header says",
  "the index is damaged: a checksum or a field is wrong",
  "the self-test gave a wrong answer on this machine",
  "the bundle has no encoder, so it takes stored ids or codes, not vectors",
  "the vector holds NaN, infinity or a value too large for float32 arithmetic",
  "a zero vector has no direction to normalise",
  "the journal belongs to another index",
  "the journal is damaged",
  "no item has this id",
  "this id is already in use",
  "a bundle's ids are all integers or all text, and text ids must be given",
  "an id, group or payload is longer than 65,535 bytes",
  "the index has run out of items or of new ids",
  "the filter was made for another index",
  "this bundle needs vectors: only plain Hamming bundles take codes",
];
const [VECTORS, ITEMS] = [0, 2];
const [ADD, REPLACE, REMOVE] = [0, 1, 2];
const [NUMBER, SMALL_BUFFER, DAMAGED_JOURNAL] = [-1n, -2, -12];
const [PAGE_BYTES, VALUE_BYTES, HIT_BYTES] = [65536, 16, 24];
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export class EdgehashError extends Error {
  constructor(status) {
    super(MESSAGES[-status]);
    this.name = "EdgehashError";
    this.status = status;
  }
}

function check(result) {
  if (result < 0) throw new EdgehashError(result);
  return result;
}

const narrowed = (integer) => (integer <= Number.MAX_SAFE_INTEGER ? Number(integer) : integer);
const asBytes = (data) =>
  ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);

export class Index {
  #eh; // the runtime's exports
  #index;
  #kept; // memory below this address stays; a call takes what it needs from there up to #top
  #top;
  #journal = { at: 0, size: 0 };
  #overlay = { at: 0, size: 0 };

  static async open(wasm, file) {
    const module = wasm instanceof WebAssembly.Module ? wasm : await WebAssembly.compile(wasm);
    return new Index(await WebAssembly.instantiate(module), asBytes(file));
  }

  constructor({ exports }, file) {
    this.#eh = exports;
    this.#top = exports.__heap_base.value;
    const size = exports.eh_index_size(file.length);
    this.#index = this.#take(size);
    this.#call("open_index", size, this.#put(file), file.length);
    this.#kept = this.#top;
    this.#call("self_test", ...this.#sized("workspace_size", 0));
    this.#describe();
  }

  verify() {
    this.#call("verify");
  }

  search(query, options) {
    return this.searchBatch([query], options)[0];
  }

  searchBatch(queries, options) {
    this.#top = this.#kept;
    return this.#search(VECTORS, this.#vectors(queries), queries.length, options);
  }

  searchById(id, options) {
    this.#top = this.#kept;
    return this.#search(ITEMS, this.#items([id]), 1, options)[0];
  }

  recordAdd(items, { replace = false } = {}) {
    this.#top = this.#kept;
    const [count, vectors] = [items.length, this.#vectors(items.map((item) => item.vector))];
    const encoded = this.#take(count * this.info.encodedSize);
    this.#call("encode_items", VECTORS, vectors, count, encoded, ...this.#sized("workspace_size", 0), 0);
    const ids = items.some((item) => item.id !== undefined) ? this.#values(items.map((item) => item.id)) : 0;
    const texts = ["group", "payload"].map((name) => this.#values(items.map((item) => String(item[name] ?? ""))));
    return this.#record(replace ? REPLACE : ADD, count, [encoded, ids, ...texts]);
  }

  recordRemove(ids) {
    this.#top = this.#kept;
    return this.#record(REMOVE, ids.length, [0, this.#values(ids), 0, 0]);
  }

  applyRecords(records) {
    this.#top = this.#kept;
    const [bytes, known] = [asBytes(records), this.info.journalLength];
    const size = known + bytes.length;
    if (size > this.#journal.size) {
      const previous = this.#journal.at;
      this.#journal = this.#keep(2 * size);
      this.#bytes.copyWithin(this.#journal.at, previous, previous + known);
    }
    const journal = this.#journal.at;
    this.#bytes.set(bytes, journal + known);
    const attach = () =>
      this.#eh.eh_attach_journal(this.#index, journal, size, this.#overlay.at, this.#overlay.size, 0);
    let status = attach();
    if (status === SMALL_BUFFER) {
      this.#overlay = this.#keep(this.#call("overlay_size", journal, size, (size >> 6) + 256));
      status = attach();
    }
    this.#describe();
    if (check(status) < size && known > 0) throw new EdgehashError(DAMAGED_JOURNAL); // made for another length
  }

  compacted() {
    this.#top = this.#kept;
    const [plan, planSize] = this.#sized("compaction_workspace_size");
    const [file, size] = this.#sized("plan_compaction", plan, planSize);
    this.#call("compact", plan, file, size);
    return this.#bytes.slice(file, file + size);
  }

  #search(kind, queries, count, { k = 10, allow, radius, byGroup = false, probes = 0, shortlist = 0 } = {}) {
    if (!(k >= 1)) throw new RangeError(`k must be at least 1, not ${k}`);
    k = Math.floor(Math.min(k, Math.max(this.info.count, 1)));
    const hits = this.#take(count * k * HIT_BYTES);
    const filter = allow === undefined ? 0 : this.#filter([...allow]);
    const options = [kind, count, k, probes, shortlist, byGroup, radius !== undefined];
    const request = this.#structure([queries, 0, filter, hits], [...options, 0, 0, 0]);
    this.#view.setFloat32(request + 60, radius ?? 0, true);
    const found = this.#call("search", request, ...this.#sized("workspace_size", request));

    const value = this.#take(VALUE_BYTES);
    const [view, rows] = [this.#view, Array.from({ length: count }, () => [])];
    for (let hit = hits; hit < hits + found * HIT_BYTES; hit += HIT_BYTES) {
      const [id, group, payload] = [0, 1, 2].map((column) => {
        this.#call("read_values", column, hit + 8, 1, value);
        return this.#value(value);
      });
      const [distance, estimate] = [view.getFloat32(hit + 12, true), view.getFloat32(hit + 16, true)];
      rows[view.getInt32(hit + 20, true)].push({ id, distance, estimate, group, payload });
    }
    return rows;
  }

  #filter(ids) {
    const [filter, size] = this.#sized("filter_size");
    this.#call("make_filter", this.#items(ids), ids.length, filter, size);
    return filter;
  }

  #record(action, count, arrays) {
    const batch = this.#structure(arrays, [action, count, 0, 0]);
    const [record, size] = this.#sized("record_size", batch);
    this.#call("make_record", batch, record, size);
    return this.#bytes.slice(record, record + size);
  }

  #describe() {
    const info = this.#take(120);
    this.#call("describe", info);
    const view = this.#view;
    const [long, int] = [(at) => narrowed(view.getBigUint64(info + at, true)), (at) => view.getInt32(info + at, true)];
    this.info = Object.freeze({
      count: long(0),
      journalLength: long(24),
      embedder: this.#value(info + 32),
      nextId: long(48),
      dimensions: int(68),
      bits: int(72),
      metric: ["euclidean", "cosine", "dot"][int(84)],
      scoring: int(88) ? "weighted" : "hamming",
      encodedSize: int(108),
      drift: view.getFloat32(info + 112, true),
      suited: view.getFloat32(info + 116, true),
    });
  }

  #vectors(rows) {
    const { dimensions } = this.info;
    const at = this.#take(4 * dimensions * rows.length);
    rows.forEach((row, i) => {
      if (row?.length !== dimensions) {
        throw new RangeError(`row ${i}: this index takes vectors of ${dimensions} dimensions, not ${row?.length}`);
      }
      new Float32Array(this.#eh.memory.buffer, at + 4 * dimensions * i).set(row);
    });
    return at;
  }

  #items(ids) {
    const items = this.#take(4 * ids.length);
    this.#call("find_items", this.#values(ids), ids.length, items);
    return items;
  }

  #values(given) {
    const values = new BigInt64Array(2 * given.length);
    given.forEach((one, i) => {
      if (typeof one === "string") {
        const text = encoder.encode(one);
        values.set([BigInt(this.#put(text)), BigInt(text.length)], 2 * i);
      } else if ((Number.isSafeInteger(one) || typeof one === "bigint") && one >= 0 && one < 2n ** 64n) {
        values.set([BigInt(one), NUMBER], 2 * i);
      } else {
        throw new TypeError(`row ${i}: an id is a string, or an integer from 0 to 2^64 - 1, not ${one}`);
      }
    });
    return this.#put(asBytes(values));
  }

  #value(at) {
    const [number, length] = new BigInt64Array(this.#eh.memory.buffer, at, 2);
    if (length === NUMBER) return narrowed(BigInt.asUintN(64, number));
    return decoder.decode(new Uint8Array(this.#eh.memory.buffer, Number(number), Number(length)));
  }

  // Each of the runtime's structures is some pointers, of eight bytes each, and then 32-bit fields.
  #structure(pointers, fields) {
    return this.#put(asBytes(Int32Array.from([...pointers.flatMap((pointer) => [pointer, 0]), ...fields])));
  }

  #call(name, ...values) {
    return check(this.#eh[`eh_${name}`](this.#index, ...values));
  }

  // Ask the runtime for a size, and take that much: [address, size].
  #sized(name, ...values) {
    const size = this.#call(name, ...values);
    return [this.#take(size), size];
  }

  #take(size) {
    const at = Math.ceil(this.#top / 16) * 16;
    const lacking = at + size - this.#eh.memory.buffer.byteLength;
    if (lacking > 0) this.#eh.memory.grow(Math.ceil(lacking / PAGE_BYTES));
    this.#top = at + size;
    return at;
  }

  #keep(size) {
    const at = this.#take(size);
    this.#kept = this.#top;
    return { at, size };
  }

  #put(bytes) {
    const at = this.#take(bytes.length);
    this.#bytes.set(bytes, at);
    return at;
  }

  // Growing the memory detaches every view of it, so none is kept.
  get #bytes() {
    return new Uint8Array(this.#eh.memory.buffer);
  }

  get #view() {
    return new DataView(this.#eh.memory.buffer);
  }
}
