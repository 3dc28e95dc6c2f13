package android.content.res;

import java.io.IOException;
import java.io.InputStream;

/** A fake of Android's class, which a test completes. */
public abstract class AssetManager {
    /** Throws FileNotFoundException if the asset is missing or compressed. */
    public abstract AssetFileDescriptor openFd(String name) throws IOException;

    /** Throws FileNotFoundException if the asset is missing. */
    public abstract InputStream open(String name) throws IOException;
}
