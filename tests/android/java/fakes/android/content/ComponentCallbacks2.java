package android.content;

import android.content.res.Configuration;

/** A fake of Android's interface, with the methods that it inherits. */
public interface ComponentCallbacks2 {
    int TRIM_MEMORY_UI_HIDDEN = 20;

    void onTrimMemory(int level);

    void onLowMemory();

    void onConfigurationChanged(Configuration configuration);
}
