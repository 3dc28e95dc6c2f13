package ebb;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A loaded model. Any number of threads may run it at once, on one copy of its weights. */
public final class Model implements AutoCloseable {
    private final long handle;
    private final Map<String, String> inputs;
    private final Map<String, String> outputs;

    Model(long handle) {
        this.handle = handle;
        inputs = ports(true);
        outputs = ports(false);
    }

    private Map<String, String> ports(boolean ofInputs) {
        Object[] texts = Native.ports(handle, ofInputs);
        Map<String, String> ports = new LinkedHashMap<>();
        for (int i = 0; i < texts.length; i += 2) {
            ports.put((String) texts[i], (String) texts[i + 1]);
        }
        return Collections.unmodifiableMap(ports);
    }

    /** {@return each input's name and type, such as {@code float32[batch, 4]}, in the model's order} */
    public Map<String, String> inputs() {
        return inputs;
    }

    /** {@return each output's name and type, in the model's order} */
    public Map<String, String> outputs() {
        return outputs;
    }

    /** {@return the execution providers that run its nodes, best first} */
    public List<String> providers() {
        return Native.texts(Native.modelProviders(handle));
    }

    /** {@return whether it and its engine were mapped from a snapshot} */
    public boolean isFromSnapshot() {
        return Native.isFromSnapshot(handle);
    }

    /** Computes every output. Inputs are read in place, and must not change meanwhile. */
    public Outputs run(Map<String, ? extends Input> inputs) {
        return run(inputs, new RunOptions());
    }

    /** Returns the chosen outputs. Inputs are read in place, and must not change meanwhile. */
    public Outputs run(Map<String, ? extends Input> inputs, RunOptions options) {
        List<Port> ports = new ArrayList<>();
        inputs.forEach((name, input) -> ports.add(Port.of(name, input)));
        int first = ports.size();
        ports.addAll(options.outputs.values());
        if (options.outputs.isEmpty()) {
            outputs.keySet().forEach(name -> ports.add(Port.copied(name)));
        }

        Object[] values = Native.runModel(
                handle,
                ports.toArray(new Port[0]),
                first,
                options.timeoutNanos,
                CancelToken.handleOf(options.token),
                options.settings.keySet().toArray(new String[0]),
                options.settings.values().toArray(new String[0]),
                options.adapters.stream().mapToLong(adapter -> adapter.handle).toArray());

        Map<String, Object> named = new LinkedHashMap<>();
        for (int i = 0; i < values.length; i++) {
            Port output = ports.get(first + i);
            named.put(output.name(), output.tensor() != null ? output.tensor() : values[i]);
        }
        return new Outputs(named);
    }

    /** {@return what this model costs} */
    public Memory memory() {
        return new Memory(Native.modelMemory(handle));
    }

    /** Gives back the model's memory and threads, now or when its last run ends. A second call does nothing. */
    @Override
    public void close() {
        Native.close(handle);
    }
}
