import static java.nio.file.StandardOpenOption.CREATE_NEW;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import edgehash.Index;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;

/** The script of test_parity.py, through JNI. */
public class Play {
    static final StringBuilder lines = new StringBuilder();

    static void say(List<Index.Hit> hits) {
        for (Index.Hit hit : hits) {
            lines.append(hit.id instanceof Long ? Long.toUnsignedString((Long) hit.id) : hit.id);
            lines.append(" " + Float.floatToIntBits(hit.distance) + " " + Float.floatToIntBits(hit.estimate));
            lines.append(" " + hit.group + " " + hit.payload + "\n");
        }
    }

    static void refused(String reason, Runnable call) {
        try {
            call.run();
        } catch (RuntimeException error) {
            if (error.getMessage().contains(reason)) return;
            throw error;
        }
        throw new AssertionError("not refused: " + reason);
    }

    public static void main(String[] arguments) throws Exception {
        Path folder = Paths.get(arguments[0]);
        // As in an APK, the file lies inside another, aligned to four bytes only.
        byte[] file = Files.readAllBytes(folder.resolve("bundle/index.bin"));
        Files.write(folder.resolve("apk"), ByteBuffer.allocate(4 + file.length).putInt(0).put(file).array());
        Index index = new Index(FileChannel.open(folder.resolve("apk")).map(FileChannel.MapMode.READ_ONLY, 4, file.length));
        index.applyRecords(Files.readAllBytes(folder.resolve("changes/journal.bin")));
        index.verify();

        byte[] stored = Files.readAllBytes(folder.resolve("queries.bin"));
        FloatBuffer numbers = ByteBuffer.wrap(stored).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
        float[][] queries = new float[numbers.capacity() / index.dimensions()][index.dimensions()];
        for (float[] query : queries) numbers.get(query);
        boolean hasText = index.search(queries[0], 1).get(0).id instanceof String;
        List<Object> allowed = new ArrayList<>();
        for (String line : Files.readAllLines(folder.resolve("allowed.txt"))) {
            allowed.add(hasText ? line : (Object) Long.parseUnsignedLong(line));
        }

        Index.Options[] variants = new Index.Options[5];
        for (int i = 0; i < variants.length; i++) variants[i] = new Index.Options();
        variants[1].allow = allowed;
        variants[2].byGroup = true;
        variants[3].probes = variants[3].shortlist = variants[4].probes = -1;
        variants[4].radius = Float.valueOf(arguments[1]);
        for (Index.Options options : variants) {
            System.gc();
            for (float[] query : queries) say(index.search(query, 10, options));
        }
        say(index.searchById(allowed.get(0), 10, variants[0]));

        List<Index.Item> added = new ArrayList<>();
        for (int row = 0; row < queries.length; row++) {
            Index.Item item = new Index.Item(queries[row]);
            item.id = hasText ? "new " + row : (Object) (1_000_000L + row);
            item.group = "asked";
            item.payload = "é" + row;
            added.add(item);
        }
        byte[] record = index.recordAdd(added, false);
        index.applyRecords(record);
        refused("journal is damaged", () -> index.applyRecords(record));
        refused("already in use", () -> index.recordAdd(added, false));
        index.applyRecords(index.recordRemove(allowed.subList(0, 5)));
        for (float[] query : queries) say(index.search(query, 10));
        lines.append("suited " + Math.round(index.suited() * 100.0) + "\n");
        index.compactInto(FileChannel.open(folder.resolve("changes/index.bin"), CREATE_NEW, READ, WRITE));
        System.out.write(lines.toString().getBytes("UTF-8"));
        System.out.flush();

        refused("dimensions, not 2", () -> index.search(new float[2], 10));
        refused("out of range", () -> index.search(queries[0], -1));
        refused("no item has this id", () -> index.searchById(allowed.get(0), 10, variants[0]));
        refused("mapped or direct", () -> new Index(ByteBuffer.wrap(file)));
        refused("not an edgehash index", () -> new Index(ByteBuffer.allocateDirect(4096)));
    }
}
