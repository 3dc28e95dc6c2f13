package ebb;

import java.util.function.Consumer;

/** Carries one load's progress to its listener, and keeps what that throws out of native code. */
final class ProgressRelay {
    private static final ThreadLocal<Boolean> LISTENING = new ThreadLocal<>();

    private final Consumer<Progress> listener;
    private Throwable thrown;

    ProgressRelay(Consumer<Progress> listener) {
        this.listener = listener;
    }

    /** The plugin refuses to release anything during a callback, and a close could not be tried again. */
    static void refuseInListener() {
        if (LISTENING.get() != null) {
            throw new EbbException(EbbException.Kind.BUSY, "nothing can be closed from a progress listener");
        }
    }

    /** The native code calls this. */
    private void report(String stage, long doneBytes, long totalBytes) {
        if (thrown != null) {
            return;
        }
        LISTENING.set(true);
        try {
            listener.accept(new Progress(Progress.Stage.valueOf(stage), doneBytes, totalBytes));
        } catch (Throwable error) {
            thrown = error;
        } finally {
            LISTENING.remove();
        }
    }

    boolean hasFailed() {
        return thrown != null;
    }

    /** Throws what the listener threw. From Kotlin, that can be a checked exception. */
    @SuppressWarnings("unchecked")
    <T extends Throwable> RuntimeException rethrow() throws T {
        throw (T) thrown;
    }
}
