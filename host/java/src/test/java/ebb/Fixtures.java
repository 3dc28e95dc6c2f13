package ebb;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.function.Executable;

/** What the tests share. Maven runs them in the folder of pom.xml. */
final class Fixtures {
    static final Path IRIS = Path.of("../cli/assets/iris.onnx");

    private Fixtures() {}

    static Path fixture(String name) {
        return Path.of(Objects.requireNonNull(System.getenv("EBB_FIXTURES"), "run scripts/test-java"), name);
    }

    /** Maven runs the tests a second time, with every engine isolated. */
    static EngineOptions options() {
        return new EngineOptions().isolation(Isolation.valueOf(System.getProperty("ebb.test.isolation", "IN_PROCESS")));
    }

    /** Runs a program to its end, requires success, and gives what it printed. */
    static String run(Path folder, Object... words) throws Exception {
        List<String> command = List.of(words).stream().map(Object::toString).toList();
        Path log = folder.resolve("output.txt");
        Process process = new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile()).start();
        if (!process.waitFor(3, TimeUnit.MINUTES)) {
            process.destroyForcibly().waitFor();
        }
        String output = Files.readString(log);
        assertEquals(0, process.exitValue(), command + "\n" + output);
        return output;
    }

    /** Writes a zip file that holds a compressed note, then the model stored as "assets/model.onnx". */
    static Path zip(Path zip, Path model) throws IOException {
        ZipEntry entry = new ZipEntry("assets/model.onnx");
        entry.setMethod(ZipEntry.STORED);
        try (CheckedInputStream bytes = new CheckedInputStream(Files.newInputStream(model), new CRC32())) {
            entry.setSize(bytes.transferTo(OutputStream.nullOutputStream()));
            entry.setCrc(bytes.getChecksum().getValue());
        }
        try (ZipOutputStream out = new ZipOutputStream(Files.newOutputStream(zip));
                InputStream bytes = Files.newInputStream(model)) {
            out.setComment("a comment");
            out.putNextEntry(new ZipEntry("note.txt"));
            out.write(new byte[99]);
            out.putNextEntry(entry);
            bytes.transferTo(out);
        }
        return zip;
    }

    static <T extends Throwable> T assertRefused(Class<T> type, String words, Executable call) {
        T error = assertThrows(type, call);
        assertTrue(error.getMessage().contains(words), error.getMessage());
        return error;
    }

    static void assertFails(EbbException.Kind kind, String words, Executable call) {
        assertEquals(kind, assertRefused(EbbException.class, words, call).kind());
    }
}
