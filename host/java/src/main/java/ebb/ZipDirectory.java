package ebb;

import java.io.IOException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.zip.ZipException;

/** Finds where an entry's bytes lie in a zip file, which {@code java.util.zip} does not tell. */
final class ZipDirectory {
    // Each record's signature, and the size of its fixed part.
    private static final int END = 0x06054b50, END_SIZE = 22;
    private static final int LOCATOR64 = 0x07064b50, LOCATOR64_SIZE = 20;
    private static final int END64 = 0x06064b50, END64_SIZE = 56;
    private static final int ENTRY = 0x02014b50, ENTRY_SIZE = 46;
    private static final int LOCAL = 0x04034b50, LOCAL_SIZE = 30;

    private static final int MAX_COMMENT = 0xffff;
    private static final int ZIP64_EXTRA = 1;
    /** In a 32-bit field: the real number is in the zip64 extra field. */
    private static final long WIDE = 0xffffffffL;

    private final Path path;
    private final FileChannel file;

    private ZipDirectory(Path path, FileChannel file) {
        this.path = path;
        this.file = file;
    }

    static FileRegion find(Path path, String name) throws IOException {
        try (FileChannel file = FileChannel.open(path)) {
            return new ZipDirectory(path, file).find(name);
        } catch (BufferUnderflowException error) {
            throw new ZipException(path + " is damaged: a zip64 field is cut short");
        }
    }

    private FileRegion find(String name) throws IOException {
        long end = findEnd();
        ByteBuffer summary = read(end, END_SIZE);
        long size = u32(summary, 12);
        long claimedStart = u32(summary, 16);
        if (end >= LOCATOR64_SIZE + END64_SIZE && read(end - LOCATOR64_SIZE, 4).getInt() == LOCATOR64) {
            end -= LOCATOR64_SIZE + END64_SIZE;
            summary = record(end, END64, END64_SIZE);
            size = summary.getLong(40);
            claimedStart = summary.getLong(48);
        }
        // An executable jar has a script in front, which its offsets do not count.
        long prefix = end - size - claimedStart;

        ByteBuffer wanted = StandardCharsets.UTF_8.encode(name);
        for (long at = end - size; at < end; ) {
            ByteBuffer entry = record(at, ENTRY, ENTRY_SIZE);
            int nameSize = u16(entry, 28);
            int extraSize = u16(entry, 30);
            at += ENTRY_SIZE;
            if (nameSize == wanted.remaining() && read(at, nameSize).equals(wanted)) {
                return region(name, entry, read(at + nameSize, extraSize), prefix);
            }
            at += nameSize + extraSize + u16(entry, 32);
        }
        throw refusal("has no entry \"" + name + "\"");
    }

    private long findEnd() throws IOException {
        long start = Math.max(0, file.size() - END_SIZE - MAX_COMMENT);
        ByteBuffer tail = read(start, (int) (file.size() - start));
        for (int at = tail.limit() - END_SIZE; at >= 0; at--) {
            if (tail.getInt(at) == END && at + END_SIZE + u16(tail, at + 20) <= tail.limit()) {
                return start + at;
            }
        }
        throw refusal("is not a zip file, or is truncated");
    }

    private FileRegion region(String name, ByteBuffer entry, ByteBuffer extra, long prefix) throws IOException {
        if ((u16(entry, 8) & 1) != 0 || u16(entry, 10) != 0) {
            throw refusal("holds \"" + name + "\" compressed or encrypted; store it as it is, with zip -0");
        }
        // The size, the compressed size and the local header's offset, in the order of the zip64 field.
        long[] numbers = {u32(entry, 24), u32(entry, 20), u32(entry, 42)};
        ByteBuffer wide = zip64Field(extra);
        for (int i = 0; i < numbers.length; i++) {
            if (numbers[i] == WIDE) {
                numbers[i] = wide.getLong();
            }
        }
        long header = prefix + numbers[2];
        ByteBuffer local = record(header, LOCAL, LOCAL_SIZE);
        long offset = header + LOCAL_SIZE + u16(local, 26) + u16(local, 28);
        if (numbers[0] == 0) {
            throw refusal("has an empty entry \"" + name + "\"");
        }
        checkInside(offset, numbers[0]);
        return new FileRegion(path, offset, numbers[0]);
    }

    /** Leaves the buffer at the field's content, or at its end if there is no such field. */
    private static ByteBuffer zip64Field(ByteBuffer extra) {
        for (int at = 0; at + 4 <= extra.limit(); at += 4 + u16(extra, at + 2)) {
            if (u16(extra, at) == ZIP64_EXTRA) {
                return extra.position(at + 4);
            }
        }
        return extra.position(extra.limit());
    }

    private ByteBuffer record(long offset, int signature, int size) throws IOException {
        ByteBuffer record = read(offset, size);
        if (record.getInt(0) != signature) {
            throw refusal("is damaged: there is no record at byte " + offset);
        }
        return record;
    }

    private ByteBuffer read(long offset, int size) throws IOException {
        checkInside(offset, size);
        ByteBuffer bytes = ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
        while (bytes.hasRemaining()) {
            if (file.read(bytes, offset + bytes.position()) < 0) {
                throw refusal("shrank while it was read");
            }
        }
        return bytes.flip();
    }

    private void checkInside(long offset, long size) throws IOException {
        if (offset < 0 || size < 0 || size > file.size() - offset) {
            throw refusal("is damaged: " + size + " bytes at byte " + offset + " lie outside it");
        }
    }

    private ZipException refusal(String problem) {
        return new ZipException(path + " " + problem);
    }

    private static int u16(ByteBuffer bytes, int at) {
        return Short.toUnsignedInt(bytes.getShort(at));
    }

    private static long u32(ByteBuffer bytes, int at) {
        return Integer.toUnsignedLong(bytes.getInt(at));
    }
}
