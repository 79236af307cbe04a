/* Durable changes beside a read-only bundle, for any POSIX system. The edgehash Python package follows the same
 * protocol, so both can write to one folder of changes at once.
 *
 * Use one store from one thread at a time. Functions return 0 or a negative status. */
#ifndef STORE_H
#define STORE_H

#include "edgehash.h"

enum { STORE_SYSTEM_ERROR = -100 /* see errno */, STORE_OVER_LIMIT = -101 };

typedef struct {
    void *bytes;
    size_t size;
} store_buffer;

typedef struct {
    eh_index *index; /* search this. Any store_ call may replace it, and a failed refresh leaves NULL */
    eh_info info;

    int folder;                       /* of the changes */
    store_buffer base, compacted;     /* maps; a compacted file takes the base's place */
    uint64_t origin, compacted_inode; /* the inode is 0 while there is no such file */
    store_buffer journal, overlay;
} store;

/* `base` is the bundle's index.bin in memory, and must stay there. `changes` is a folder for this store alone,
 * and is made if it is missing. Close the store even if this fails. */
intptr_t store_open(store *, const void *base, size_t base_size, const char *changes);
void store_close(store *);

/* Catch up with other writers. It takes no lock, and never sees half a change. */
intptr_t store_refresh(store *);

/* Encode the batch's vectors (NULL for EH_REMOVE) and make the change. Once this returns 0, no crash undoes it. */
intptr_t store_change(store *, eh_batch *, const float *vectors);

/* Fold the journal into a new index file, which holds no trace of removed items. */
intptr_t store_compact(store *);

const char *store_message(intptr_t status);

#endif
