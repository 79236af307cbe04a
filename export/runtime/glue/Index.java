package edgehash;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;

/**
 * An open index.bin. Calls on one Index take turns; for parallel searches, open several over one buffer.
 * An id is a String, or a Long that is read as unsigned. The offsets below are those of edgehash.h.
 */
public final class Index {
    static {
        System.loadLibrary("edgehash");
    }

    /** A refusal by the runtime. The status is one of the EH_* values of edgehash.h. */
    public static final class Failure extends RuntimeException {
        private static final long serialVersionUID = 1;
        public final int status;

        Failure(int status) {
            super(message(status));
            this.status = status;
        }
    }

    public static final class Hit {
        public final Object id;
        public final float distance, estimate;
        public final String group, payload;

        Hit(Object id, float distance, float estimate, Object group, Object payload) {
            this.id = id;
            this.distance = distance;
            this.estimate = estimate;
            this.group = (String) group;
            this.payload = (String) payload;
        }
    }

    /** As in eh_request. The defaults suit most searches. */
    public static final class Options {
        /** Search only among these ids. */
        public Collection<?> allow;
        public Float radius;
        public boolean byGroup;
        public int probes, shortlist;
    }

    /** An item to add. Without ids, a batch counts on from {@link #nextId}. */
    public static final class Item {
        public final float[] vector;
        public Object id;
        public String group, payload;

        public Item(float[] vector) {
            this.vector = vector;
        }
    }

    private static final int VECTORS = 0, ITEMS = 2, ADD = 0, REPLACE = 1, REMOVE = 2, NUMBER = -1;
    private static final int SMALL_BUFFER = -2, DAMAGED_JOURNAL = -12, VALUE_BYTES = 16, HIT_BYTES = 24;

    // The runtime holds the addresses of these, so they must stay reachable.
    private final ByteBuffer file, index, info = allocate(120);
    private ByteBuffer journal = allocate(8), overlay = allocate(8), scratch = allocate(8);
    private final List<ByteBuffer> outgrown = new ArrayList<>();

    /** Open a mapped or direct buffer, from its position to its limit, and run the self-test. */
    public Index(ByteBuffer mapped) {
        if (!mapped.isDirect()) throw new IllegalArgumentException("the buffer must be mapped or direct");
        file = mapped.slice();
        index = allocate(indexSize(file.capacity()));
        check(openIndex(index, file));
        check(describe(index, info));
        check(selfTest(index, take(workspaceSize(index, null))));
    }

    public synchronized long size() { return info.getLong(0); }
    public synchronized long journalLength() { return info.getLong(24); }
    public synchronized long nextId() { return info.getLong(48); }
    public synchronized int dimensions() { return info.getInt(68); }
    public synchronized float drift() { return info.getFloat(112); }
    public synchronized float suited() { return info.getFloat(116); }
    public synchronized String embedder() { return (String) value(info, 32); }

    /** Check the whole file now. Otherwise each block is checked when it is first read. */
    public synchronized void verify() { check(verifyFile(index)); }

    public List<Hit> search(float[] query, int k) { return search(query, k, new Options()); }

    public synchronized List<Hit> search(float[] query, int k, Options options) {
        startCall();
        return hits(VECTORS, vectors(Collections.singletonList(new Item(query))), k, options);
    }

    /** The neighbours of a stored item, itself included. */
    public synchronized List<Hit> searchById(Object id, int k, Options options) {
        startCall();
        return hits(ITEMS, items(Collections.singletonList(id)), k, options);
    }

    /** The journal record that adds these items. Store it at {@link #journalLength}, then apply it. */
    public synchronized byte[] recordAdd(List<Item> items, boolean replace) {
        startCall();
        List<Object> ids = new ArrayList<>(), groups = new ArrayList<>(), payloads = new ArrayList<>();
        for (Item item : items) {
            if (item.id != null) ids.add(item.id);
            groups.add(item.group == null ? "" : item.group);
            payloads.add(item.payload == null ? "" : item.payload);
        }
        if (!ids.isEmpty() && ids.size() != items.size()) {
            throw new IllegalArgumentException("give an id to every item of a batch, or to none");
        }
        ByteBuffer encoded = take((long) items.size() * info.getInt(108));
        check(encodeItems(index, vectors(items), items.size(), encoded, take(workspaceSize(index, null))));
        ByteBuffer named = ids.isEmpty() ? null : values(ids);
        return record(replace ? REPLACE : ADD, items.size(), encoded, named, values(groups), values(payloads));
    }

