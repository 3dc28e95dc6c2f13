package ebb;

import static ebb.EbbException.Kind.*;
import static ebb.Fixtures.*;
import static org.junit.jupiter.api.Assertions.*;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** The binding against the real plugin. */
@Timeout(120)
class EngineTest {
    private static final float[] ROWS = {6.1f, 2.8f, 4.7f, 1.2f, 5.7f, 3.8f, 1.7f, 0.3f, 7.7f, 2.6f, 6.9f, 2.3f};
    private static final Map<String, Tensor> FLOWERS = Map.of("input", Tensor.of(ROWS, 3, 4));

    @TempDir
    static Path folder;

    @BeforeAll
    static void writeModels() throws Exception {
        run(folder, fixture("venv/bin/python"), "../tests/api/models.py", folder);
    }

    private static Path model(String name) {
        return folder.resolve(name + ".onnx");
    }

    private static void assertLabels(Outputs outputs) {
        assertArrayEquals(new long[] {1, 0, 2}, outputs.tensor("output_label").toLongArray());
    }

    private static boolean isMapped() throws IOException {
        String maps = Files.readString(Path.of("/proc/self/maps"));
        return maps.contains("libebb.so") || maps.contains("libonnxruntime");
    }

    @Test
    void anIsolatedEngineOutlivesACrashAndTakesProviders() {
        ModelOptions absent = new ModelOptions().provider("absent", Map.of("device_id", "0"));
        try (Engine engine = Engine.start(new EngineOptions())) {
            assertFails(UNSUPPORTED, "isolation", () -> engine.load(IRIS, absent));
        }
        EngineOptions isolated = new EngineOptions().isolation(Isolation.OWN_PROCESS);
        try (Engine engine = Engine.start(isolated)) {
            assertTrue(engine.providers().contains("CPUExecutionProvider"));
            assertFails(UNSUPPORTED, "absent", () -> engine.load(IRIS, absent));
            Model iris = engine.load(IRIS, absent.provider("cpu"));
            assertEquals(List.of("CPUExecutionProvider"), iris.providers());
            Model divide = engine.load(model("divide"));
            Tensor least = Tensor.of(new long[] {Long.MIN_VALUE});
            assertFails(CRASHED, "SIGFPE", () -> divide.run(Map.of("a", least, "b", Tensor.of(new long[] {-1}))));
            assertLabels(iris.run(FLOWERS));
        }
        assertRefused(EbbException.class, "missing", () -> Engine.start(isolated.providerLibrary(model("missing"))));
    }

    @Test
    void closeUnloadsThePluginAndOutputsOutliveIt() throws IOException {
        Engine engine = Engine.start(options());
        Model model = engine.load(IRIS);
        assertEquals("sequence<map<int64, float32>>", model.outputs().get("output_probability"));
        assertEquals(Set.of("input"), model.inputs().keySet());
        assertTrue(engine.runtimeVersion().startsWith("1."));
        Outputs outputs = model.run(FLOWERS);
        assertTrue(isMapped());

        engine.close();
        assertTrue(engine.isPluginUnloaded());
        assertFalse(isMapped());
        assertLabels(outputs);
        Map<?, ?> second = (Map<?, ?>) ((List<?>) outputs.value("output_probability")).get(1);
        assertTrue((Float) second.get(0L) > 0.5f, second.toString());

        assertRefused(IllegalStateException.class, "closed", () -> model.run(FLOWERS));
        assertRefused(IllegalStateException.class, "closed", () -> engine.load(IRIS));
        assertRefused(IllegalStateException.class, "closed", engine::memory);
        model.close();
        engine.close();
    }

    @Test
    void aSnapshotGivesAnOrdinaryEngine() throws IOException {
        List<Progress.Stage> stages = new ArrayList<>();
        ModelOptions snapshot = new ModelOptions().cacheDir(folder.resolve("snapshots")).snapshot(true);
        for (boolean isFirst : List.of(true, false)) {
            stages.clear();
            try (StartedModel started = Engine.startModel(options(), IRIS, snapshot.progress(p -> stages.add(p.stage())))) {
                assertTrue(started.model().isFromSnapshot());
                assertEquals(isFirst, stages.size() > 1);
                assertLabels(started.model().run(FLOWERS));
                assertFalse(started.engine().load(model("double")).isFromSnapshot());
            }
            assertFalse(isMapped());
        }
        assertFails(IO, "missing", () -> Engine.startModel(options(), model("missing"), snapshot));
        snapshot.progress(progress -> {
            throw new ArithmeticException("from the listener");
        });
        assertRefused(ArithmeticException.class, "listener", () -> Engine.startModel(options(), IRIS, snapshot));
        assertFalse(isMapped());
    }

