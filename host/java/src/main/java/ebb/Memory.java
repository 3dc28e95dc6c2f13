package ebb;

/** What an engine or a model costs at one moment. All of it is outside the Java heap. */
public final class Memory {
    private final long[] figures;

    Memory(long[] figures) {
        this.figures = figures;
    }

    /** {@return the bytes allocated and not freed: weights, scratch and results} */
    public long liveBytes() {
        return figures[0];
    }

    /** {@return the most that {@link #liveBytes} has been} */
    public long peakBytes() {
        return figures[1];
    }

    /** {@return the bytes of file-backed weights} */
    public long mappedBytes() {
        return figures[2];
    }

    /** {@return the bytes of weights and graphs; for an engine, also the runtime's own state} */
    public long weightsBytes() {
        return figures[3];
    }

    /** {@return the bytes held by runs under way, and kept by operators between runs} */
    public long scratchBytes() {
        return figures[4];
    }

    /** {@return the bytes of outputs that are being copied to Java} */
    public long resultBytes() {
        return figures[5];
    }

    /** {@return the free bytes kept for the next run, until {@link Engine#trim}; 0 for a model} */
    public long cachedBytes() {
        return figures[6];
    }

    /** {@return the bytes of heap that are backed by memory} */
    public long committedBytes() {
        return figures[7];
    }

    /** {@return the bytes of address space} */
    public long reservedBytes() {
        return figures[8];
    }

    /** {@return the limit on {@link #liveBytes}; {@code Long.MAX_VALUE} for none} */
    public long limitBytes() {
        return figures[9];
    }

    /** {@return the threads that Ebb has started for it} */
    public int threads() {
        return (int) figures[10];
    }

    @Override
    public String toString() {
        return "Memory[live=" + liveBytes() + ", peak=" + peakBytes() + ", mapped=" + mappedBytes() + "]";
    }
}
