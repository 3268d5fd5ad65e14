package redisguard.checks;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofDays;
import static java.time.Duration.ofMillis;
import static java.util.Objects.requireNonNull;

import java.time.Duration;

/** Internal: argument checks whose messages name the argument. */
public final class Checks {
  /** The server's limit. */
  private static final Duration CENTURY = ofDays(36_500);

  private static final int LONGEST_TAG = 1024;

  private Checks() {}

  public static void that(boolean condition, String message) {
    if (!condition) {
      throw new IllegalArgumentException(message);
    }
  }

  public static void positive(String name, long number) {
    that(number > 0, name + " must be positive: " + number);
  }

  public static Duration positive(String name, Duration duration) {
    that(
        requireNonNull(duration, name).compareTo(ofMillis(1)) >= 0,
        name + " must be at least 1 ms: " + duration);
    return duration;
  }

  public static Duration notNegative(String name, Duration duration) {
    that(!requireNonNull(duration, name).isNegative(), name + " must not be negative: " + duration);
    return duration;
  }

  /** For a time that is sent to the server. */
  public static Duration storable(String name, Duration duration) {
    that(
        notNegative(name, duration).compareTo(CENTURY) <= 0,
        name + " must be at most 100 years: " + duration);
    return duration;
  }

  public static Duration positiveStorable(String name, Duration duration) {
    return storable(name, positive(name, duration));
  }

  public static Duration atMost(String name, Duration duration, Duration limit) {
    that(
        notNegative(name, duration).compareTo(limit) <= 0,
        name + " must be at most " + limit + ": " + duration);
    return duration;
  }

  public static void tag(String tag) {
    int length = requireNonNull(tag, "tag").getBytes(UTF_8).length;
    if (length > LONGEST_TAG) {
      throw new IllegalArgumentException(
          "a tag has " + length + " bytes; the limit is " + LONGEST_TAG);
    }
  }
}
