package ebb;

/** LoRA weights for the runs that it is given to, from {@link Engine#loadAdapter}. */
public final class Adapter implements AutoCloseable {
    final long handle;

    Adapter(long handle) {
        this.handle = handle;
    }

    /** Gives back its memory, now or when the last run that uses it ends. A second call does nothing. */
    @Override
    public void close() {
        Native.close(handle);
    }
}
