package ebb;

/**
 * How far a load has come.
 *
 * @param stage what it is doing
 * @param doneBytes bytes handled in this stage
 * @param totalBytes bytes to handle in this stage
 */
public record Progress(Stage stage, long doneBytes, long totalBytes) {
    /** What a load is doing. Stages may be left out, but never go back. */
    public enum Stage {
        /** Reading the model's structure. */
        SCAN,
        /** Writing a prepared model to the cache. */
        PREPARE,
        /** Reading weights and optimizing the graph. */
        LOAD,
        /** Done: the last event of a load that succeeds. */
        READY,
    }
}
