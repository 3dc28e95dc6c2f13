package ebb;

/** A failure of the plugin, the runtime or a model. The engine and its models go on working. */
public final class EbbException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The cause of a failure. Later versions may add more. */
    public enum Kind {
        /** A bad option, or an input with the wrong name, type or shape. */
        INVALID_ARGUMENT,
        /** The native library or the plugin cannot be loaded. */
        PLUGIN_UNAVAILABLE,
        /** No usable ONNX Runtime library was found. */
        RUNTIME_UNAVAILABLE,
        /** The model is empty, corrupt or not accepted by the runtime. */
        INVALID_MODEL,
        /** A memory limit was reached, or the system refused memory. */
        OUT_OF_MEMORY,
        /** The call's token was cancelled, or the engine was closed during it. */
        CANCELLED,
        /** A file could not be opened, read or written. */
        IO,
        /** The request needs a newer plugin or runtime. */
        UNSUPPORTED,
        /** The run took longer than its timeout. */
        TIMED_OUT,
        /** The call came from a progress listener, or the system refused a thread that it needs. */
        BUSY,
        /** An operator failed on these inputs. */
        RUN_FAILED,
        /** A bug in Ebb. */
        INTERNAL,
        /** An isolated engine's helper has died. The next call starts another, and models stay usable. */
        CRASHED,
    }

    /** The cause. */
    private final Kind kind;

    EbbException(Kind kind, String message) {
        super(message);
        this.kind = kind;
    }

    /** {@return the cause} */
    public Kind kind() {
        return kind;
    }
}
