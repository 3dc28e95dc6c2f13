package ebb;

/** Which process an engine's runtime is in. */
public enum Isolation {
    /** The JVM's. */
    IN_PROCESS,
    /**
     * A helper, whose death gives {@link EbbException.Kind#CRASHED}. It makes limits and timeouts hard, and allows any
     * execution provider. It contains faults, and is no security sandbox.
     */
    OWN_PROCESS,
}
