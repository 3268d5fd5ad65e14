package redisguard.commands;

import static java.time.Duration.ofMinutes;

import java.time.Duration;

/**
 * What a cache's commands say of time. Null leaves it to the server's policy.
 *
 * @param stale a duration, or FOREVER
 */
public record Times(
    Duration ttl,
    Duration jitter,
    Object stale,
    Duration early,
    Duration nullTtl,
    Duration lease,
    Duration settle) {
  public static final Duration LONGEST_NULL_TTL = ofMinutes(5);
}
