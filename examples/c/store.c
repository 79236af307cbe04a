#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include "store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define INDEX "index.bin"
#define STAGED ".index.bin.staged"
#define JOURNAL "journal.bin"

enum { HEADROOM = 256 }; /* kept free under a storage limit: a compaction may need it for gaps in the ids */

#define TRY(call) do { intptr_t status_ = (call); if (status_ < 0) return status_; } while (0)
#define SYSTEM(failed) ((failed) ? STORE_SYSTEM_ERROR : 0)

/* ---- Files ---- */

static intptr_t sync_file(int file) {
#ifdef F_FULLFSYNC /* Apple's fsync leaves the data in the drive's cache */
    return SYSTEM(fcntl(file, F_FULLFSYNC));
#else
    return SYSTEM(fsync(file));
#endif
}

static intptr_t write_at(int file, const char *bytes, size_t size, off_t at) {
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(file, bytes + done, size - done, at + (off_t)done);
        TRY(SYSTEM(written < 0));
        done += (size_t)written;
    }
    return 0;
}

/* All zeros if there is no such file. */
static struct stat stamp(const store *s, const char *name) {
    struct stat status;
    return fstatat(s->folder, name, &status, 0) ? (struct stat){0} : status;
}

static intptr_t resize(store_buffer *buffer, intptr_t size) {
    TRY(size);
    void *bytes = realloc(buffer->bytes, (size_t)size + 1);
    TRY(SYSTEM(!bytes));
    *buffer = (store_buffer){bytes, (size_t)size};
    return 0;
}

/* ---- Reading ---- */

static void forget_index(store *s) {
    if (s->compacted.bytes) munmap(s->compacted.bytes, s->compacted.size);
    free(s->index);
    s->index = NULL;
    s->compacted = (store_buffer){0};
    s->compacted_inode = 0;
    s->info = (eh_info){0};
}

static intptr_t open_index(store *s, store_buffer file) {
    size_t size = (size_t)eh_index_size(file.size);
    TRY(SYSTEM(!(s->index = malloc(size))));
    TRY(eh_open_index(s->index, size, file.bytes, file.size));
    return eh_describe(s->index, &s->info);
}

static intptr_t open_newest(store *s) {
    forget_index(s);
    int file = openat(s->folder, INDEX, O_RDONLY | O_CLOEXEC);
    if (file < 0) return errno == ENOENT ? open_index(s, s->base) : STORE_SYSTEM_ERROR;
    struct stat status;
    void *map = fstat(file, &status) ? MAP_FAILED : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    TRY(SYSTEM(map == MAP_FAILED));
    s->compacted = (store_buffer){map, (size_t)status.st_size};
    s->compacted_inode = status.st_ino; /* the map keeps this number from being used again */
    TRY(open_index(s, s->compacted));
    return s->info.origin == s->origin ? 0 : EH_FOREIGN_JOURNAL;
}

static intptr_t attach(store *s, size_t size) {
    intptr_t status = eh_attach_journal(s->index, s->journal.bytes, size, s->overlay.bytes, s->overlay.size, 0);
    if (status == EH_SMALL_BUFFER) {
        TRY(resize(&s->overlay, eh_overlay_size(s->index, s->journal.bytes, size, (int32_t)(size / 128 + 256))));
        status = eh_attach_journal(s->index, s->journal.bytes, size, s->overlay.bytes, s->overlay.size, 0);
    }
    TRY(status);
    return eh_describe(s->index, &s->info);
}

/* The journal is copied, not mapped: a writer may cut its torn tail off at any time. */
static intptr_t read_journal(store *s, size_t size) {
    if (size == 0 && s->info.journal_length == 0) return 0;
    if (size > s->journal.size) TRY(resize(&s->journal, (intptr_t)(size + size / 2)));
    int file = openat(s->folder, JOURNAL, O_RDONLY | O_CLOEXEC);
    TRY(SYSTEM(file < 0 && size > 0));
    size_t known = (size_t)s->info.journal_length <= size ? (size_t)s->info.journal_length : 0;
    ssize_t got = 0;
    while (known < size && (got = pread(file, (char *)s->journal.bytes + known, size - known, (off_t)known)) > 0)
        known += (size_t)got;
    if (file >= 0) close(file);
    TRY(SYSTEM(got < 0));
    return attach(s, known);
}

intptr_t store_refresh(store *s) {
    for (int failures = 0;;) {
        uint64_t inode = stamp(s, INDEX).st_ino;
        intptr_t status = s->index && inode == s->compacted_inode ? 0 : open_newest(s);
        if (status == 0) status = read_journal(s, (size_t)stamp(s, JOURNAL).st_size);
        int was_compacted = stamp(s, INDEX).st_ino != inode || (status == 0 && s->compacted_inode != inode);
        if (status == 0 && !was_compacted) return 0;
        forget_index(s);
        /* A writer that cuts a torn tail off during the read can make a sound journal look damaged, once. */
        if (!was_compacted && ++failures == 2) return status;
    }
}

