package ebb;

/**
 * An output that stays in its engine, from {@link RunOptions#keep}. It never changes, and a later run takes it as
 * an input with no copy. It outlives its model, but not its engine.
 */
public final class Value implements Input, AutoCloseable {
    final long handle;

    Value(long handle) {
        this.handle = handle;
    }

    /** {@return a copy that belongs to Java} It has one of the kinds of {@link Outputs#value}. */
    public Object copy() {
        return Native.copyValue(handle);
    }

    /** Gives back its memory, now or when the last run that uses it ends. A second call does nothing. */
    @Override
    public void close() {
        Native.close(handle);
    }
}
