package redisguard;

import static java.util.Objects.requireNonNull;

import java.time.Duration;

/** Argument checks whose messages name the argument. */
final class Checks {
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
        requireNonNull(duration, name).toMillis() > 0,
        name + " must be at least 1 ms: " + duration);
    return duration;
  }

  static Duration notNegative(String name, Duration duration) {
    that(!requireNonNull(duration, name).isNegative(), name + " must not be negative: " + duration);
    return duration;
  }

  static Duration atMost(String name, Duration duration, Duration limit) {
    that(
        notNegative(name, duration).compareTo(limit) <= 0,
        name + " must be at most " + limit + ": " + duration);
    return duration;
  }
}
