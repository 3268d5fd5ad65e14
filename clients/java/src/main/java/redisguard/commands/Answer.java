package redisguard.commands;

import static java.nio.charset.StandardCharsets.UTF_8;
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
 * @param barrier null unless the id must be read again after a barrier on this key
 */
public record Answer(
    Status status,
    byte[] value,
    byte[] token,
    long millis,
    boolean isTagged,
    long leaseMillis,
    String barrier) {
  public static final Answer UNGUARDED_MISS = bare(null, null);

  /** Load the row, and keep it nowhere. Told from an outage by identity. */
  public static final Answer BYPASS = bare(null, null);

  public static final Answer ABSENT = bare(Status.ABSENT, null);

  /** It is BUSY, and so says nothing of the row, to whoever passes no barrier. */
  public static Answer unconfirmed(String barrier) {
    return bare(Status.BUSY, barrier);
  }

  private static Answer bare(Status status, String barrier) {
    return new Answer(status, null, null, 0, false, 0, barrier);
  }

  /** The key to await, which a reply with no value names on a followed key. Otherwise null. */
  static String barrierIn(List<Object> reply) {
    return reply.size() > 6 && reply.get(6) instanceof byte[] key ? new String(key, UTF_8) : null;
  }

  static Answer parse(List<Object> reply) {
    if (reply.size() == 1) {
      // BRIEF's bare value. It has no time left, and is never kept.
      return new Answer(Status.HIT, (byte[]) reply.get(0), null, 0, false, 0, null);
    }
    byte[] value = (byte[]) reply.get(1);
    byte[] token = (byte[]) reply.get(2);
    String name = Request.text(reply);
    if (name.equals("BYPASS")) {
      return BYPASS;
    }
    boolean isTagged = reply.size() > 4 && reply.get(4) instanceof Long tags && tags > 0;
    long millis = (Long) reply.get(3);
    long leaseMillis = reply.size() > 5 && reply.get(5) instanceof Long length ? length : millis;
    Status status = statusOf(name, value, token);
    return new Answer(status, value, token, millis, isTagged, leaseMillis, null);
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

  public boolean needsBarrier() {
    return barrier != null;
  }

  public Duration timeLeft() {
    return ofMillis(millis < 0 ? Long.MAX_VALUE : millis);
  }

  public Outcome<byte[]> outcome() {
    return status.isRefusal() ? Outcome.refused(status, millis) : Outcome.of(status, value);
  }
}
