package android.content.res;

/** A fake of Android's class. */
public final class Configuration {}
