/* The native methods of Index.java. Each passes direct buffers, as address and size, to one runtime function.
 *
 * This needs neither jni.h nor a C library, so it links for Android without the NDK. The four JNI functions
 * that it calls are found at the table positions that the JNI specification gives them. */
#include "edgehash.h"

typedef void (*const *jni)(void);
typedef void *object;

#define JNI(position, result, ...) ((result(*)(jni *, __VA_ARGS__))(*env)[position])
#define NewStringUTF JNI(167, object, const char *)
#define NewDirectByteBuffer JNI(229, object, void *, int64_t)
#define GetDirectBufferAddress JNI(230, void *, object)
#define GetDirectBufferCapacity JNI(231, int64_t, object)

#define AT(buffer) ((buffer) ? GetDirectBufferAddress(env, buffer) : NULL)
#define SIZED(buffer) AT(buffer), (size_t)GetDirectBufferCapacity(env, buffer)
#define NATIVE(result, name, ...) result Java_edgehash_Index_##name(jni *env, object type, __VA_ARGS__)

NATIVE(int64_t, address, object buffer) { return (int64_t)(uintptr_t)AT(buffer); }

NATIVE(object, view, int64_t address, int64_t size) {
    return NewDirectByteBuffer(env, (void *)(uintptr_t)address, size);
}

NATIVE(object, message, int32_t status) { return NewStringUTF(env, eh_message(status)); }

NATIVE(int64_t, indexSize, int32_t file_size) { return eh_index_size((size_t)file_size); }

NATIVE(int64_t, openIndex, object index, object file) { return eh_open_index(SIZED(index), SIZED(file)); }

NATIVE(int64_t, describe, object index, object info) { return eh_describe(AT(index), AT(info)); }

NATIVE(int64_t, verifyFile, object index) { return eh_verify(AT(index)); }

NATIVE(int64_t, selfTest, object index, object workspace) { return eh_self_test(AT(index), SIZED(workspace)); }

NATIVE(int64_t, workspaceSize, object index, object request) { return eh_workspace_size(AT(index), AT(request)); }

NATIVE(int64_t, runSearch, object index, object request, object workspace) {
    return eh_search(AT(index), AT(request), SIZED(workspace));
}

NATIVE(int64_t, filterSize, object index) { return eh_filter_size(AT(index)); }

NATIVE(int64_t, makeFilter, object index, object items, int32_t count, object filter) {
    return eh_make_filter(AT(index), AT(items), count, SIZED(filter));
}

NATIVE(int64_t, findItems, object index, object ids, int32_t count, object items) {
    return eh_find_items(AT(index), AT(ids), count, AT(items));
}

NATIVE(int64_t, readValues, object index, int32_t column, object items, int32_t count, object values) {
    return eh_read_values(AT(index), column, AT(items), count, AT(values));
}

NATIVE(int64_t, overlaySize, object index, object journal, int32_t size, int32_t spare) {
    return eh_overlay_size(AT(index), AT(journal), (size_t)size, spare);
}

NATIVE(int64_t, attachJournal, object index, object journal, int32_t size, object overlay) {
    return eh_attach_journal(AT(index), AT(journal), (size_t)size, SIZED(overlay), 0);
}

NATIVE(int64_t, encodeItems, object index, object vectors, int32_t count, object encoded, object workspace) {
    return eh_encode_items(AT(index), EH_VECTORS, AT(vectors), count, AT(encoded), SIZED(workspace), NULL);
}

NATIVE(int64_t, recordSize, object index, object batch) { return eh_record_size(AT(index), AT(batch)); }

NATIVE(int64_t, makeRecord, object index, object batch, object record) {
    return eh_make_record(AT(index), AT(batch), SIZED(record));
}

NATIVE(int64_t, compactionWorkspaceSize, object index) { return eh_compaction_workspace_size(AT(index)); }

NATIVE(int64_t, planCompaction, object index, object workspace) {
    return eh_plan_compaction(AT(index), SIZED(workspace));
}

NATIVE(int64_t, writeCompacted, object index, object workspace, object file) {
    return eh_compact(AT(index), AT(workspace), SIZED(file));
}
