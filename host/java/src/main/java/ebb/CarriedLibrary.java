package ebb;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** Loads the native library that a jar carries. An Android app has it among its own, and never comes here. */
final class CarriedLibrary {
    private CarriedLibrary() {}

    static void load(InputStream library) throws IOException {
        Path copy = Files.createTempFile("libebb_jni", ".so").toAbsolutePath();
        try {
            try (OutputStream file = Files.newOutputStream(copy)) {
                byte[] buffer = new byte[1 << 16];
                for (int count; (count = library.read(buffer)) >= 0; ) {
                    file.write(buffer, 0, count);
                }
            }
            System.load(copy.toString());
        } finally {
            Files.delete(copy);
        }
    }
}