    public synchronized byte[] recordRemove(Collection<?> ids) {
        startCall();
        return record(REMOVE, ids.size(), null, values(ids), null, null);
    }

    /** Apply the next record, or right after opening, the whole stored journal. A torn tail is left out. */
    public synchronized void applyRecords(byte[] records) {
        int known = (int) journalLength(), size = known + records.length;
        if (size > journal.capacity()) {
            ByteBuffer previous = journal.duplicate();
            previous.position(0).limit(known);
            journal = allocate(size + size / 2L).put(previous);
        }
        journal.position(known);
        journal.put(records);
        long status = attachJournal(index, journal, size, overlay);
        if (status == SMALL_BUFFER) {
            overlay = allocate(overlaySize(index, journal, size, size / 128 + 256));
            status = attachJournal(index, journal, size, overlay);
        }
        describe(index, info);
        if (check(status) < size && known > 0) throw new Failure(DAMAGED_JOURNAL); // made for another length
    }

    /** Write a new index.bin that has the journal merged in, to an empty file that is open to read and write. */
    public synchronized void compactInto(FileChannel out) throws IOException {
        ByteBuffer plan = allocate(compactionWorkspaceSize(index)), zeros = ByteBuffer.allocate(1 << 16);
        long size = check(planCompaction(index, plan));
        // Take the space first: a full disk under a map would kill the process.
        for (long at = 0; at < size; at += out.write(zeros, at)) {
            zeros.clear().limit((int) Math.min(size - at, zeros.capacity()));
        }
        MappedByteBuffer map = out.map(FileChannel.MapMode.READ_WRITE, 0, size);
        check(writeCompacted(index, plan, map));
        map.force();
        out.force(true);
    }

    private List<Hit> hits(int kind, ByteBuffer query, int k, Options options) {
        k = (int) Math.min(k, Math.max(size(), 1));
        ByteBuffer found = take((long) Math.max(k, 0) * HIT_BYTES), filter = null;
        if (options.allow != null) {
            filter = take(filterSize(index));
            check(makeFilter(index, items(options.allow), options.allow.size(), filter));
        }
        ByteBuffer request = take(72);
        request.putLong(address(query)).putLong(0).putLong(address(filter)).putLong(address(found));
        request.putInt(kind).putInt(1).putInt(k).putInt(options.probes).putInt(options.shortlist);
        request.putInt(options.byGroup ? 1 : 0).putInt(options.radius == null ? 0 : 1);
        request.putFloat(options.radius == null ? 0 : options.radius);
        int count = (int) check(runSearch(index, request, take(workspaceSize(index, request))));

        ByteBuffer items = take(4L * count);
        for (int i = 0; i < count; i++) items.putInt(found.getInt(HIT_BYTES * i + 8));
        ByteBuffer[] columns = new ByteBuffer[3];
        for (int column = 0; column < 3; column++) {
            columns[column] = take((long) VALUE_BYTES * count);
            check(readValues(index, column, items, count, columns[column]));
        }
        List<Hit> hits = new ArrayList<>(count);
        for (int i = 0, at = 0; i < count; i++, at += VALUE_BYTES) {
            float distance = found.getFloat(HIT_BYTES * i + 12), estimate = found.getFloat(HIT_BYTES * i + 16);
            hits.add(new Hit(value(columns[0], at), distance, estimate, value(columns[1], at), value(columns[2], at)));
        }
        return hits;
    }

    private byte[] record(int action, int count, ByteBuffer... arrays) {
        ByteBuffer batch = take(48);
        for (ByteBuffer array : arrays) batch.putLong(address(array));
        batch.putInt(action).putInt(count);
        ByteBuffer record = take(recordSize(index, batch));
        byte[] bytes = new byte[(int) check(makeRecord(index, batch, record))];
        record.get(bytes);
        return bytes;
    }

