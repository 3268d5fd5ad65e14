package redisguard.connection;

/** Whoever keeps answers, and must hear when they may have changed. */
public interface Tracking {
  boolean isEnabled();

  /** The server refuses to track. */
  void disable();

  void invalidate(String key);

  void clear();

  /** Invalidations may have been missed from now on. */
  void distrust();
}
