/* mutate INDEX JOURNAL FIRST_SEED COUNT: damage the two files, and call every function on what is left.
 *
 * Each buffer has exactly the size that the runtime asked for, and touches a guard page: at its end for even
 * seeds, at its start for odd ones. Inputs are read-only. Seed 0 damages nothing and must succeed throughout.
 * Prints how many cases opened, took their journal, searched and compacted, and a digest of seed 0's outputs. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "edgehash.h"

enum { MOST_BYTES = 32 << 20, MOST_BUFFERS = 256, ROWS = 3, HEADER_WORDS = 122, SECTIONS = 28, RECORD_HEAD = 56 };

#ifdef __aarch64__
#define TAG 0xB400000000000000 /* Android's heap pointers carry this, which makes them negative as integers */
#else
#define TAG 0
#endif

static uint64_t seed, state, digest;
static long opened, attached, searched, compacted;
static struct { char *start; size_t size; } maps[MOST_BUFFERS];
static int map_count;
static size_t page;

static uint64_t mixed(uint64_t word) {
    word = (word ^ word >> 33) * 0xC2B2AE3D27D4EB4F;
    word = (word ^ word >> 29) * 0x165667B19E3779F9;
    return word ^ word >> 32;
}
static uint64_t random_word(void) { return mixed(state += 0x9E3779B185EBCA87); }
static size_t below(size_t limit) { return limit ? (size_t)(random_word() % limit) : 0; }

static void fail(int signal_number) {
    fprintf(stderr, "seed %" PRIu64 ": signal %d\n", seed, signal_number);
    _exit(1);
}

static int succeeds(intptr_t result) {
    if (seed == 0 && result < 0) fprintf(stderr, "%s\n", eh_message(result)), fail(0);
    return result >= 0;
}
static int is_size(intptr_t result) { return succeeds(result) && result <= MOST_BYTES; }

static void note(const void *output, size_t size) {
    uint64_t checksum;
    eh_checksum(output, size, &checksum);
    if (seed == 0) digest = mixed(digest ^ checksum);
}

static void *guarded(size_t size) {
    size_t pages = (size + page - 1) / page * page;
    char *start = mmap(NULL, pages + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || map_count == MOST_BUFFERS) abort();
    mprotect(start + page, pages, PROT_READ | PROT_WRITE);
    maps[map_count].start = start, maps[map_count++].size = pages + 2 * page;
    char *buffer = start + page + (seed % 2 ? 0 : (pages - size) & ~(size_t)3);
    return (void *)((uintptr_t)memset(buffer, 0xA5, size) | TAG);
}

static void *frozen(const void *bytes, size_t size) {
    void *copy = memcpy(guarded(size), bytes, size);
    mprotect(maps[map_count - 1].start + page, maps[map_count - 1].size - 2 * page, PROT_READ);
    return copy;
}

/* ---- Damage ---- */

static void damage(char *bytes, size_t size) {
    static const int64_t edges[] = {0, 1, -1, 7, 8, 63, 64, 65, 1024, 65535, 65536, INT32_MAX, INT32_MIN, 0x7FC00000,
                                    0x7F800000, 1000000000, 1LL << 32, 1LL << 46, INT64_MAX, INT64_MIN};
    size_t width = (size_t[]){1, 4, 4, 8}[below(4)];
    if (size < width) return;
    char *at = bytes + below(size / width) * width;
    uint64_t value = 0;
    memcpy(&value, at, width);
    switch (below(6)) {
    case 0: value ^= (uint64_t)1 << below(8 * width); break;
    case 1: value += (uint64_t)below(9) - 4; break;
    case 2: value += 64 * ((uint64_t)below(9) - 4); break;
    case 3: value = random_word(); break;
    case 4: value = (uint64_t)edges[below(sizeof edges / sizeof *edges)]; break;
    default: memset(at, below(2) ? 0 : 255, below((size_t)(bytes + size - at) % 600)); return;
    }
    memcpy(at, &value, width);
}

/* The header and each section are as likely as one another, however small. */
static void damage_index(char *file, const uint64_t *sound) {
    const uint64_t *section = sound + HEADER_WORDS - 3 * (1 + below(SECTIONS));
    if (below(3) == 0 || section[1] == 0) damage(file + 24, 8 * (below(2) ? HEADER_WORDS : HEADER_WORDS - 3 * SECTIONS) - 24);
    else damage(file + section[0], (size_t)(section[1] * section[2] / 8) >> (below(2) ? 0 : below(10)));
}

