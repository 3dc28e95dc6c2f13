package ebb;

import java.nio.file.Path;
import java.util.List;
import java.util.Objects;

/**
 * The plugin and one private ONNX Runtime. Any number of threads may use it at once.
 *
 * <pre>{@code
 * try (Engine engine = Engine.start(); Model model = engine.load(Path.of("iris.onnx"))) {
 *     Tensor flower = Tensor.of(new float[] {6.1f, 2.8f, 4.7f, 1.2f}, 1, 4);
 *     long[] labels = model.run(Map.of("input", flower)).tensor("output_label").toLongArray();
 * }
 * }</pre>
 *
 * <p>The garbage collector does not close an engine.
 */
public final class Engine implements AutoCloseable {
    private final long handle;
    private boolean closed;
    private volatile boolean pluginGone;

    private Engine(long handle) {
        this.handle = handle;
    }

    /** Loads the plugin and starts an engine, with default options. */
    public static Engine start() {
        return start(new EngineOptions());
    }

    /** Loads the plugin and starts an engine. */
    public static Engine start(EngineOptions options) {
        Native.loadLibrary();
        return new Engine(Native.startEngine(Objects.requireNonNull(options, "options")));
    }

    /**
     * Loads the plugin, starts an engine, and loads an {@code .onnx} or {@code .ort} file in it. With {@link
     * ModelOptions#snapshot}, both are mapped from a file, in a few milliseconds. There can be no token yet.
     */
    public static StartedModel startModel(EngineOptions ofEngine, Path file, ModelOptions ofModel) {
        Objects.requireNonNull(ofEngine, "ofEngine");
        String path = Native.text(Objects.requireNonNull(file, "file"));
        if (ofModel.token != null) {
            throw new IllegalArgumentException("startModel takes no token, since a token belongs to an engine");
        }
        Native.loadLibrary();
        return ProgressRelay.around(
                ofModel.progress,
                relay -> {
                    long[] handles = Native.startModel(ofEngine, path, ofModel, relay);
                    return new StartedModel(new Engine(handles[0]), new Model(handles[1]));
                },
                StartedModel::close);
    }

    /** Loads an {@code .onnx} or {@code .ort} file, with default options. */
    public Model load(Path file) {
        return load(file, new ModelOptions());
    }

    /** Loads an {@code .onnx} or {@code .ort} file. None of it passes through the Java heap. */
    public Model load(Path file, ModelOptions options) {
        return load(Objects.requireNonNull(file, "file"), Native.NONE, Native.NONE, options);
    }

    /** Loads a model that is a part of a file, with default options. */
    public Model load(FileRegion region) {
        return load(region, new ModelOptions());
    }

    /** Loads a model that is a part of a file. None of it passes through the Java heap. */
    public Model load(FileRegion region, ModelOptions options) {
        return load(region.file(), region.offset(), region.length(), options);
    }

    private Model load(Path file, long offset, long length, ModelOptions options) {
        long token = CancelToken.handleOf(options.token);
        return ProgressRelay.around(
                options.progress,
                relay -> new Model(Native.loadModel(handle, Native.text(file), offset, length, options, token, relay)),
                Model::close);
    }

    /**
     * Loads a model that is a part of an open file, as an Android asset is. None of it passes through the Java heap. The
     * file may be closed afterwards, and its position is not moved.
     *
     * @param descriptor the number of the file's descriptor
     * @param offset where the model starts, which needs no alignment
     * @param length the model's size in bytes, or -1 for the rest of the file
     */
    public Model load(int descriptor, long offset, long length, ModelOptions options) {
        Native.notNegative("descriptor", descriptor);
        Native.notNegative("offset", offset);
        if (length <= 0 && length != Native.NONE) {
            throw new IllegalArgumentException("length must be positive or -1, and is " + length);
        }
        long token = CancelToken.handleOf(options.token);
        return ProgressRelay.around(
                options.progress,
                relay -> new Model(Native.loadDescriptor(handle, descriptor, offset, length, options, token, relay)),
                Model::close);
    }

    /** Loads an {@code .onnx_adapter} file of LoRA weights, which may change afterwards. */
    public Adapter loadAdapter(Path file) {
        return new Adapter(Native.loadAdapter(handle, Native.text(Objects.requireNonNull(file, "file"))));
    }

    /** {@return a new token for this engine's loads and runs} */
    public CancelToken cancelToken() {
        return new CancelToken(Native.createToken(handle));
    }

    /** {@return the version of ONNX Runtime} */
    public String runtimeVersion() {
        return Native.runtimeVersion(handle);
    }

    /** {@return the execution providers that the runtime and its plugin libraries offer} */
    public List<String> providers() {
        return Native.texts(Native.engineProviders(handle));
    }

    /** {@return what the engine costs, its models included} */
    public Memory memory() {
        return new Memory(Native.engineMemory(handle));
    }

    /** Gives all free memory back to the system. */
    public void trim() {
        Native.trim(handle);
    }

    /** Cancels running calls, closes all that came from the engine, and unloads the plugin. A second call does nothing. */
    @Override
    public void close() {
        ProgressRelay.refuseInListener();
        synchronized (this) {
            if (!closed) {
                closed = true;
                pluginGone = Native.unload(handle);
            }
        }
    }

    /**
     * {@return whether {@link #close} saw the plugin leave the process} It does not while another engine uses
     * the same library file, or while another thread is still copying an output.
     */
    public boolean isPluginUnloaded() {
        return pluginGone;
    }
}
