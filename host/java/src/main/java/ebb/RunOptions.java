package ebb;

import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Options of a run. Each method changes this object and returns it. */
public final class RunOptions {
    final Map<String, Port> outputs = new LinkedHashMap<>();
    final Map<String, String> settings = new LinkedHashMap<>();
    final List<Adapter> adapters = new ArrayList<>();
    long timeoutNanos = Native.NONE;
    CancelToken token;

    /** The defaults: every output, and no timeout. */
    public RunOptions() {}

    /** Chooses an output. If none is chosen, all are returned. The whole graph runs either way. */
    public RunOptions output(String name) {
        return choose(Port.copied(name));
    }

    /** Chooses an output, and has it written to a tensor of its exact type and shape, with no copy. */
    public RunOptions outputInto(String name, Tensor buffer) {
        if (buffer.data().isReadOnly()) {
            throw new IllegalArgumentException("the buffer of output \"" + name + "\" is read-only");
        }
        return choose(Port.of(name, buffer));
    }

    /** Chooses an output, and leaves it in the engine, with no copy. Take it with {@link Outputs#kept}, and close it. */
    public RunOptions keep(String name) {
        return choose(Port.kept(name));
    }

    private RunOptions choose(Port output) {
        outputs.put(output.name(), output);
        return this;
    }

    /** Stops the run, between two nodes, after this long. */
    public RunOptions timeout(Duration timeout) {
        Duration longest = Duration.ofNanos(Long.MAX_VALUE);
        timeoutNanos = timeout.isNegative() ? 0 : (timeout.compareTo(longest) > 0 ? longest : timeout).toNanos();
        return this;
    }

    /** Stops the run, between two nodes, when the token is cancelled. */
    public RunOptions token(CancelToken token) {
        this.token = token;
        return this;
    }

    /** Adds one of the runtime's own run settings. */
    public RunOptions setting(String key, String value) {
        settings.put(Objects.requireNonNull(key, "key"), Objects.requireNonNull(value, key));
        return this;
    }

    /** Makes a LoRA adapter active. */
    public RunOptions adapter(Adapter adapter) {
        adapters.add(Objects.requireNonNull(adapter, "adapter"));
        return this;
    }
}
