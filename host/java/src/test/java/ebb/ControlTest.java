package ebb;

import static ebb.EbbException.Kind.*;
import static ebb.Fixtures.*;
import static org.junit.jupiter.api.Assertions.*;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Progress, cancellation, kept outputs, settings, adapters and shared engines. */
@Timeout(120)
class ControlTest {
    private static final Tensor ONE = Tensor.of(new float[] {1}, 1);

    @TempDir
    static Path folder;

    private final Engine engine = Engine.start(options());

    @BeforeAll
    static void writeModels() throws Exception {
        run(folder, fixture("venv/bin/python"), "../tests/api/models.py", folder);
    }

    @AfterEach
    void close() {
        engine.close();
        assertTrue(engine.isPluginUnloaded());
    }

    private static Path model(String name) {
        return folder.resolve(name + ".onnx");
    }

    @Test
    void progressGoesForwardAndEndsWithReady() {
        List<Progress> events = new ArrayList<>();
        engine.load(model("double"), new ModelOptions().progress(events::add));
        List<Progress.Stage> stages = events.stream().map(Progress::stage).toList();
        assertEquals(stages.stream().sorted().toList(), stages);
        assertEquals(Progress.Stage.READY, stages.get(stages.size() - 1));
        assertTrue(events.stream().anyMatch(event -> event.doneBytes() >= 1 << 20), events.toString());
        assertTrue(events.stream().allMatch(event -> event.doneBytes() <= event.totalBytes()));
    }

    @Test
    void aListenerCancelsItsLoad() {
        try (CancelToken token = engine.cancelToken()) {
            ModelOptions options = new ModelOptions().token(token).progress(event -> token.cancel());
            assertFails(CANCELLED, "cancelled", () -> engine.load(model("double"), options));
        }
        assertEquals(1, engine.load(model("double")).inputs().size());
    }

    @Test
    void whatAListenerThrowsEndsTheLoadAndLeavesNoModel() {
        engine.load(model("triple"));
        long before = engine.memory().liveBytes();
        ModelOptions options = new ModelOptions().progress(event -> {
            throw new ArithmeticException("from the listener");
        });
        assertRefused(ArithmeticException.class, "from the listener", () -> engine.load(model("double"), options));
        assertTrue(engine.memory().liveBytes() < before + (1 << 20));
    }

    @Test
    void aListenerCannotCloseOrCall() {
        Model other = engine.load(model("adaptable"));
        for (Runnable call : List.<Runnable>of(engine::close, other::close, engine::trim)) {
            ModelOptions options = new ModelOptions().progress(event -> call.run());
            assertFails(BUSY, "", () -> engine.load(model("double"), options));
        }
        assertArrayEquals(new float[] {1}, other.run(Map.of("x", ONE)).tensor("y").toFloatArray());
    }

    @Test
    void aTokenStopsARunFromAnotherThread() {
        Model count = engine.load(model("count"));
        CancelToken token = engine.cancelToken();
        RunOptions options = new RunOptions().token(token);
        CompletableFuture.delayedExecutor(50, TimeUnit.MILLISECONDS).execute(token::cancel);
        Map<String, Tensor> endless = Map.of("n", Tensor.of(new long[] {Long.MAX_VALUE}));
        assertFails(CANCELLED, "cancelled", () -> count.run(endless, options));

        token.close();
        token.cancel();
        assertRefused(IllegalStateException.class, "token", () -> count.run(endless, options));
        Outputs outputs = count.run(Map.of("n", Tensor.of(new long[] {3})));
        assertArrayEquals(new long[] {3}, outputs.tensor("y").toLongArray());
    }

    @Test
    void aKeptOutputIsTheNextInput() {
        Model append = engine.load(model("append"));
        RunOptions options = new RunOptions().keep("present").output("total");
        Value state = append.run(Map.of("past", ONE, "x", ONE), options).kept("present");
        for (int length = 3; length <= 5; length++) {
            Outputs outputs = append.run(Map.of("past", state, "x", ONE), options);
            assertArrayEquals(new float[] {length}, outputs.tensor("total").toFloatArray());
            assertRefused(IllegalArgumentException.class, "was not kept", () -> outputs.kept("total"));
            state.close();
            assertRefused(IllegalStateException.class, "value", state::copy);
            state = outputs.kept("present");
        }
        append.close();
        assertArrayEquals(new float[] {1, 1, 1, 1, 1}, ((Tensor) state.copy()).toFloatArray());

        Map<String, Input> foreign = Map.of("past", state, "x", ONE);
        try (Engine other = Engine.start(options())) {
            assertRefused(IllegalStateException.class, "engine", () -> other.load(model("append")).run(foreign));
        }
        engine.close();
        assertRefused(IllegalStateException.class, "closed", state::copy);
    }

    @Test
    void adaptersAndSettingsHoldForOneRun() {
        Model adaptable = engine.load(model("adaptable"));
        Map<String, Tensor> inputs = Map.of("x", ONE);
        try (Adapter ten = engine.loadAdapter(folder.resolve("ten.onnx_adapter"))) {
            Outputs outputs = adaptable.run(inputs, new RunOptions().adapter(ten));
            assertArrayEquals(new float[] {11}, outputs.tensor("y").toFloatArray());
        }
        RunOptions wrong = new RunOptions().setting("memory.enable_memory_arena_shrinkage", "no such device");
        assertRefused(EbbException.class, "no such device", () -> adaptable.run(inputs, wrong));
        assertArrayEquals(new float[] {1}, adaptable.run(inputs).tensor("y").toFloatArray());
        assertFails(INVALID_MODEL, ".onnx_adapter", () -> engine.loadAdapter(model("double")));
    }

    @Test
    void enginesOfOneNameLoadAModelOnce() {
        EngineOptions options = options().share("test").threads(1);
        try (Engine second = Engine.start(options)) {
            Model model;
            try (Engine first = Engine.start(options)) {
                first.load(model("double"));
                long once = second.memory().liveBytes();
                assertTrue(once > 1 << 20);
                model = second.load(model("double"));
                assertTrue(second.memory().liveBytes() < once + (1 << 19));
            }
            assertFails(INVALID_ARGUMENT, "threads", () -> Engine.start(options.threads(2)));
            assertEquals(512, model.run(Map.of("x", Tensor.of(new float[512], 1, 512))).tensor("y").toFloatArray().length);
        }
    }
}