    @Test
    void closingOneModelOrEngineLeavesTheOthers() {
        try (Engine engine = Engine.start(options());
                Model kept = engine.load(IRIS)) {
            Model closed = engine.load(IRIS);
            closed.close();
            assertRefused(IllegalStateException.class, "closed", closed::memory);
            Engine.start(options()).close();
            assertLabels(kept.run(FLOWERS));
        }
    }

    @Test
    void closeRacesWithRuns() throws Exception {
        for (int round = 0; round < 10; round++) {
            Engine engine = Engine.start(options());
            Model model = engine.load(IRIS);
            CountDownLatch started = new CountDownLatch(3);
            List<FutureTask<RuntimeException>> callers = Stream.generate(() -> new FutureTask<>(() ->
                            assertThrows(RuntimeException.class, () -> {
                                assertLabels(model.run(FLOWERS));
                                for (started.countDown(); ; ) {
                                    assertLabels(model.run(FLOWERS));
                                }
                            })))
                    .limit(3)
                    .toList();
            callers.forEach(caller -> new Thread(caller).start());
            started.await();
            engine.close();
            for (FutureTask<RuntimeException> caller : callers) {
                if (!(caller.get() instanceof IllegalStateException)) {
                    assertEquals(CANCELLED, ((EbbException) caller.get()).kind());
                }
            }
            assertFalse(isMapped());
        }
    }

    @Test
    void directBuffersAreReadAndWrittenInPlace() {
        ByteBuffer memory = ByteBuffer.allocateDirect(16).order(ByteOrder.nativeOrder());
        Tensor input = Tensor.wrap(DType.FLOAT32, memory.position(4).limit(8), 1);
        Tensor sum = Tensor.wrap(DType.FLOAT32, memory.limit(12).position(8), 1);
        Map<String, Tensor> inputs = Map.of("a", input, "b", input);
        try (Engine engine = Engine.start(options());
                Model model = engine.load(model("arithmetic"))) {
            memory.putFloat(4, 3);
            Outputs outputs = model.run(inputs, new RunOptions().outputInto("sum", sum).output("product"));
            assertEquals(6, memory.getFloat(8));
            assertSame(sum, outputs.tensor("sum"));
            assertArrayEquals(new float[] {9}, outputs.tensor("product").toFloatArray());
            RunOptions inPlace = new RunOptions().outputInto("sum", input);
            assertFails(INVALID_ARGUMENT, "overlaps", () -> model.run(inputs, inPlace));
            Tensor odd = Tensor.wrap(DType.FLOAT32, memory.position(1).limit(5), 1);
            assertFails(INVALID_ARGUMENT, "multiple of 4", () -> model.run(Map.of("a", odd, "b", odd)));
        }
    }

    @Test
    void everyTypeComesBackTheSame() {
        try (Engine engine = Engine.start(options())) {
            for (DType dtype : DType.values()) {
                // The runtime loads no model with complex numbers.
                if (dtype == DType.STRING || dtype.name().startsWith("COMPLEX")) {
                    continue;
                }
                Model echo = engine.load(model("echo" + dtype.code));
                for (long[] shape : new long[][] {{}, {0, 2}, {3, 3}}) {
                    Tensor sent = Tensor.allocate(dtype, shape);
                    for (ByteBuffer data = sent.data(); data.hasRemaining(); ) {
                        data.put((byte) (1 - data.position() % 2));
                    }
                    Tensor back = echo.run(Map.of("x", sent)).tensor("x");
                    assertEquals(List.of(sent.toString(), sent.data()), List.of(back.toString(), back.data()));
                }
            }
            String[] strings = {"", "a\0b", "\uD83D\uDE42"};
            Outputs outputs = engine.load(model("echo8")).run(Map.of("x", Tensor.of(strings, 3)));
            assertArrayEquals(strings, outputs.tensor("x").toStringArray());
            assertNull(engine.load(model("optional")).run(Map.of()).value("none"));
        }
    }