intptr_t store_open(store *s, const void *base, size_t base_size, const char *changes) {
    *s = (store){.folder = -1, .base = {(void *)base, base_size}};
    TRY(open_index(s, s->base));
    s->origin = s->info.origin;
    TRY(SYSTEM(mkdir(changes, 0777) && errno != EEXIST));
    TRY(SYSTEM((s->folder = open(changes, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0));
    return store_refresh(s);
}

void store_close(store *s) {
    forget_index(s);
    free(s->journal.bytes);
    free(s->overlay.bytes);
    if (s->folder >= 0) close(s->folder);
    *s = (store){.folder = -1};
}

/* ---- Writing, under the folder's lock ---- */

static intptr_t write_record(store *s, int file, store_buffer record) {
    off_t valid_length = s->info.journal_length;
    if (lseek(file, 0, SEEK_END) != valid_length) {
        TRY(SYSTEM(ftruncate(file, valid_length)));
        TRY(sync_file(file)); /* or a crash could leave the new record in front of the old tail */
    }
    TRY(write_at(file, record.bytes, record.size, valid_length));
    TRY(sync_file(file));
    if (valid_length > 0) return 0;
    TRY(SYSTEM(fsync(s->folder))); /* the names of a new journal and of its folder must last too */
    int parent = openat(s->folder, "..", O_RDONLY | O_CLOEXEC);
    TRY(SYSTEM(parent < 0));
    intptr_t status = SYSTEM(fsync(parent));
    close(parent);
    return status;
}

/* On failure the journal is as it was. */
static intptr_t append(store *s, store_buffer record) {
    int file = openat(s->folder, JOURNAL, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    TRY(SYSTEM(file < 0));
    intptr_t status = write_record(s, file, record);
    if (status < 0 && ftruncate(file, s->info.journal_length)) status = STORE_SYSTEM_ERROR;
    close(file);
    TRY(status);
    return store_refresh(s);
}

static intptr_t write_compacted(store *s, int file, store_buffer *plan) {
    TRY(resize(plan, eh_compaction_workspace_size(s->index)));
    intptr_t planned = eh_plan_compaction(s->index, plan->bytes, plan->size);
    TRY(planned);
    /* Take the space first: a full disk under a map would kill the process. */
    static char zeros[1 << 16];
    size_t size = (size_t)planned;
    for (size_t at = 0; at < size; at += sizeof zeros)
        TRY(write_at(file, zeros, size - at < sizeof zeros ? size - at : sizeof zeros, (off_t)at));
    void *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    TRY(SYSTEM(map == MAP_FAILED));
    intptr_t status = eh_compact(s->index, plan->bytes, map, size);
    if (status == 0) status = SYSTEM(msync(map, size, MS_SYNC));
    munmap(map, size);
    TRY(status);
    TRY(sync_file(file));
    TRY(SYSTEM(renameat(s->folder, STAGED, s->folder, INDEX)));
    return SYSTEM(fsync(s->folder));
}

static intptr_t compact(store *s) {
    if (s->info.journal_length) {
        int file = openat(s->folder, STAGED, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        TRY(SYSTEM(file < 0));
        store_buffer plan = {0};
        intptr_t status = write_compacted(s, file, &plan);
        free(plan.bytes);
        close(file);
        if (status < 0) unlinkat(s->folder, STAGED, 0);
        TRY(status);
    }
    TRY(SYSTEM(unlinkat(s->folder, JOURNAL, 0) && errno != ENOENT));
    return store_refresh(s);
}

/* Under a storage limit, compact to make room: before an add, or after a removal, which is never refused. */
static intptr_t commit(store *s, eh_batch *batch, store_buffer *record) {
    TRY(resize(record, eh_record_size(s->index, batch)));
    TRY(eh_make_record(s->index, batch, record->bytes, record->size));
    int64_t stored = (int64_t)s->base.size + (int64_t)s->compacted.size + s->info.journal_length;
    int is_over = s->info.storage_limit && stored + (int64_t)record->size + HEADROOM > s->info.storage_limit;
    if (is_over && batch->action != EH_REMOVE) {
        if (!s->info.journal_length) return STORE_OVER_LIMIT;
        TRY(compact(s));
        return commit(s, batch, record);
    }
    TRY(append(s, *record));
    return is_over ? compact(s) : 0;
}

static intptr_t encode(store *s, eh_batch *batch, const float *vectors, store_buffer *out, store_buffer *workspace) {
    if (batch->count < 1 || batch->count > INTPTR_MAX / s->info.encoded_size) return EH_BAD_ARGUMENT;
    TRY(resize(out, (intptr_t)batch->count * s->info.encoded_size));
    TRY(resize(workspace, eh_workspace_size(s->index, NULL)));
    batch->encoded = out->bytes;
    return eh_encode_items(s->index, EH_VECTORS, vectors, batch->count, out->bytes, workspace->bytes,
                           workspace->size, &batch->failed_row);
}

/* A second writer waits here. The system releases the lock of a process that dies. */
static intptr_t lock(store *s) {
    while (flock(s->folder, LOCK_EX)) TRY(SYSTEM(errno != EINTR));
    unlinkat(s->folder, STAGED, 0); /* left by a compaction that crashed */
    return store_refresh(s);
}

intptr_t store_change(store *s, eh_batch *batch, const float *vectors) {
    store_buffer encoded = {0}, scratch = {0};
    intptr_t status = lock(s);
    if (status == 0 && vectors) status = encode(s, batch, vectors, &encoded, &scratch);
    if (status == 0) status = commit(s, batch, &scratch);
    flock(s->folder, LOCK_UN);
    if (vectors) batch->encoded = NULL;
    free(encoded.bytes);
    free(scratch.bytes);
    return status;
}

intptr_t store_compact(store *s) {
    intptr_t status = lock(s);
    if (status == 0) status = compact(s);
    flock(s->folder, LOCK_UN);
    return status;
}

const char *store_message(intptr_t status) {
    if (status == STORE_OVER_LIMIT) return "this add would pass the bundle's storage limit";
    return status == STORE_SYSTEM_ERROR ? strerror(errno) : eh_message(status);
}
