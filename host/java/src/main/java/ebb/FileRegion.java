package ebb;

import java.io.IOException;
import java.nio.file.AccessMode;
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
     * @throws EbbException if the native library cannot be loaded
     */
    public static FileRegion ofZipEntry(Path zip, String name) throws IOException {
        // Gives the usual exceptions for a file that is missing or not readable.
        zip.getFileSystem().provider().checkAccess(zip, AccessMode.READ);
        Native.loadLibrary();
        long[] offsetAndLength = Native.findZipEntry(Native.text(zip), Objects.requireNonNull(name, "name"));
        return new FileRegion(zip, offsetAndLength[0], offsetAndLength[1]);
    }
}
