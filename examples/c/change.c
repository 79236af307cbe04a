/* Change a bundle durably, by commands on stdin. It answers each with "ok" and the number of items, or a refusal.
 *
 *     cc -O2 -I runtime change.c store.c runtime/edgehash.o -o change
 *     ./change bundle/index.bin changes
 *
 *     add COUNT      then COUNT times: an integer id and its vector
 *     replace COUNT  the same, for ids that may be in use
 *     remove COUNT   then COUNT ids
 *     compact
 *
 * edgehash.Index("bundle", changes="changes") sees the result. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "store.h"

static void expect(int is_met) {
    if (!is_met) {
        fputs("expected add, replace or remove with a count and that many items, or compact\n", stderr);
        exit(2);
    }
}

static intptr_t read_and_change(store *s, int32_t action, size_t dimensions) {
    eh_batch batch = {.action = action};
    expect(scanf("%" SCNd32, &batch.count) == 1 && batch.count > 0);
    eh_value *ids = calloc((size_t)batch.count, sizeof *ids);
    float *vectors = dimensions ? calloc((size_t)batch.count, dimensions * sizeof *vectors) : NULL;
    expect(ids && (vectors || !dimensions));
    for (size_t row = 0; row < (size_t)batch.count; row++) {
        ids[row].length = EH_NUMBER;
        expect(scanf("%" SCNu64, &ids[row].number) == 1);
        for (size_t i = 0; i < dimensions; i++) expect(scanf("%f", &vectors[row * dimensions + i]) == 1);
    }
    batch.ids = ids;
    intptr_t status = store_change(s, &batch, vectors);
    free(ids);
    free(vectors);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: change INDEX_FILE CHANGES_FOLDER < COMMANDS\n", stderr), 2;
    struct stat file;
    int descriptor = open(argv[1], O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &file)) return perror(argv[1]), 2;
    const void *base = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (base == MAP_FAILED) return perror(argv[1]), 2;

    store s;
    intptr_t status = store_open(&s, base, (size_t)file.st_size, argv[2]);
    if (status < 0) return fprintf(stderr, "%s\n", store_message(status)), 2;
    size_t dimensions = (size_t)s.info.dimensions;
    for (char command[16]; scanf("%15s", command) == 1; fflush(stdout)) {
        if (!strcmp(command, "add")) status = read_and_change(&s, EH_ADD, dimensions);
        else if (!strcmp(command, "replace")) status = read_and_change(&s, EH_REPLACE, dimensions);
        else if (!strcmp(command, "remove")) status = read_and_change(&s, EH_REMOVE, 0);
        else if (!strcmp(command, "compact")) status = store_compact(&s);
        else expect(0);
        if (status < 0) printf("refused: %s\n", store_message(status));
        else printf("ok %" PRId64 "\n", s.info.count);
    }
    store_close(&s);
    return 0;
}
