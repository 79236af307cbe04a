/* Time the reference scan on a device, and print the line for its profile.
 *
 *     edgehash runtime --target linux-arm64 -o runtime --benchmark
 *     python -m ziglang cc -target aarch64-linux-musl -O2 -I runtime benchmark.c runtime/edgehash.o -o benchmark
 *     ./benchmark benchmark.bin
 *
 * Linked statically like this, it also runs in `adb shell`. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "edgehash.h"

enum { SEARCHES = 200, K = 10, MAX_FILE_SIZE = 4 << 20 };

static size_t check(intptr_t result) {
    if (result < 0) {
        fprintf(stderr, "%s\n", eh_message(result));
        exit(2);
    }
    return (size_t)result;
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static int ascending(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: benchmark benchmark.bin\n", stderr), 2;
    FILE *stream = fopen(argv[1], "rb");
    if (!stream) return perror(argv[1]), 2;
    void *file = aligned_alloc(64, MAX_FILE_SIZE); /* on a cache line, as a map would be */
    size_t file_size = fread(file, 1, MAX_FILE_SIZE, stream), index_size = check(eh_index_size(file_size));
    eh_index *index = malloc(index_size);
    eh_info info;
    check(eh_open_index(index, index_size, file, file_size));
    check(eh_describe(index, &info));

    int32_t item;
    eh_hit hits[K];
    eh_request request = {.queries = &item, .hits = hits, .kind = EH_ITEMS, .count = 1, .k = K};
    size_t workspace_size = check(eh_workspace_size(index, &request));
    void *workspace = malloc(workspace_size);
    double times[SEARCHES];
    for (item = 0; item < SEARCHES; item++) {
        double start = nanoseconds();
        check(eh_search(index, &request, workspace, workspace_size));
        times[item] = nanoseconds() - start;
    }
    qsort(times, SEARCHES, sizeof *times, ascending);
    printf("scan_ns = %.4f\n", times[SEARCHES / 2] / (double)info.count);
    return 0;
}
