/**
 * ONNX inference that gives its memory back. Start with {@link ebb.Engine}.
 *
 * <p>Failures of the engine are {@link ebb.EbbException}s. Using a closed engine or model throws {@link
 * java.lang.IllegalStateException}.
 */
package ebb;
