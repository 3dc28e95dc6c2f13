package ebb;

import java.nio.file.Path;
import java.util.Objects;

/** Options of {@link Engine#start(EngineOptions)}. Each method changes this object and returns it. */
public final class EngineOptions {
    // The native code reads these fields.
    String plugin;
    String runtime;
    String share;
    int threads;
    long memoryLimit = Native.NONE;
    boolean isIsolated;
    String[] providerLibraries = {};

    /** The defaults. */
    public EngineOptions() {}

    /** The plugin. By default: {@code EBB_PLUGIN}, one that is installed, or the copy that this library carries. */
    public EngineOptions plugin(Path library) {
        plugin = Native.text(library);
        return this;
    }

    /** The ONNX Runtime library. By default: {@code EBB_RUNTIME}, or one that is installed. */
    public EngineOptions runtime(Path library) {
        runtime = Native.text(library);
        return this;
    }

    /**
     * Joins the engine of this name, or starts it. Its users have one runtime, one pool of workers and one copy of a
     * model that several load, and closing ends only the user's own. The other options are the first user's, and a
     * later user that sets one to something else is refused.
     */
    public EngineOptions share(String name) {
        share = name;
        return this;
    }

    /** Each model's threads, the caller included. The default, 0, is the cores that this process may use. */
    public EngineOptions threads(int count) {
        threads = (int) Native.notNegative("threads", count);
        return this;
    }

    /** Bytes of native memory. By default, the machine's or the container's memory. */
    public EngineOptions memoryLimit(long bytes) {
        memoryLimit = Native.notNegative("memoryLimit", bytes);
        return this;
    }

    /** Which process the runtime is in. Nothing else has to change with it. */
    public EngineOptions isolation(Isolation where) {
        isIsolated = Objects.requireNonNull(where, "where") == Isolation.OWN_PROCESS;
        return this;
    }

    /** Adds a plugin library of execution providers. It needs {@link Isolation#OWN_PROCESS}, and runtime 1.23. */
    public EngineOptions providerLibrary(Path library) {
        providerLibraries = Native.with(providerLibraries, Native.text(Objects.requireNonNull(library, "library")));
        return this;
    }
}
