package redisguard;

import java.time.Duration;
import redisguard.checks.Checks;

/**
 * The size of a rebuilt filter.
 *
 * @param capacity the ids expected in all shards together
 * @param trust how long the filter gates without another rebuild; null for no limit
 */
public record RebuildOptions(long capacity, double errorRate, Duration trust) {
  /** Checks the arguments. */
  public RebuildOptions {
    Checks.positive("capacity", capacity);
    Checks.that(errorRate > 0 && errorRate < 1, "errorRate must be between 0 and 1: " + errorRate);
    if (trust != null) {
      Checks.positiveStorable("trust", trust);
    }
  }

  /** Room for that many ids, with 1% false positives. */
  public static RebuildOptions forCapacity(long capacity) {
    return new RebuildOptions(capacity, 0.01, null);
  }

  public RebuildOptions withErrorRate(double rate) {
    return new RebuildOptions(capacity, rate, trust);
  }

  public RebuildOptions withTrust(Duration duration) {
    return new RebuildOptions(capacity, errorRate, duration);
  }
}
