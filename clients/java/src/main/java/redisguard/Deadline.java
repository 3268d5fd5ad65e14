package redisguard;

import java.time.Duration;

/** A moment on the monotonic clock. */
record Deadline(long nanos) {
  /** Keeps sums of nanoseconds from overflowing. */
  private static final Duration LONGEST = Duration.ofDays(36_500);

  static Deadline after(Duration duration) {
    return new Deadline(System.nanoTime()).plus(duration);
  }

  Deadline plus(Duration duration) {
    return new Deadline(nanos + (duration.compareTo(LONGEST) < 0 ? duration : LONGEST).toNanos());
  }

  Duration left() {
    return Duration.ofNanos(Math.max(0, nanos - System.nanoTime()));
  }

  boolean hasPassed() {
    return nanos - System.nanoTime() <= 0;
  }
}
