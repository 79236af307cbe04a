/** Integer ids come back as numbers, or as bigints when they are above 2^53 - 1. */
export type Id = number | bigint | string;
export type Vector = ArrayLike<number>;
export type Bytes = ArrayBuffer | ArrayBufferView;

export interface Info {
  readonly count: number;
  /** Bytes of the applied journal that are valid. The next record belongs there. */
  readonly journalLength: number;
  /** The name of the model that made the vectors, if the bundle was given one. */
  readonly embedder: string;
  /** The first id that an add without ids will give. */
  readonly nextId: number | bigint;
  readonly dimensions: number;
  readonly bits: number;
  readonly metric: "euclidean" | "cosine" | "dot";
  readonly scoring: "weighted" | "hamming";
  readonly encodedSize: number;
  /** Of the exported or the added items from the training items, in standard deviations. */
  readonly drift: number;
  /** The share of the items that the model suits. The others rank poorly. */
  readonly suited: number;
}

export interface Hit {
  id: Id;
  /** Euclidean, 1 - cosine or minus the dot product; under Hamming scoring, the bits that differ. */
  distance: number;
  /** The distance in the metric, which under Hamming scoring comes from a calibration. */
  estimate: number;
  group: string;
  payload: string;
}

export interface SearchOptions {
  /** The most hits to return: 10 by default, and Infinity for all. */
  k?: number;
  /** Search only among these ids. */
  allow?: Iterable<Id>;
  /** Only hits whose distance is at most this. */
  radius?: number;
  /** Only the best item of each group. */
  byGroup?: boolean;
  /** Partitions to read: 0 for the default, -1 for all. */
  probes?: number;
  /** Candidates to rerank for each hit: 0 for the default, -1 for none. */
  shortlist?: number;
}

export interface Item {
  vector: Vector;
  /** Give one to every item of a batch, or to none. */
  id?: Id;
  group?: string;
  payload?: string;
}

/** A refusal by the runtime. `status` is one of the EH_* values of edgehash.h. */
export class EdgehashError extends Error {
  readonly status: number;
}

export class Index {
  private constructor();
  /** Copy index.bin into a new instance of edgehash.wasm, and run the self-test. There is nothing to close. */
  static open(wasm: Bytes | WebAssembly.Module, file: Bytes): Promise<Index>;
  readonly info: Info;
  /** Check the whole file now. Otherwise each block is checked when it is first read. */
  verify(): void;

  /** Nearest first. */
  search(query: Vector, options?: SearchOptions): Hit[];
  searchBatch(queries: Vector[], options?: SearchOptions): Hit[][];
  /** The neighbours of a stored item, itself included. */
  searchById(id: Id, options?: SearchOptions): Hit[];

  /** The journal record that adds these items. Store it after the earlier ones, then apply it. */
  recordAdd(items: Item[], options?: { replace?: boolean }): Uint8Array;
  recordRemove(ids: Id[]): Uint8Array;
  /** Apply the next record, or right after opening, the whole stored journal. A torn tail is left out. */
  applyRecords(records: Bytes): void;
  /** A new index.bin that has the journal merged in, and no trace of removed items. */
  compacted(): Uint8Array;
}
