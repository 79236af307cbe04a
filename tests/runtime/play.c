/* The script of test_parity.py, through the header and the example store. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "store.h"

enum { K = 10, MOST = 1000, MOST_BYTES = 4 << 20 };
static store s;

static size_t check(intptr_t result) {
    if (result < 0) fprintf(stderr, "%s\n", store_message(result)), exit(1);
    return (size_t)result;
}

static char *contents(const char *name, size_t *size) {
    char *bytes = calloc(MOST_BYTES, 1);
    *size = fread(bytes, 1, MOST_BYTES, fopen(name, "rb"));
    return bytes;
}

static eh_value text(const char *bytes) { return (eh_value){.text = strdup(bytes), .length = (int64_t)strlen(bytes)}; }

static eh_value id_of(const char *digits_or_text) {
    if (s.info.text_ids) return text(digits_or_text);
    return (eh_value){.number = strtoull(digits_or_text, NULL, 10), .length = EH_NUMBER};
}

static void print_value(int32_t column, int32_t item, char end) {
    eh_value value;
    check(eh_read_values(s.index, column, &item, 1, &value));
    if (value.length == EH_NUMBER) printf("%" PRIu64 "%c", value.number, end);
    else printf("%.*s%c", (int)value.length, value.text, end);
}

static void say(eh_request request) {
    static eh_hit hits[MOST * K];
    request.hits = hits, request.k = K;
    size_t size = check(eh_workspace_size(s.index, &request));
    for (size_t found = check(eh_search(s.index, &request, malloc(size), size)), i = 0; i < found; i++) {
        int32_t bits[2];
        memcpy(&bits[0], &hits[i].distance, 4), memcpy(&bits[1], &hits[i].estimate, 4);
        print_value(EH_IDS, hits[i].item, ' ');
        printf("%" PRId32 " %" PRId32 " ", bits[0], bits[1]);
        print_value(EH_GROUPS, hits[i].item, ' ');
        print_value(EH_PAYLOADS, hits[i].item, '\n');
    }
}

int main(int argc, char **argv) {
    if (argc != 3 || chdir(argv[1])) return 1;
    size_t size;
    const char *file = contents("bundle/index.bin", &size);
    check(store_open(&s, file, size, "changes"));
    size = check(eh_workspace_size(s.index, NULL));
    check(eh_self_test(s.index, malloc(size), size));
    const float *queries = (float *)contents("queries.bin", &size);
    int32_t count = (int32_t)size / 4 / s.info.dimensions, allowed_count = 0;

    static eh_value allowed[MOST], ids[MOST], groups[MOST], payloads[MOST];
    static int32_t items[MOST];
    for (char *line = strtok(contents("allowed.txt", &size), "\n"); line; line = strtok(NULL, "\n"))
        allowed[allowed_count++] = id_of(line);
    check(eh_find_items(s.index, allowed, allowed_count, items));
    void *filter = malloc(size = check(eh_filter_size(s.index)));
    check(eh_make_filter(s.index, items, allowed_count, filter, size));

    for (int32_t row = 0; row < count; row++) say((eh_request){.queries = queries + row * s.info.dimensions, .count = 1});
    say((eh_request){.queries = queries, .count = count, .filter = filter});
    say((eh_request){.queries = queries, .count = count, .by_group = 1});
    say((eh_request){.queries = queries, .count = count, .probes = EH_FULL_SCAN, .shortlist = -1});
    say((eh_request){.queries = queries, .count = count, .probes = EH_FULL_SCAN, .use_radius = 1, .radius = strtof(argv[2], NULL)});
    say((eh_request){.queries = items, .count = 1, .kind = EH_ITEMS});

    for (int row = 0; row < count; row++) {
        char line[32];
        sprintf(line, s.info.text_ids ? "new %d" : "1%06d", row), ids[row] = id_of(line);
        sprintf(line, "é%d", row), payloads[row] = text(line);
        groups[row] = text("asked");
    }
    check(store_change(&s, &(eh_batch){.ids = ids, .groups = groups, .payloads = payloads, .count = count}, queries));
    check(store_change(&s, &(eh_batch){.action = EH_REMOVE, .ids = allowed, .count = 5}, NULL));
    say((eh_request){.queries = queries, .count = count});
    printf("suited %d\n", (int)(s.info.suited * 100.0 + 0.5));
    return (int)check(store_compact(&s));
}
