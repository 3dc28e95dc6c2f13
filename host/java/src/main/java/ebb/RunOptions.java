package ebb;

import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/** Options of a run. Each method changes this object and returns it. */
public final class RunOptions {
    /** Each chosen output, with its buffer or null. */
    final Map<String, Tensor> outputs = new LinkedHashMap<>();

    long timeoutNanos = Native.NONE;

    /** The defaults: every output, and no timeout. */
    public RunOptions() {}

    /** Chooses an output. If none is chosen, all are returned. The whole graph runs either way. */
    public RunOptions output(String name) {
        outputs.put(Objects.requireNonNull(name, "name"), null);
        return this;
    }

    /** Chooses an output, and has it written to a tensor of its exact type and shape, with no copy. */
    public RunOptions outputInto(String name, Tensor buffer) {
        if (buffer.data().isReadOnly()) {
            throw new IllegalArgumentException("the buffer of output \"" + name + "\" is read-only");
        }
        outputs.put(Objects.requireNonNull(name, "name"), buffer);
        return this;
    }

    /** Stops the run, between two nodes, after this long. */
    public RunOptions timeout(Duration timeout) {
        timeoutNanos = Math.max(0, TimeUnit.NANOSECONDS.convert(timeout));
        return this;
    }
}
