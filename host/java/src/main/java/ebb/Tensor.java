package ebb;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Locale;

/** A dense, row-major tensor in a direct {@link ByteBuffer}, which a run reads or writes in place. */
public final class Tensor implements Input {
    // The native code reads these four by name.
    final int code;
    final long[] shape;
    final ByteBuffer data;
    final byte[][] strings;

    private final DType dtype;

    Tensor(DType dtype, long[] shape, ByteBuffer data, byte[][] strings) {
        this.dtype = dtype;
        this.code = dtype.code;
        this.shape = shape.clone();
        this.data = data;
        this.strings = strings;
    }

    /**
     * Views the remaining bytes of a direct buffer in native byte order, which must exactly fill the shape.
     * If its memory can be freed by hand, as that of a pool or a memory segment can, it must outlive every run.
     */
    public static Tensor wrap(DType dtype, ByteBuffer data, long... shape) {
        if (!data.isDirect()) {
            throw new IllegalArgumentException("the buffer must be direct; use ByteBuffer.allocateDirect");
        }
        if (dtype.bits > Byte.SIZE && data.order() != ByteOrder.nativeOrder()) {
            throw new IllegalArgumentException("call order(ByteOrder.nativeOrder()) before filling the buffer");
        }
        expect(shape, sizeBytes(dtype, shape), data.remaining(), "bytes");
        return new Tensor(dtype, shape, data.slice().order(ByteOrder.nativeOrder()), null);
    }

    /** Makes a tensor of zeros. */
    public static Tensor allocate(DType dtype, long... shape) {
        ByteBuffer data = ByteBuffer.allocateDirect(sizeBytes(dtype, shape));
        return new Tensor(dtype, shape, data.order(ByteOrder.nativeOrder()), null);
    }

    /** Copies an array into a float32 tensor. No shape means a scalar. */
    public static Tensor of(float[] values, long... shape) {
        Tensor tensor = sized(DType.FLOAT32, values.length, shape);
        tensor.data.asFloatBuffer().put(values);
        return tensor;
    }

    /** Copies an array into an int64 tensor. No shape means a scalar. */
    public static Tensor of(long[] values, long... shape) {
        Tensor tensor = sized(DType.INT64, values.length, shape);
        tensor.data.asLongBuffer().put(values);
        return tensor;
    }

    /** Copies an array into a string tensor, as UTF-8. No shape means a scalar. */
    public static Tensor of(String[] values, long... shape) {
        expect(shape, count(shape), values.length, "elements");
        byte[][] strings = new byte[values.length][];
        Arrays.setAll(strings, i -> values[i].getBytes(StandardCharsets.UTF_8));
        return new Tensor(DType.STRING, shape, null, strings);
    }

    private static Tensor sized(DType dtype, int length, long[] shape) {
        expect(shape, count(shape), length, "elements");
        return allocate(dtype, shape);
    }

    private static void expect(long[] shape, long needed, long found, String unit) {
        if (needed != found) {
            throw new IllegalArgumentException(
                    "shape " + Arrays.toString(shape) + " needs " + needed + " " + unit + ", but got " + found);
        }
    }

    /** A double cannot overflow into a small number, and is exact for every size that is allowed. */
    private static long count(long[] shape) {
        double count = 1;
        for (long size : shape) {
            count *= Native.notNegative("a dimension", size);
        }
        return (long) count;
    }

    private static int sizeBytes(DType dtype, long[] shape) {
        if (dtype == DType.STRING) {
            throw new IllegalArgumentException("strings have no buffer; use Tensor.of(String[], ...)");
        }
        double size = Math.ceil((double) count(shape) * dtype.bits / Byte.SIZE);
        if (size > Integer.MAX_VALUE) {
            throw new IllegalArgumentException("shape " + Arrays.toString(shape) + " passes a buffer's 2 GiB");
        }
        return (int) size;
    }

    /** {@return the element type} */
    public DType dtype() {
        return dtype;
    }

    /** {@return the size of each dimension} */
    public long[] shape() {
        return shape.clone();
    }

    /** {@return a new view of the elements, in native byte order} Strings have none. */
    public ByteBuffer data() {
        if (data == null) {
            throw new IllegalArgumentException("a tensor of strings has no buffer; use toStringArray()");
        }
        return data.duplicate().order(ByteOrder.nativeOrder());
    }

    /** {@return a copy of a float32 tensor's elements} */
    public float[] toFloatArray() {
        float[] values = new float[length(DType.FLOAT32)];
        data.asFloatBuffer().get(values);
        return values;
    }

    /** {@return a copy of an int64 tensor's elements} */
    public long[] toLongArray() {
        long[] values = new long[length(DType.INT64)];
        data.asLongBuffer().get(values);
        return values;
    }

    /** {@return a string tensor's elements, read as UTF-8} */
    public String[] toStringArray() {
        String[] values = new String[length(DType.STRING)];
        Arrays.setAll(values, i -> new String(strings[i], StandardCharsets.UTF_8));
        return values;
    }

    private int length(DType expected) {
        if (dtype != expected) {
            throw new IllegalArgumentException("the tensor holds " + dtype + ", not " + expected);
        }
        return (int) count(shape);
    }

    @Override
    public String toString() {
        return dtype.name().toLowerCase(Locale.ROOT) + Arrays.toString(shape);
    }
}
