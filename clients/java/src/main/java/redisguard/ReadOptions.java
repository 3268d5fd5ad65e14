package redisguard;

import java.time.Duration;
import redisguard.checks.Checks;

/**
 * What one read asks for.
 *
 * @param fresh never take a stale value, nor one from the local cache
 * @param caller who is asking, for the policy's defence; null for a verified user
 * @param maxStaleness in place of the cache's {@link CacheOptions#maxStaleness}; null for that
 */
public record ReadOptions(boolean fresh, String caller, Duration maxStaleness) {
  public static final ReadOptions DEFAULT = new ReadOptions(false, null);
  public static final ReadOptions FRESH = new ReadOptions(true, null);

  /** Refuses a maxStaleness that is negative, or over 100 years. */
  public ReadOptions {
    if (maxStaleness != null) {
      Checks.storable("maxStaleness", maxStaleness);
    }
  }

  public ReadOptions(boolean fresh, String caller) {
    this(fresh, caller, null);
  }

  public ReadOptions withCaller(String name) {
    return new ReadOptions(fresh, name, maxStaleness);
  }

  public ReadOptions withMaxStaleness(Duration most) {
    return new ReadOptions(fresh, caller, most);
  }
}
