package redisguard;

import java.time.Duration;

/** A read was turned away. The row may well exist: answer 429 or 503, never 404. */
public final class RefusedException extends GuardException {
  private static final long serialVersionUID = 1;

  private final Status status;
  private final Duration retryAfter;

  RefusedException(Status status, Duration retryAfter) {
    super(status + ": retry after " + retryAfter.toMillis() + " ms", null);
    this.status = status;
    this.retryAfter = retryAfter;
  }

  public Status status() {
    return status;
  }

  public Duration retryAfter() {
    return retryAfter;
  }
}