/* XXH64 of a record's first 48 bytes: eh_checksum takes no seed. */
static uint64_t head_checksum(const uint64_t *words, uint64_t offset) {
    const uint64_t p1 = 0x9E3779B185EBCA87, p2 = 0xC2B2AE3D27D4EB4F, p4 = 0x85EBCA77C2B2AE63;
#define ROTATED(word, places) ((word) << (places) | (word) >> (64 - (places)))
#define ROUND(sum, word) (ROTATED((sum) + (word) * p2, 31) * p1)
    uint64_t lanes[] = {offset + p1 + p2, offset + p2, offset, offset - p1}, sum = 0;
    for (int i = 0; i < 4; i++) lanes[i] = ROUND(lanes[i], words[i]), sum += ROTATED(lanes[i], ((int[]){1, 7, 12, 18})[i]);
    for (int i = 0; i < 4; i++) sum = (sum ^ ROUND(0, lanes[i])) * p1 + p4;
    sum += 48;
    for (int i = 4; i < 6; i++) sum = ROTATED(sum ^ ROUND(0, words[i]), 27) * p1 + p4;
    return mixed(sum);
}

static void repair_journal(char *journal, size_t size, uint64_t identity) {
    for (size_t at = 0; at + RECORD_HEAD + 8 <= size;) {
        uint64_t *head = (uint64_t *)(journal + at), length = head[2];
        int fits = length >= RECORD_HEAD + 8 && length <= size - at && length % 8 == 0;
        head[1] = identity;
        if (fits) eh_checksum(journal + at + RECORD_HEAD, (size_t)length - RECORD_HEAD - 8, &head[5]);
        head[6] = head_checksum(head, at);
        at += fits ? (size_t)length : size;
    }
}

/* ---- Use ---- */

static void read_columns(eh_index *index, const int32_t *items, int32_t count, eh_value *ids, eh_value *groups) {
    eh_value *columns[] = {ids, groups, guarded(sizeof(eh_value) * (size_t)count)};
    for (int32_t column = EH_IDS; column <= EH_PAYLOADS; column++) {
        eh_value *values = columns[column];
        if (!succeeds(eh_read_values(index, column, items, count, values))) memset(values, 0, sizeof *values * (size_t)count);
        for (int32_t row = 0; row < count; row++)
            if (values[row].length == EH_NUMBER) note(&values[row].number, 8);
            else note(values[row].text, (size_t)values[row].length);
    }
}

static void search(eh_index *index, eh_request request, int in_steps) {
    request.k = 1 + (int32_t)below(20), request.by_group = below(3) == 0, request.probes = (int32_t)below(4) - 1;
    request.use_radius = below(4) == 0, request.radius = (float)below(40);
    request.hits = guarded(sizeof(eh_hit) * (size_t)(request.count * request.k));
    eh_request *asked = memcpy(guarded(sizeof request), &request, sizeof request);
    intptr_t size = eh_workspace_size(index, asked), found;
    if (!is_size(size)) return;
    void *workspace = guarded((size_t)size);
    if (in_steps) {
        if (!succeeds(eh_begin_search(index, asked, workspace, (size_t)size))) return;
        for (size_t steps = below(12); steps && eh_step_search(index, asked, workspace, 1) > 0;) steps--;
        found = eh_finish_search(index, asked, workspace);
    } else found = eh_search(index, asked, workspace, (size_t)size);
    if (succeeds(found)) note(request.hits, sizeof(eh_hit) * (size_t)found), searched += request.kind == EH_ITEMS;
}

static void make_record(eh_index *index, eh_batch given) {
    eh_batch *batch = memcpy(guarded(sizeof given), &given, sizeof given);
    intptr_t size = eh_record_size(index, batch);
    if (!is_size(size)) return;
    void *record = guarded((size_t)size);
    if (succeeds(eh_make_record(index, batch, record, (size_t)size))) note(record, (size_t)size);
}

static void release(void *releases) { ++*(uint64_t *)releases; }