    private ByteBuffer vectors(List<Item> items) {
        ByteBuffer rows = take(4L * dimensions() * items.size());
        for (Item item : items) {
            if (item.vector.length != dimensions()) {
                throw new IllegalArgumentException(
                        "this index takes vectors of " + dimensions() + " dimensions, not " + item.vector.length);
            }
            for (float number : item.vector) rows.putFloat(number);
        }
        return rows;
    }

    private ByteBuffer items(Collection<?> ids) {
        ByteBuffer items = take(4L * ids.size());
        check(findItems(index, values(ids), ids.size(), items));
        return items;
    }

    private ByteBuffer values(Collection<?> given) {
        ByteBuffer values = take((long) VALUE_BYTES * given.size());
        for (Object one : given) {
            if (one instanceof String) {
                byte[] text = ((String) one).getBytes(StandardCharsets.UTF_8);
                values.putLong(address(take(text.length).put(text))).putLong(text.length);
            } else if (one instanceof Long || one instanceof Integer) {
                values.putLong(((Number) one).longValue()).putLong(NUMBER);
            } else {
                throw new IllegalArgumentException("an id is a Long or a String, not " + one);
            }
        }
        return values;
    }

    private static Object value(ByteBuffer values, int at) {
        long number = values.getLong(at), length = values.getLong(at + 8);
        if (length == NUMBER) return number;
        return length == 0 ? "" : StandardCharsets.UTF_8.decode(view(number, length)).toString();
    }

    private void startCall() {
        outgrown.clear();
        scratch.clear();
    }

    /** Memory that lasts until the next call. */
    private ByteBuffer take(long size) {
        long padded = (check(size) + 7) & -8;
        if (padded > scratch.remaining()) {
            outgrown.add(scratch);
            scratch = allocate(padded + 2L * scratch.capacity());
        }
        ByteBuffer part = scratch.slice();
        part.limit((int) size);
        scratch.position(scratch.position() + (int) padded);
        return part.slice().order(ByteOrder.LITTLE_ENDIAN);
    }

    private static ByteBuffer allocate(long size) {
        if (check(size) > Integer.MAX_VALUE) throw new OutOfMemoryError("a buffer of " + size + " bytes");
        return ByteBuffer.allocateDirect((int) size).order(ByteOrder.LITTLE_ENDIAN);
    }

    private static long check(long result) {
        if (result < 0) throw new Failure((int) result);
        return result;
    }

    private static native long address(ByteBuffer buffer);
    private static native ByteBuffer view(long address, long size);
    private static native String message(int status);
    private static native long indexSize(int fileSize);
    private static native long openIndex(ByteBuffer index, ByteBuffer file);
    private static native long describe(ByteBuffer index, ByteBuffer info);
    private static native long verifyFile(ByteBuffer index);
    private static native long selfTest(ByteBuffer index, ByteBuffer workspace);
    private static native long workspaceSize(ByteBuffer index, ByteBuffer request);
    private static native long runSearch(ByteBuffer index, ByteBuffer request, ByteBuffer workspace);
    private static native long filterSize(ByteBuffer index);
    private static native long makeFilter(ByteBuffer index, ByteBuffer items, int count, ByteBuffer filter);
    private static native long findItems(ByteBuffer index, ByteBuffer ids, int count, ByteBuffer items);
    private static native long readValues(ByteBuffer index, int column, ByteBuffer items, int count, ByteBuffer values);
    private static native long overlaySize(ByteBuffer index, ByteBuffer journal, int size, int spare);
    private static native long attachJournal(ByteBuffer index, ByteBuffer journal, int size, ByteBuffer overlay);
    private static native long encodeItems(
            ByteBuffer index, ByteBuffer vectors, int count, ByteBuffer encoded, ByteBuffer workspace);
    private static native long recordSize(ByteBuffer index, ByteBuffer batch);
    private static native long makeRecord(ByteBuffer index, ByteBuffer batch, ByteBuffer record);
    private static native long compactionWorkspaceSize(ByteBuffer index);
    private static native long planCompaction(ByteBuffer index, ByteBuffer workspace);
    private static native long writeCompacted(ByteBuffer index, ByteBuffer workspace, ByteBuffer file);
}
