package android.os;

import java.io.Closeable;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.IntStream;

/** A fake of Android's class. The file must not be open already, since its number is found in /proc. */
public class ParcelFileDescriptor implements Closeable {
    private final Path file;
    private final FileChannel channel;

    public ParcelFileDescriptor(Path file) throws IOException {
        this.file = file;
        channel = FileChannel.open(file);
    }

    public int getFd() {
        return IntStream.range(0, 1024).filter(this::leadsToFile).findFirst().orElseThrow();
    }

    private boolean leadsToFile(int number) {
        try {
            return Files.isSameFile(Path.of("/proc/self/fd/" + number), file);
        } catch (IOException notOpen) {
            return false;
        }
    }

    @Override
    public void close() throws IOException {
        channel.close();
    }
}
