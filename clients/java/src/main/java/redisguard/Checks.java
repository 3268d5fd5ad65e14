package redisguard;

import static java.time.Duration.ofDays;
import static java.time.Duration.ofMillis;
import static java.util.Objects.requireNonNull;

import java.time.Duration;

/** Argument checks whose messages name the argument. */
final class Checks {
  /** The server's limit. */
  private static final Duration CENTURY = ofDays(36_500);

  private Checks() {}

  static void that(boolean condition, String message) {
    if (!condition) {
      throw new IllegalArgumentException(message);
    }
  }

  static void positive(String name, long number) {
    that(number > 0, name + " must be positive: " + number);
  }

  static Duration positive(String name, Duration duration) {
    that(
        requireNonNull(duration, name).compareTo(ofMillis(1)) >= 0,
        name + " must be at least 1 ms: " + duration);
    return duration;
  }

  static Duration notNegative(String name, Duration duration) {
    that(!requireNonNull(duration, name).isNegative(), name + " must not be negative: " + duration);
    return duration;
  }

  /** For a time that is sent to the server. */
  static Duration storable(String name, Duration duration) {
    that(
        notNegative(name, duration).compareTo(CENTURY) <= 0,
        name + " must be at most 100 years: " + duration);
    return duration;
  }

  static Duration positiveStorable(String name, Duration duration) {
    return storable(name, positive(name, duration));
  }

  static Duration atMost(String name, Duration duration, Duration limit) {
    that(
        notNegative(name, duration).compareTo(limit) <= 0,
        name + " must be at most " + limit + ": " + duration);
    return duration;
  }
}
