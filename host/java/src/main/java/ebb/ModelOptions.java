package ebb;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;

/** Options of a load. Each method changes this object and returns it. */
public final class ModelOptions {
    // The native code reads these fields.
    boolean mapWeights;
    boolean snapshot;
    String cacheDir;
    String dataDir;
    int threads;
    long memoryLimit = Native.NONE;
    /** For each, its name, and then the key and the value of each option. */
    String[][] providers = {};

    Consumer<Progress> progress;
    CancelToken token;

    /** The defaults. Weights are read once into native memory, so the file may change after the load. */
    public ModelOptions() {}

    /**
     * Leaves the weights in the page cache, shared between processes. While the model is open, its file must
     * not be truncated or rewritten in place: that can crash the JVM.
     */
    public ModelOptions mapWeights(boolean map) {
        mapWeights = map;
        return this;
    }

    /** Keeps the optimized model in this folder, which makes later loads faster and smaller. */
    public ModelOptions cacheDir(Path folder) {
        cacheDir = Native.text(folder);
        return this;
    }

    /**
     * Has {@link Engine#startModel} keep a snapshot of the engine and the model in the {@link #cacheDir}, and map that
     * from then on. If it cannot, it goes on without. A snapshot is code, so nobody else may be able to write to that
     * folder.
     */
    public ModelOptions snapshot(boolean use) {
        snapshot = use;
        return this;
    }

    /** The folder of external data. By default, the model file's own; a region has none. */
    public ModelOptions dataDir(Path folder) {
        dataDir = Native.text(folder);
        return this;
    }

    /** Threads of one run, the caller included. The default, 0, is the engine's. */
    public ModelOptions threads(int count) {
        threads = (int) Native.notNegative("threads", count);
        return this;
    }

    /** Bytes of native memory for this model's load and runs. */
    public ModelOptions memoryLimit(long bytes) {
        memoryLimit = Native.notNegative("memoryLimit", bytes);
        return this;
    }

    /** Adds an execution provider with its default options. */
    public ModelOptions provider(String name) {
        return provider(name, Collections.emptyMap());
    }

    /**
     * Adds one of {@link Engine#providers}, such as "cuda", after those that are better. Any but the CPU's needs
     * {@link Isolation#OWN_PROCESS}. Once there is one, no node runs on the CPU unless "cpu" is the last.
     */
    public ModelOptions provider(String name, Map<String, String> options) {
        List<String> words = new ArrayList<>();
        words.add(name);
        options.forEach((key, value) -> Collections.addAll(words, key, value));
        words.forEach(Objects::requireNonNull);
        providers = Native.with(providers, words.toArray(new String[0]));
        return this;
    }

    /**
     * Reports progress, on the loading thread. The listener may cancel a token; any other call that needs the
     * plugin fails with {@link EbbException.Kind#BUSY}. If it throws, it is not called again, and the load
     * ends with that.
     */
    public ModelOptions progress(Consumer<Progress> listener) {
        progress = listener;
        return this;
    }

    /** Stops the load when the token is cancelled. */
    public ModelOptions token(CancelToken token) {
        this.token = token;
        return this;
    }
}
