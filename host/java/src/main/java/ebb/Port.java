package ebb;

import java.util.Objects;

/**
 * An input or a chosen output of one run. The native code reads the fields by name.
 *
 * @param name its name in the model
 * @param tensor an input's elements, an output's buffer, or null
 * @param value the handle of an input that is a {@link Value}, or {@link Native#NONE}
 * @param keep whether an output stays in the engine
 */
record Port(String name, Tensor tensor, long value, boolean keep) {
    Port {
        Objects.requireNonNull(name, "the name of an input or output");
    }

    static Port of(String name, Input content) {
        if (Objects.requireNonNull(content, name) instanceof Value value) {
            return new Port(name, null, value.handle, false);
        }
        return new Port(name, (Tensor) content, Native.NONE, false);
    }

    static Port copied(String name) {
        return new Port(name, null, Native.NONE, false);
    }

    static Port kept(String name) {
        return new Port(name, null, Native.NONE, true);
    }
}
