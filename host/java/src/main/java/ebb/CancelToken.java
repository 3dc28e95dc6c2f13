package ebb;

/** Stops the loads and runs that it is given to, from {@link Engine#cancelToken}. A cancelled token stays so. */
public final class CancelToken implements AutoCloseable {
    final long handle;

    CancelToken(long handle) {
        this.handle = handle;
    }

    /**
     * Makes every call that uses the token, now or later, fail with {@link EbbException.Kind#CANCELLED}. A run stops
     * after its present node at the latest, and this does not wait for it. Any thread may call it, and so may a
     * progress listener. Once the token or its engine is closed, it does nothing.
     */
    public void cancel() {
        Native.cancel(handle);
    }

    /** Releases the token. Calls that use it go on. A second call does nothing. */
    @Override
    public void close() {
        Native.close(handle);
    }

    static long handleOf(CancelToken token) {
        return token == null ? Native.NONE : token.handle;
    }
}
