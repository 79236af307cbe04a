/* The edgehash runtime: open an index, encode vectors, search, and change the index through a journal.
 *
 * Memory    The runtime allocates nothing and calls nothing. Each buffer is the caller's, and an eh_*_size
 *           function gives its size. Align buffers to 8 bytes; 4 are enough for the file and the journal.
 * Results   Every function returns a count or a size or, when negative, an EH_* status.
 * Threads   Any number of threads may use one index at once, each with its own workspace and request.
 *           Only eh_open_index, eh_set_window and eh_attach_journal need the index to themselves.
 * Trust     The bytes of files and journals are checked. Pointers are not: none may be NULL unless it says so.
 * Items     An id is your name for an entry. An item is its number in this open index, from 0 to below
 *           eh_info.item_limit. Compaction renumbers items, and never changes ids.
 */
#ifndef EDGEHASH_H
#define EDGEHASH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Structures have one layout on every target, so a 32-bit pointer has four unused bytes after it. */
#if UINTPTR_MAX == UINT32_MAX
#define EH_POINTER(type, name) type *name; uint32_t name##_padding
#else
#define EH_POINTER(type, name) type *name
#endif

enum { /* statuses; eh_message says what each means */
    EH_OK = 0,
    EH_BAD_ARGUMENT = -1,
    EH_SMALL_BUFFER = -2,
    EH_NOT_AN_INDEX = -3,
    EH_NEWER_VERSION = -4,
    EH_WRONG_SIZE = -5,
    EH_DAMAGED = -6,
    EH_SELF_TEST_FAILED = -7,
    EH_NO_ENCODER = -8,
    EH_NOT_FINITE = -9,
    EH_ZERO_VECTOR = -10,
    EH_FOREIGN_JOURNAL = -11,
    EH_DAMAGED_JOURNAL = -12,
    EH_UNKNOWN_ID = -13,
    EH_REPEATED_ID = -14,
    EH_WRONG_ID_KIND = -15,
    EH_LONG_TEXT = -16,
    EH_FULL = -17,
    EH_STALE_FILTER = -18,
    EH_NEEDS_VECTORS = -19
};

enum { EH_VECTORS = 0, EH_CODES = 1, EH_ITEMS = 2 };  /* rows of float[dimensions], uint64_t[words] or int32_t */
enum { EH_IDS = 0, EH_GROUPS = 1, EH_PAYLOADS = 2 };  /* columns */
enum { EH_ADD = 0, EH_REPLACE = 1, EH_REMOVE = 2 };   /* EH_REPLACE also adds the ids that are new */
enum { EH_EUCLIDEAN = 0, EH_COSINE = 1, EH_DOT = 2 }; /* metrics */
enum { EH_NUMBER = -1, EH_FULL_SCAN = -1, EH_MAX_QUERIES = 65536, EH_MAX_K = 100000000 };

typedef struct eh_index eh_index;

/* An id, a group or a payload. Groups and payloads are always text, and empty when there is none. */
typedef struct {
    union {
        uint64_t number;
        const char *text; /* with no terminating zero */
    };
    int64_t length; /* bytes of text, up to 65,535, or EH_NUMBER */
} eh_value;

typedef struct {
    int64_t count;          /* live items */
    int64_t added;          /* items added since the export */
    int64_t storage_limit;  /* bytes that the export allowed the bundle, or 0. Keeping to it is the caller's job */
    int64_t journal_length; /* bytes of the attached journal that are valid */
    EH_POINTER(const char, embedder); /* the name of the model that made the vectors, with no terminating zero */
    int64_t embedder_length;
    uint64_t next_id; /* the first id that an add without ids will give */
    uint64_t origin;  /* the same for an exported file and for every compaction of it */
    int32_t item_limit;
    int32_t dimensions; /* of a vector, or 0 if the index has no encoder */
    int32_t bits;       /* of a code */
    int32_t signs;      /* projections of a query: one for each bit but the bias, or the features of product codes */
    int32_t words;      /* uint64_t in a code */
    int32_t metric;
    int32_t weighted; /* 0 under Hamming scoring */
    int32_t text_ids;
    int32_t partitions;
    int32_t probes;       /* partitions that a search for 10 hits reads by default */
    int32_t shortlist;    /* candidates reranked for each hit by default, or 0 if the index cannot rerank */
    int32_t encoded_size; /* bytes that eh_encode_items writes for an item */
    float drift;          /* of the exported or the added items from the training items, in standard deviations */
    float suited;         /* the share of the items that the model suits; the others rank poorly */
} eh_info;

