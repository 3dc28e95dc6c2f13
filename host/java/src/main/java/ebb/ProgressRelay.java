package ebb;

import java.util.function.Consumer;
import java.util.function.Function;

/** Carries one load's progress to its listener, and keeps what that throws out of native code. */
final class ProgressRelay {
    private static final ThreadLocal<Boolean> LISTENING = new ThreadLocal<>();

    private final Consumer<Progress> listener;
    private Throwable thrown;

    private ProgressRelay(Consumer<Progress> listener) {
        this.listener = listener;
    }

    /** Gives {@code load} a relay, or null if there is no listener. If that throws, what was loaded is closed. */
    static <T> T around(Consumer<Progress> listener, Function<ProgressRelay, T> load, Consumer<T> close) {
        ProgressRelay relay = new ProgressRelay(listener);
        try {
            T loaded = load.apply(listener == null ? null : relay);
            if (relay.thrown == null) {
                return loaded;
            }
            close.accept(loaded);
        } catch (EbbException error) {
            if (relay.thrown == null) {
                throw error;
            }
        }
        throw relay.rethrow();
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

    /** Throws what the listener threw. From Kotlin, that can be a checked exception. */
    @SuppressWarnings("unchecked")
    private <T extends Throwable> RuntimeException rethrow() throws T {
        throw (T) thrown;
    }
}
