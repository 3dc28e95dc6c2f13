package ebb;

/**
 * What {@link Engine#startModel} gives.
 *
 * @param engine an ordinary engine, which can load further models
 * @param model the model that has come with it
 */
public record StartedModel(Engine engine, Model model) implements AutoCloseable {
    /** Closes the engine, and so the model too. */
    @Override
    public void close() {
        engine.close();
    }
}
