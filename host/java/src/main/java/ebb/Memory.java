package ebb;

import java.util.List;

/** What an engine or a model costs at one moment. All of it is outside the Java heap. */
public final class Memory {
    private static final List<Object> FIELDS = Native.listOf(Native.memoryFields());

    private final long[] figures;

    Memory(long[] figures) {
        this.figures = figures;
    }

    private long figure(String field) {
        return figures[FIELDS.indexOf(field)];
    }

    /** {@return the bytes allocated and not freed: weights, scratch and results} */
    public long liveBytes() {
        return figure("live_bytes");
    }

    /** {@return the most that {@link #liveBytes} has been} */
    public long peakBytes() {
        return figure("peak_bytes");
    }

    /** {@return the bytes of file-backed weights} */
    public long mappedBytes() {
        return figure("mapped_bytes");
    }

    /** {@return the bytes of weights and graphs; for an engine, also the runtime's own state} */
    public long weightsBytes() {
        return figure("weights_bytes");
    }

    /** {@return the bytes held by runs under way, and kept by operators between runs} */
    public long scratchBytes() {
        return figure("scratch_bytes");
    }

    /** {@return the bytes of outputs that are being copied to Java} */
    public long resultBytes() {
        return figure("result_bytes");
    }

    /** {@return the free bytes kept for the next run, until {@link Engine#trim}; 0 for a model} */
    public long cachedBytes() {
        return figure("cached_bytes");
    }

    /** {@return the bytes of heap that are backed by memory} */
    public long committedBytes() {
        return figure("committed_bytes");
    }

    /** {@return the bytes of address space} */
    public long reservedBytes() {
        return figure("reserved_bytes");
    }

    /** {@return the limit on {@link #liveBytes}; {@code Long.MAX_VALUE} for none} */
    public long limitBytes() {
        return figure("limit_bytes");
    }

    /** {@return the threads that Ebb has started for it} */
    public int threads() {
        return (int) figure("threads");
    }

    @Override
    public String toString() {
        return "Memory[live=" + liveBytes() + ", peak=" + peakBytes() + ", mapped=" + mappedBytes() + "]";
    }
}
