package redisguard.commands;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.time.Duration.ofMillis;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import redisguard.GuardException;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Request;

/** Takes locks. */
public final class Locks {
  /** Tells a lock from a cached value, since both are plain strings. */
  private static final String TOKEN_PREFIX = "lock:";

  private static final Pattern BARE_TOKEN = Pattern.compile("[0-9a-f]{32}|[0-9a-f-]{36}");
  private static final Pattern LOCK_SEGMENT = Pattern.compile("(^|:)lock(:|$)");

  private Locks() {}

  /** Empty if the lock is still taken after the wait. */
  public static Optional<Lease> acquire(
      Connections connections, String key, Duration length, Duration wait) {
    // Our own token makes a retry safe, and lets us free a lock whose grant we never saw.
    byte[] token = newToken();
    Supplier<Request> lock = () -> Request.guard("LOCK", key).add(length).option("TOKEN", token);
    Deadline deadline = Deadline.after(wait);
    try {
      if (connections.call(lock.get()).get(0) != null) {
        return Optional.of(new Lease(connections, key, token, length));
      }
      while (!deadline.hasPassed()) {
        Optional<List<Object>> reply =
            connections.block(
                deadline, (connection, left) -> lock.get().option("WAIT", left).sendOn(connection));
        if (reply.isPresent() && reply.get().get(0) != null
            || connections.call(lock.get()).get(0) != null) {
          Lease lease = new Lease(connections, key, token, length);
          // A retry does not extend a grant that we missed, so its time left is not known.
          lease.renew();
          return Optional.of(lease);
        }
      }
      return Optional.empty();
    } catch (GuardException e) {
      disown(connections, key, token);
      throw e;
    }
  }

  /** Marks a period as begun, by a lock that is never released. Empty if one is under way. */
  public static Optional<byte[]> claim(Connections connections, String key, Duration period) {
    Request lock = Request.guard("LOCK", key).add(period).option("TOKEN", newToken());
    return Optional.ofNullable((byte[]) connections.call(lock).get(0));
  }

  /** The server may grant the lock until it has seen the waiter's connection close. */
  private static void disown(Connections connections, String key, byte[] token) {
    Runnable unlock = () -> connections.send(Request.guard("UNLOCK", key).add(token));
    unlock.run();
    for (Duration delay : List.of(ofMillis(20), ofMillis(200), connections.timeout)) {
      connections.chores.after(delay, unlock);
    }
  }

  private static byte[] newToken() {
    return (TOKEN_PREFIX + UUID.randomUUID()).getBytes(US_ASCII);
  }

  /** Whether a string that starts so is a lock. Older clients' tokens have no prefix. */
  static boolean isLock(String key, String start) {
    return start.startsWith(TOKEN_PREFIX)
        ? BARE_TOKEN.matcher(start.substring(TOKEN_PREFIX.length())).matches()
        : BARE_TOKEN.matcher(start).matches() && LOCK_SEGMENT.matcher(key).find();
  }
}