typedef struct {
    uint64_t id; /* 0 if the ids are text: read those with eh_read_values */
    int32_t item;
    float distance; /* Euclidean, 1 - cosine or minus the dot product; under Hamming scoring, bits that differ */
    float estimate; /* the distance in the metric, which under Hamming scoring comes from a calibration */
    int32_t query;  /* the row of the request that this hit answers */
} eh_hit;

/* Start from zeros, and set queries, hits, count and k. */
typedef struct {
    EH_POINTER(const void, queries);      /* count rows of the given kind */
    EH_POINTER(const float, projections); /* NULL, or count x signs from encoder.onnx for these same vectors */
    EH_POINTER(const void, filter);       /* NULL, or from eh_make_filter */
    EH_POINTER(eh_hit, hits);             /* room for count x k */
    int32_t kind;
    int32_t count;
    int32_t k;
    int32_t probes;     /* partitions to read: 0 for the default, or EH_FULL_SCAN */
    int32_t shortlist;  /* candidates to rerank for each hit: 0 for the default, -1 for none */
    int32_t by_group;   /* if not 0, only the best item of each group */
    int32_t use_radius; /* if not 0, only hits whose distance is at most the radius */
    float radius;
    int32_t failed_row; /* out: the query that was refused */
    int32_t partial;    /* out: not 0 if the search was finished before its last step */
} eh_request;

/* One change, which happens whole or not at all. Each array has count entries. */
typedef struct {
    EH_POINTER(const void, encoded);      /* from eh_encode_items; NULL for EH_REMOVE */
    EH_POINTER(const eh_value, ids);      /* NULL lets EH_ADD count on from eh_info.next_id */
    EH_POINTER(const eh_value, groups);   /* or NULL */
    EH_POINTER(const eh_value, payloads); /* or NULL */
    int32_t action;
    int32_t count;
    int32_t failed_row; /* out: the entry that was refused */
    int32_t reserved;
} eh_batch;

/* ---- Opening ---- */

intptr_t eh_index_size(size_t file_size);

/* `file` holds index.bin, best as a read-only map. It and `index` must stay where they are while in use; there
 * is nothing to close. Blocks are checked as they are first read, so any later call may return EH_DAMAGED,
 * and from then on all do. */
intptr_t eh_open_index(eh_index *index, size_t index_size, const void *file, size_t file_size);

intptr_t eh_describe(eh_index *index, eh_info *info);

/* Bound the memory of a mapped index that is larger than the app may hold. Each time about `window` bytes of
 * the file, or of a compaction's output, have been touched, the runtime calls release(context), which should
 * madvise(MADV_DONTNEED) those maps. 0 turns it off. */
intptr_t eh_set_window(eh_index *index, size_t window, void (*release)(void *), void *context);

/* Check the whole file now, as after a download. */
intptr_t eh_verify(eh_index *index);

/* Check that this device encodes and scans the file's stored test cases rightly. */
intptr_t eh_self_test(eh_index *index, void *workspace, size_t workspace_size);

/* ---- Searching ---- */

/* With a NULL request: the size for eh_self_test, eh_project and eh_encode_items. */
intptr_t eh_workspace_size(eh_index *index, const eh_request *request);

/* Encode the queries and search. Returns the number of hits. They come query after query with no gaps, nearest
 * first, and at equal distances lower id first. */
intptr_t eh_search(eh_index *index, eh_request *request, void *workspace, size_t workspace_size);

/* The same in steps, to keep a deadline. After a begin that succeeded, each step
 * reads about `budget` more bytes (0 for all) and returns 1 while work is left. Finish at any point, once, for
 * the best hits so far. Change neither the request nor the journal in between. */
intptr_t eh_begin_search(eh_index *index, eh_request *request, void *workspace, size_t workspace_size);
intptr_t eh_step_search(eh_index *index, eh_request *request, void *workspace, size_t budget);
intptr_t eh_finish_search(eh_index *index, eh_request *request, void *workspace);

/* Write a vector's eh_info.signs projections. Under Hamming scoring, bit j is projections[j] > 0. */
intptr_t eh_project(eh_index *index, const float *vector, float *projections, void *workspace,
                    size_t workspace_size);

/* A filter allows the given items, skipping any -1, and returns how many that is. It can be reused until a
 * compaction; it does not allow items that were added or replaced after it was made. */
intptr_t eh_filter_size(eh_index *index);
intptr_t eh_make_filter(eh_index *index, const int32_t *items, int32_t count, void *filter, size_t filter_size);

/* ---- Looking up ---- */

/* Write all eh_info.count live items. */
intptr_t eh_list_items(eh_index *index, int32_t *items);

/* Write each id's item, or -1. Returns how many were found. */
intptr_t eh_find_items(eh_index *index, const eh_value *ids, int32_t count, int32_t *items);