    @Test
    void optionsShowInTheMemoryFigures() throws IOException {
        FileRegion region = FileRegion.ofZipEntry(zip(folder.resolve("a.zip"), model("double")), "assets/model.onnx");
        try (Engine engine = Engine.start(options().threads(1).memoryLimit(256 << 20))) {
            Memory copied = engine.load(region).memory();
            assertEquals(List.of(0L, 0), List.of(copied.mappedBytes(), copied.threads()));
            assertTrue(copied.weightsBytes() >= 1 << 20 && copied.peakBytes() >= copied.liveBytes());
            Memory mapped = engine.load(region, new ModelOptions().mapWeights(true).threads(2)).memory();
            assertTrue(mapped.mappedBytes() > 0 && mapped.threads() == 1, mapped.toString());
            engine.load(region, new ModelOptions().cacheDir(folder.resolve("cache")));
            assertTrue(Files.isDirectory(folder.resolve("cache")));

            engine.trim();
            Memory all = engine.memory();
            assertEquals(List.of(256L << 20, 0L), List.of(all.limitBytes(), all.cachedBytes()));
            assertEquals(all.liveBytes(), all.weightsBytes() + all.scratchBytes() + all.resultBytes());
            assertTrue(all.liveBytes() <= all.committedBytes() && all.committedBytes() <= all.reservedBytes());
            assertFails(OUT_OF_MEMORY, "limit", () -> engine.load(region, new ModelOptions().memoryLimit(1000)));
        }
    }

    @Test
    void failuresHaveTheirKind() throws IOException {
        Path missing = folder.resolve("missing");
        assertFails(PLUGIN_UNAVAILABLE, "missing", () -> Engine.start(options().plugin(missing)));
        assertFails(RUNTIME_UNAVAILABLE, "missing", () -> Engine.start(options().runtime(missing)));
        assertFalse(isMapped());
        try (Engine engine = Engine.start(options())) {
            assertFails(IO, "missing", () -> engine.load(missing));
            assertFails(IO, "missing", () -> engine.load(new FileRegion(missing, 0, 1)));
            assertFails(INVALID_MODEL, "", () -> engine.load(Path.of("pom.xml")));
            Model gather = engine.load(model("gather"));
            assertFails(INVALID_ARGUMENT, "int64", () -> gather.run(Map.of("i", Tensor.of(new float[1]))));
            assertFails(RUN_FAILED, "Gather", () -> gather.run(Map.of("i", Tensor.of(new long[] {5}))));
            Map<String, Tensor> endless = Map.of("n", Tensor.of(new long[] {Long.MAX_VALUE}));
            RunOptions brief = new RunOptions().timeout(Duration.ofMillis(10));
            assertFails(TIMED_OUT, "", () -> engine.load(model("count")).run(endless, brief));
        }
    }

    @Test
    void badTensorsAreRefused() {
        Class<IllegalArgumentException> bad = IllegalArgumentException.class;
        assertRefused(bad, "direct", () -> Tensor.wrap(DType.UINT8, ByteBuffer.allocate(1), 1));
        assertRefused(bad, "nativeOrder", () -> Tensor.wrap(DType.INT32, ByteBuffer.allocateDirect(4), 1));
        assertRefused(bad, "needs 2 bytes", () -> Tensor.wrap(DType.INT4, ByteBuffer.allocateDirect(1), 3));
        assertRefused(bad, "needs 6 elements", () -> Tensor.of(new float[5], 2, 3));
        assertRefused(bad, "negative", () -> Tensor.allocate(DType.INT8, -1));
        assertRefused(bad, "2 GiB", () -> Tensor.allocate(DType.INT8, 1L << 32, 1L << 32));
        assertRefused(bad, "not FLOAT32", () -> Tensor.of(new long[1]).toFloatArray());
        Tensor readOnly = Tensor.wrap(DType.UINT8, ByteBuffer.allocateDirect(1).asReadOnlyBuffer());
        assertRefused(bad, "read-only", () -> new RunOptions().outputInto("y", readOnly));
    }
}
