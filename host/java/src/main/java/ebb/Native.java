package ebb;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.ZipException;

/**
 * The boundary with {@code libebb_jni.so}: its methods, and those that it calls back. A method whose arguments change
 * gets a new name, so that the library of another release fails to link and does not crash.
 */
final class Native {
    /** Stands for a number that was not given. */
    static final long NONE = -1;

    private static boolean loaded;

    private Native() {}

    /** Not in a static initializer, so that a failure has its own message and can be tried again. */
    static synchronized void loadLibrary() {
        if (loaded) {
            return;
        }
        String resource = System.getProperty("os.name") + "-" + System.getProperty("os.arch") + "/libebb_jni.so";
        String named = System.getProperty("ebb.library");
        try (InputStream carried = Native.class.getResourceAsStream(resource)) {
            if (named != null) {
                System.load(new File(named).getAbsolutePath());
            } else if (carried != null) {
                CarriedLibrary.load(carried);
            } else {
                System.loadLibrary("ebb_jni");
            }
        } catch (IOException | UnsatisfiedLinkError error) {
            String message = "cannot load " + resource + " (" + error + "); set the property ebb.library to its path,"
                    + " or in an Android app limit abiFilters to the ABIs that Ebb was built for";
            throw new EbbException(EbbException.Kind.PLUGIN_UNAVAILABLE, message);
        }
        loaded = true;
    }

    static String text(Path path) {
        // A path inside a zip file system has a name too, but it is not one that the kernel knows.
        return path == null ? null : path.toFile().getPath();
    }

    static List<String> texts(Object[] strings) {
        return listOf(Arrays.copyOf(strings, strings.length, String[].class));
    }

    static <T> List<T> listOf(T[] elements) {
        return Collections.unmodifiableList(Arrays.asList(elements));
    }

    static <T> T[] with(T[] array, T last) {
        T[] longer = Arrays.copyOf(array, array.length + 1);
        longer[array.length] = last;
        return longer;
    }

    static long notNegative(String what, long number) {
        if (number < 0) {
            throw new IllegalArgumentException(what + " must not be negative, and is " + number);
        }
        return number;
    }

    /** Closes a model, a value, an adapter or a token. */
    static void close(long handle) {
        ProgressRelay.refuseInListener();
        release(handle);
    }

    static native long startEngine(EngineOptions options);

    /** Gives the engine, then the model. */
    static native long[] startModel(EngineOptions ofEngine, String path, ModelOptions ofModel, ProgressRelay relay);

    static native boolean unload(long engine);

    static native String runtimeVersion(long engine);

    static native Object[] engineProviders(long engine);

    static native long[] engineMemory(long engine);

    /** The name of each figure that {@link #engineMemory} and {@link #modelMemory} give, in their order. */
    static native Object[] memoryFields();

    static native void trim(long engine);

    static native long loadModel(
            long engine, String path, long offset, long length, ModelOptions options, long token, ProgressRelay relay);

    static native long loadDescriptor(
            long engine, int file, long offset, long length, ModelOptions options, long token, ProgressRelay relay);

    static native long loadAdapter(long engine, String path);

    static native long createToken(long engine);

    static native void cancel(long token);

    private static native void release(long handle);

    static native Object[] ports(long model, boolean inputs);

    static native Object[] modelProviders(long model);

    static native boolean isFromSnapshot(long model);

    static native long[] modelMemory(long model);

    /** The ports are the inputs, then the chosen outputs. Gives each of those outputs, or null if it has a buffer. */
    static native Object[] runModel(
            long model,
            Port[] ports,
            int inputCount,
            long timeoutNanos,
            long token,
            String[] settingKeys,
            String[] settingValues,
            long[] adapters);

    static native Object copyValue(long value);

    static native long[] findZipEntry(String zip, String name) throws ZipException;

    // The native code calls the methods below.

    private static void fail(String kind, String message) throws ZipException {
        switch (kind) {
            case "CLOSED" -> throw new IllegalStateException(message);
            case "ZIP" -> throw new ZipException(message);
            default -> throw new EbbException(EbbException.Kind.valueOf(kind), message);
        }
    }

    /** The content is byte arrays, or a buffer over the engine's memory that must not be kept. */
    private static Tensor tensor(int code, long[] shape, Object content) {
        if (content instanceof Object[] strings) {
            return new Tensor(DType.STRING, shape, null, Arrays.copyOf(strings, strings.length, byte[][].class));
        }
        Tensor copy = Tensor.allocate(DType.ofCode(code), shape);
        copy.data().put((ByteBuffer) content);
        return copy;
    }

    private static Object sequence(Object[] elements) {
        return listOf(elements);
    }

    private static Object map(Object[] keysAndValues) {
        Tensor keys = (Tensor) keysAndValues[0];
        Tensor values = (Tensor) keysAndValues[1];
        Map<Object, Object> map = new LinkedHashMap<>();
        for (int i = 0; i < keys.shape[0]; i++) {
            map.put(element(keys, i), element(values, i));
        }
        return Collections.unmodifiableMap(map);
    }

    private static Object element(Tensor tensor, int index) {
        return switch (tensor.dtype()) {
            case STRING -> new String(tensor.strings[index], StandardCharsets.UTF_8);
            case FLOAT32 -> tensor.data.getFloat(index * Float.BYTES);
            case FLOAT64 -> tensor.data.getDouble(index * Double.BYTES);
            case INT64 -> tensor.data.getLong(index * Long.BYTES);
            default -> throw new EbbException(EbbException.Kind.UNSUPPORTED, "a map cannot hold " + tensor.dtype());
        };
    }
}
