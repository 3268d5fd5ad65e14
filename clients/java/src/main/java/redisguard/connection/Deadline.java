package redisguard.connection;

import java.time.Duration;

/** A moment on the monotonic clock. */
public record Deadline(long nanos) {
  /** Keeps sums of nanoseconds from overflowing. */
  private static final Duration LONGEST = Duration.ofDays(36_500);

  public static Deadline after(Duration duration) {
    return new Deadline(System.nanoTime()).plus(duration);
  }

  public Deadline plus(Duration duration) {
    return new Deadline(nanos + (duration.compareTo(LONGEST) < 0 ? duration : LONGEST).toNanos());
  }

  public Duration left() {
    return Duration.ofNanos(Math.max(0, nanos - System.nanoTime()));
  }

  public boolean hasPassed() {
    return nanos - System.nanoTime() <= 0;
  }
}
