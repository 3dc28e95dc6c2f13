package ebb;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Objects;

/**
 * A part of a file that holds a model.
 *
 * @param file the file
 * @param offset where the model starts, which needs no alignment
 * @param length the model's size in bytes
 */
public record FileRegion(Path file, long offset, long length) {
    /** Refuses a negative offset, and a length that is not positive. */
    public FileRegion {
        Objects.requireNonNull(file, "file");
        Native.notNegative("offset", offset);
        if (length <= 0) {
            throw new IllegalArgumentException("length must be positive, and is " + length);
        }
    }

    /**
     * Finds an entry of a zip or jar file. It must be stored with no compression, as by {@code zip -0}.
     *
     * @throws IOException if the file is not a zip file, or the entry is missing, empty, compressed or encrypted
     */
    public static FileRegion ofZipEntry(Path zip, String name) throws IOException {
        return ZipDirectory.find(zip, name);
    }
}
