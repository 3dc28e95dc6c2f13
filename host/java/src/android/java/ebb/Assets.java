package ebb;

import android.content.res.AssetFileDescriptor;
import android.content.res.AssetManager;
import java.io.FileNotFoundException;
import java.io.IOException;

/** Loads models where they lie in an Android app's package. None of a model passes through the Java heap. */
public final class Assets {
    private Assets() {}

    /** Loads an asset, and maps its weights: a package does not change while its app runs. */
    public static Model load(Engine engine, AssetManager assets, String name) throws IOException {
        return load(engine, assets, name, new ModelOptions().mapWeights(true));
    }

    /**
     * Loads an asset.
     *
     * @throws IOException if it is missing, or is compressed
     */
    public static Model load(Engine engine, AssetManager assets, String name, ModelOptions options) throws IOException {
        try (AssetFileDescriptor asset = openStored(assets, name)) {
            return load(engine, asset, options);
        }
    }

    /** Loads an asset or a raw resource that is open, and maps its weights. It may be closed afterwards. */
    public static Model load(Engine engine, AssetFileDescriptor asset) {
        return load(engine, asset, new ModelOptions().mapWeights(true));
    }

    /** Loads an asset or a raw resource that is open. It may be closed afterwards. */
    public static Model load(Engine engine, AssetFileDescriptor asset, ModelOptions options) {
        return engine.load(asset.getParcelFileDescriptor().getFd(), asset.getStartOffset(), asset.getLength(), options);
    }

    private static AssetFileDescriptor openStored(AssetManager assets, String name) throws IOException {
        try {
            return assets.openFd(name);
        } catch (FileNotFoundException refusal) {
            // That is thrown for a missing asset too, and then so is this.
            assets.open(name).close();
            String ending = name.substring(name.lastIndexOf('.') + 1);
            throw new IOException(
                    "the asset \"" + name + "\" is compressed, so it cannot be read where it lies; add"
                            + " androidResources { noCompress += \"" + ending + "\" } to the app's build.gradle",
                    refusal);
        }
    }
}