static void use(eh_index *index) {
    uint64_t releases = 0;
    if (seed == 0 || below(3) == 0) succeeds(eh_set_window(index, 1 + below(70000), release, &releases));
    eh_info *info = guarded(sizeof *info);
    if (!succeeds(eh_describe(index, info))) return;
    note(info->embedder, (size_t)info->embedder_length);
    size_t dimensions = (size_t)info->dimensions, size = (size_t)eh_workspace_size(index, NULL);
    void *workspace = guarded(size), *encoded = guarded(ROWS * (size_t)info->encoded_size);
    float *vectors = guarded(4 * ROWS * dimensions), *projections = guarded(4 * (size_t)info->signs);
    for (size_t i = 0; i < ROWS * dimensions; i++) vectors[i] = (float)below(1000) / 128;
    const void *codes = guarded(8 * ROWS * (size_t)info->words);
    succeeds(eh_self_test(index, workspace, size));
    succeeds(eh_project(index, vectors, projections, workspace, size));

    int32_t *live = guarded(4 * (size_t)info->count), *items = guarded(4 * ROWS), *failed_row = guarded(4);
    intptr_t count = eh_list_items(index, live);
    for (int row = 0; row < ROWS; row++) items[row] = count > 0 ? live[row ? below((size_t)count) : (size_t)count - 1] : 0;
    eh_value *ids = guarded(ROWS * sizeof *ids), *groups = guarded(ROWS * sizeof *groups);
    read_columns(index, items, ROWS, ids, groups);
    succeeds(eh_find_items(index, ids, ROWS, guarded(4 * ROWS)));
    succeeds(eh_find_groups(index, groups, ROWS, live, guarded(8 * ROWS), 8 * ROWS));
    succeeds(eh_read_codes(index, guarded(8 * (size_t)info->item_limit * (size_t)info->words)));

    search(index, (eh_request){.queries = vectors, .count = 1, .projections = projections}, 0);
    search(index, (eh_request){.queries = vectors, .count = ROWS}, 1);
    search(index, (eh_request){.queries = items, .count = ROWS, .kind = EH_ITEMS}, 0);
    if (!info->weighted) search(index, (eh_request){.queries = codes, .count = ROWS, .kind = EH_CODES}, 0);
    intptr_t filter_size = eh_filter_size(index);
    void *filter = is_size(filter_size) ? guarded((size_t)filter_size) : NULL;
    if (filter && succeeds(eh_make_filter(index, items, ROWS, filter, (size_t)filter_size)))
        search(index, (eh_request){.queries = vectors, .count = ROWS, .filter = filter}, 0);

    eh_encode_items(index, EH_CODES, codes, ROWS, encoded, workspace, size, failed_row);
    if (succeeds(eh_encode_items(index, EH_VECTORS, vectors, ROWS, encoded, workspace, size, failed_row)))
        make_record(index, (eh_batch){.action = EH_REPLACE, .count = ROWS, .encoded = encoded, .ids = ids, .groups = groups});
    make_record(index, (eh_batch){.action = EH_REMOVE, .count = ROWS, .ids = ids});

    intptr_t plan_size = eh_compaction_workspace_size(index);
    void *plan = is_size(plan_size) ? guarded((size_t)plan_size) : NULL;
    intptr_t file_size = plan ? eh_plan_compaction(index, plan, (size_t)plan_size) : -1;
    void *file = is_size(file_size) ? guarded((size_t)file_size) : NULL;
    if (file && succeeds(eh_compact(index, plan, file, (size_t)file_size))) note(file, (size_t)file_size), compacted++;
    succeeds(eh_verify(index));
    succeeds(releases ? 0 : EH_BAD_ARGUMENT);
}

static void try_seed(const char *sound_file, size_t file_size, const char *sound_journal, size_t journal_size) {
    static uint64_t journal_words[MOST_BYTES / 8];
    state = mixed(seed);
    int repairs = seed == 0 || below(5) > 0, victim = (int)below(3); /* the file, the journal or both */
    size_t size = seed && victim != 1 && below(50) == 0 ? below(file_size) : file_size;
    char *file = memcpy(guarded(file_size), sound_file, file_size), *journal = (char *)journal_words;
    memcpy(journal, sound_journal, journal_size);
    for (size_t left = seed ? 1 + below(3) : 0; left; left--) {
        if (victim != 1) damage_index(file, (const uint64_t *)sound_file);
        if (victim != 0) damage(journal, journal_size >> (below(2) ? 0 : below(8)));
    }
    if (seed && victim != 0 && below(8) == 0) journal_size = below(journal_size);
    if (repairs) {
        uint64_t identity;
        eh_seal(file, file_size);
        memcpy(&identity, file + 16, 8);
        repair_journal(journal, journal_size, identity);
    }

    size_t index_size = (size_t)eh_index_size(size);
    eh_index *index = guarded(index_size);
    opened += succeeds(eh_open_index(index, index_size, frozen(file, size), size));
    const void *records = frozen(journal, journal_size);
    intptr_t overlay_size = eh_overlay_size(index, records, journal_size, 0);
    if (is_size(overlay_size) && (seed == 0 || below(8) > 0)) {
        void *overlay = guarded((size_t)overlay_size);
        eh_attach_journal(index, records, below(journal_size), overlay, (size_t)overlay_size, 0);
        intptr_t length = eh_attach_journal(index, records, journal_size, overlay, (size_t)overlay_size, (int32_t)below(2));
        attached += succeeds(length) && length == (intptr_t)journal_size;
    }
    use(index);
    while (map_count) map_count--, munmap(maps[map_count].start, maps[map_count].size);
}

static char *contents(const char *name, size_t *size) {
    char *bytes = malloc(MOST_BYTES);
    *size = fread(bytes, 1, MOST_BYTES, fopen(name, "rb"));
    return bytes;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    size_t file_size, journal_size;
    const char *file = contents(argv[1], &file_size), *journal = contents(argv[2], &journal_size);
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGALRM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) signal(signals[i], fail);
    page = (size_t)sysconf(_SC_PAGESIZE);
    seed = strtoull(argv[3], NULL, 10);
    for (long left = atol(argv[4]); left; left--, seed++) {
        alarm(120); /* a loop that never ends is a failure too */
        try_seed(file, file_size, journal, journal_size);
    }
    printf("%ld %ld %ld %ld %" PRIu64 "\n", opened, attached, searched, compacted, digest);
    return 0;
}