/* Count the items of these groups and, unless `items` is NULL, write them. The workspace is 8 x count bytes. */
intptr_t eh_find_groups(eh_index *index, const eh_value *groups, int32_t count, int32_t *items, void *workspace,
                        size_t workspace_size);

/* Write one column of these items. Text points into the file or the journal. */
intptr_t eh_read_values(eh_index *index, int32_t column, const int32_t *items, int32_t count, eh_value *values);

/* Write eh_info.item_limit x words: a row for each item, removed ones included. */
intptr_t eh_read_codes(eh_index *index, uint64_t *codes);

/* ---- Changing ----
 * The file never changes. A journal is the records of eh_make_record, end to end. To make a change durable:
 * lock out other writers, attach the journal, make the record, cut the journal to its valid length, append the
 * record, sync, and attach again. examples/c/store.c does all of it. */

/* Bytes of overlay for this journal and `spare` more changed items. */
intptr_t eh_overlay_size(eh_index *index, const void *journal, size_t journal_size, int32_t spare);

/* Apply a journal, and return its valid length: a tail that a crash tore is left out. Both buffers must stay
 * while in use. Given the same overlay again, it reads only the new records, even if the journal has moved.
 * After EH_SMALL_BUFFER, attach with a larger overlay. With `salvage`, damaged records are skipped instead of
 * giving EH_DAMAGED_JOURNAL. */
intptr_t eh_attach_journal(eh_index *index, const void *journal, size_t journal_size, void *overlay,
                           size_t overlay_size, int32_t salvage);

/* Write count x eh_info.encoded_size bytes for EH_VECTORS or EH_CODES. `failed_row` may be NULL. */
intptr_t eh_encode_items(eh_index *index, int32_t kind, const void *rows, int32_t count, void *encoded,
                         void *workspace, size_t workspace_size, int32_t *failed_row);

/* Check a batch against the index, and write the record that belongs at eh_info.journal_length. Returns its
 * size. Nothing changes until a journal that holds it is attached. */
intptr_t eh_record_size(eh_index *index, eh_batch *batch);
intptr_t eh_make_record(eh_index *index, eh_batch *batch, void *record, size_t record_size);

/* Merge file and journal into a new file with no trace of removed items. The plan returns that file's size, and
 * serves one eh_compact; `file` may be a writable map. Put the new file in place first and delete the journal
 * second: the new file knows to ignore that journal. */
intptr_t eh_compaction_workspace_size(eh_index *index);
intptr_t eh_plan_compaction(eh_index *index, void *workspace, size_t workspace_size);
intptr_t eh_compact(eh_index *index, void *workspace, void *file, size_t file_size);

/* ---- For tools that write index files ---- */

/* Write the checksums of a file that is otherwise complete. */
intptr_t eh_seal(void *file, size_t file_size);

/* XXH64 with seed 0. */
intptr_t eh_checksum(const void *data, size_t size, uint64_t *checksum);

static inline const char *eh_message(intptr_t status) {
    switch (status < 0 ? status : 0) {
    case EH_OK: return "no error";
    case EH_BAD_ARGUMENT: return "an argument is null, misaligned or out of range";
    case EH_SMALL_BUFFER: return "a buffer is too small";
    case EH_NOT_AN_INDEX: return "this is not an edgehash index";
    case EH_NEWER_VERSION: return "the index has a newer format version than this edgehash reads";
    case EH_WRONG_SIZE: return "the index is truncated, or longer than its header says";
    case EH_DAMAGED: return "the index is damaged: a checksum or a field is wrong";
    case EH_SELF_TEST_FAILED: return "the self-test gave a wrong answer on this machine";
    case EH_NO_ENCODER: return "the bundle has no encoder, so it takes stored ids or codes, not vectors";
    case EH_NOT_FINITE: return "the vector holds NaN, infinity or a value too large for float32 arithmetic";
    case EH_ZERO_VECTOR: return "a zero vector has no direction to normalise";
    case EH_FOREIGN_JOURNAL: return "the journal belongs to another index";
    case EH_DAMAGED_JOURNAL: return "the journal is damaged";
    case EH_UNKNOWN_ID: return "no item has this id";
    case EH_REPEATED_ID: return "this id is already in use";
    case EH_WRONG_ID_KIND: return "a bundle's ids are all integers or all text, and text ids must be given";
    case EH_LONG_TEXT: return "an id, group or payload is longer than 65,535 bytes";
    case EH_FULL: return "the index has run out of items or of new ids";
    case EH_STALE_FILTER: return "the filter was made for another index";
    case EH_NEEDS_VECTORS: return "this bundle needs vectors: only plain Hamming bundles take codes";
    default: return "unknown status";
    }
}

#ifdef __cplusplus
}
#endif
#endif
