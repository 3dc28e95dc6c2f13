package ebb;

import java.util.Collections;
import java.util.Map;
import java.util.Set;

/**
 * The outputs of one run. They belong to Java, so they need no closing and outlive their engine, except for those that
 * {@link RunOptions#keep} chose.
 */
public final class Outputs {
    private final Map<String, Object> values;

    Outputs(Map<String, Object> values) {
        this.values = Collections.unmodifiableMap(values);
    }

    /** {@return the outputs' names, in order} */
    public Set<String> names() {
        return values.keySet();
    }

    /** {@return an output that is a tensor} */
    public Tensor tensor(String name) {
        if (value(name) instanceof Tensor tensor) {
            return tensor;
        }
        throw new IllegalArgumentException("output \"" + name + "\" is not a tensor; read it with value()");
    }

    /** {@return an output that stayed in the engine} The caller closes it. */
    public Value kept(String name) {
        if (value(name) instanceof Value kept) {
            return kept;
        }
        throw new IllegalArgumentException("output \"" + name + "\" was not kept; choose it with RunOptions.keep()");
    }

    /**
     * {@return an output of any kind} That is a {@link Tensor}, a {@code List} for a sequence, a {@code Map} of
     * boxed numbers or strings, null for an empty optional, or a {@link Value} if it was kept.
     */
    public Object value(String name) {
        if (!values.containsKey(name)) {
            throw new IllegalArgumentException("no output \"" + name + "\"; this run has " + names());
        }
        return values.get(name);
    }

    @Override
    public String toString() {
        return values.toString();
    }
}
