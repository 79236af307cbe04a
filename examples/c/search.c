/* Search a bundle for each query on stdin, given as numbers, and print the ids and distances of its hits.
 *
 *     edgehash runtime --target linux-x86_64 -o runtime
 *     cc -O2 -I runtime search.c runtime/edgehash.o -o search
 *     ./search bundle/index.bin < queries.txt
 *
 * This reads the index file alone. store.c adds the journal. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "edgehash.h"

enum { K = 10 };

static size_t check(intptr_t result) {
    if (result < 0) {
        fprintf(stderr, "%s\n", eh_message(result));
        exit(2);
    }
    return (size_t)result;
}

static int read_vector(float *vector, int dimensions) {
    for (int i = 0; i < dimensions; i++)
        if (scanf("%f", &vector[i]) != 1) return 0;
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: search INDEX_FILE < QUERIES\n", stderr), 2;
    struct stat status;
    int descriptor = open(argv[1], O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &status)) return perror(argv[1]), 2;
    size_t file_size = (size_t)status.st_size;
    const void *file = mmap(NULL, file_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (file == MAP_FAILED) return perror(argv[1]), 2;

    size_t index_size = check(eh_index_size(file_size));
    eh_index *index = malloc(index_size);
    eh_info info;
    check(eh_open_index(index, index_size, file, file_size));
    check(eh_describe(index, &info));

    eh_hit hits[K];
    float *query = malloc(sizeof(float) * (size_t)info.dimensions);
    eh_request request = {.queries = query, .hits = hits, .count = 1, .k = K};
    size_t workspace_size = check(eh_workspace_size(index, &request));
    void *workspace = malloc(workspace_size);
    check(eh_self_test(index, workspace, workspace_size));

    while (read_vector(query, info.dimensions)) {
        size_t found = check(eh_search(index, &request, workspace, workspace_size));
        for (size_t i = 0; i < found; i++) {
            eh_value id;
            check(eh_read_values(index, EH_IDS, &hits[i].item, 1, &id));
            if (id.length == EH_NUMBER)
                printf("%" PRIu64 ":%g ", id.number, hits[i].distance);
            else
                printf("%.*s:%g ", (int)id.length, id.text, hits[i].distance);
        }
        putchar('\n');
    }
    return 0;
}
