package redisguard.commands;

import static java.time.Duration.ofMillis;

import java.time.Duration;
import java.util.List;
import redisguard.Outcome;
import redisguard.Status;
import redisguard.connection.Request;

/**
 * The server's reply to a read.
 *
 * @param status null for a miss, which with no token means that Redis cannot grant a lease
 * @param leaseMillis the length of the lease that the token holds
 */
public record Answer(
    Status status, byte[] value, byte[] token, long millis, boolean isTagged, long leaseMillis) {
  public static final Answer UNGUARDED_MISS = new Answer(null, null, null, 0, false, 0);

  public static Answer absent(long markAge) {
    return new Answer(Status.ABSENT, null, null, markAge, false, 0);
  }

  static Answer parse(List<Object> reply) {
    if (reply.size() == 1) {
      // BRIEF's bare value. It has no time left, and is never kept.
      return new Answer(Status.HIT, (byte[]) reply.get(0), null, 0, false, 0);
    }
    byte[] value = (byte[]) reply.get(1);
    byte[] token = (byte[]) reply.get(2);
    String name = Request.text(reply);
    boolean isTagged = reply.size() > 4 && reply.get(4) instanceof Long tags && tags > 0;
    long millis = (Long) reply.get(3);
    long leaseMillis = reply.size() > 5 && reply.get(5) instanceof Long length ? length : millis;
    return new Answer(statusOf(name, value, token), value, token, millis, isTagged, leaseMillis);
  }

  private static Status statusOf(String name, byte[] value, byte[] token) {
    return switch (name) {
      case "HIT", "STALE", "NULL", "ABSENT", "INVALID", "FAILED", "LIMITED", "CHALLENGE" ->
          Status.valueOf(name);
      // Also a newer server's statuses: a value is ours to serve, a token obliges us to load.
      default -> value != null ? Status.STALE : token != null ? null : Status.BUSY;
    };
  }

  public boolean isMiss() {
    return status == null;
  }

  /** True for ABSENT from a marked filter. */
  public boolean hasMarkAge() {
    return status == Status.ABSENT && millis > 0;
  }

  public Duration timeLeft() {
    return ofMillis(millis < 0 ? Long.MAX_VALUE : millis);
  }

  public Outcome<byte[]> outcome() {
    return status.isRefusal() ? Outcome.refused(status, millis) : Outcome.of(status, value);
  }
}
