package ebb;

import static ebb.Fixtures.*;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A JVM with a 32 MiB heap speaks with a 326 MB model from inside a zip file, and gets its memory back. */
class SmallHeapTest {
    @Test
    void kokoroComesAndGoes(@TempDir Path folder) throws Exception {
        Path zip = zip(folder.resolve("app.zip"), fixture("models/kokoro.onnx"));
        Path java = Path.of(System.getProperty("java.home"), "bin/java");
        String classes = "target/classes:target/test-classes";
        for (boolean map : new boolean[] {false, true}) {
            String output = run(folder, java, "-Xmx32m", "-cp", classes, App.class.getName(), zip, map);
            System.out.print("mapWeights=" + map + ", RSS in KiB before, loaded and after: " + output);
            String[] kib = output.strip().split(" ");
            long before = Long.parseLong(kib[0]);
            assertTrue(Long.parseLong(kib[1]) - before > 100 << 10, output);
            assertTrue(Long.parseLong(kib[2]) - before <= 16 << 10, output);
        }
    }

    /** Takes its baseline before it touches any class of Ebb's. */
    static final class App {
        public static void main(String[] arguments) throws IOException {
            long before = residentKib();
            long loaded;
            float[] audio;
            ModelOptions options = new ModelOptions().mapWeights(Boolean.parseBoolean(arguments[1]));
            FileRegion region = FileRegion.ofZipEntry(Path.of(arguments[0]), "assets/model.onnx");
            try (Engine engine = Engine.start();
                    Model model = engine.load(region, options)) {
                Outputs outputs = model.run(Map.of(
                        "input_ids", Tensor.of(new long[] {0, 50, 83, 54, 156, 0}, 1, 6),
                        "style", Tensor.allocate(DType.FLOAT32, 1, 256),
                        "speed", Tensor.of(new float[] {1}, 1)));
                audio = outputs.tensor("waveform").toFloatArray();
                loaded = residentKib();
            }
            long after = residentKib();

            float loudest = 0;
            for (float sample : audio) {
                loudest = Math.max(loudest, Math.abs(sample));
            }
            if (audio.length < 2400 || !(loudest > 0.001) || Float.isInfinite(loudest)) {
                throw new AssertionError(audio.length + " samples, the loudest " + loudest);
            }
            System.out.println(before + " " + loaded + " " + after);
        }

        private static long residentKib() throws IOException {
            String status = Files.readString(Path.of("/proc/self/status"));
            int start = status.indexOf("VmRSS:") + "VmRSS:".length();
            return Long.parseLong(status.substring(start, status.indexOf("kB", start)).strip());
        }
    }
}
