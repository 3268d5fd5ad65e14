package redisguard;

import static java.time.Duration.ofMillis;

import java.time.Duration;
import java.util.Optional;
import java.util.function.Function;

/** The result of a read: a value, the knowledge that there is none, or a refusal. */
public final class Outcome<V> {
  private final Status status;
  private final V value;
  private final Duration retryAfter;

  private Outcome(Status status, V value, Duration retryAfter) {
    this.status = status;
    this.value = value;
    this.retryAfter = retryAfter;
  }

  public static <V> Outcome<V> of(Status status, V value) {
    return new Outcome<>(status, value, Duration.ZERO);
  }

  public static <V> Outcome<V> refused(Status status, long retryAfterMillis) {
    return new Outcome<>(status, null, ofMillis(retryAfterMillis));
  }

  /** The same outcome, with its value converted if it has one. */
  public <T> Outcome<T> map(Function<V, T> convert) {
    return new Outcome<>(status, value == null ? null : convert.apply(value), retryAfter);
  }

  public Status status() {
    return status;
  }

  /**
   * The value, or empty if the row does not exist.
   *
   * @throws RefusedException for a refusal, so that it cannot pass for "not found"
   */
  public Optional<V> value() {
    if (status.isRefusal()) {
      throw new RefusedException(status, retryAfter);
    }
    return Optional.ofNullable(value);
  }

  /** After a refusal, the time until a retry may pass. Otherwise zero. */
  public Duration retryAfter() {
    return retryAfter;
  }

  @Override
  public String toString() {
    return value == null ? status.name() : status + " " + value;
  }
}
