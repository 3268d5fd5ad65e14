package redisguard.commands;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.time.Duration.ofMillis;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import redisguard.GuardException;
import redisguard.GuardLock;
import redisguard.LockException;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Request;

/** A lock, and how it is taken. */
public final class Lock implements GuardLock {
  /** By this the server tells a lock from a cached value, since both are plain strings. */
  private static final String TOKEN_PREFIX = "lock:";

  private final Connections connections;
  private final String key;
  private final Lease lease;
  private final AtomicBoolean closed = new AtomicBoolean();

  private Lock(Connections connections, String key, byte[] token, Duration length) {
    this.connections = connections;
    this.key = key;
    lease = new Lease(connections, key, token, length, null);
  }

  /** Empty if the lock is still taken after the wait. */
  public static Optional<GuardLock> acquire(
      Connections connections, String key, Duration length, Duration wait) {
    // Our own token makes a retry safe, and lets us free a lock whose grant we never saw.
    byte[] token = (TOKEN_PREFIX + UUID.randomUUID()).getBytes(US_ASCII);
    Supplier<Request> lock = () -> Request.guard("LOCK", key).add(length).option("TOKEN", token);
    Deadline deadline = Deadline.after(wait);
    try {
      if (connections.call(lock.get()).get(0) != null) {
        return Optional.of(new Lock(connections, key, token, length));
      }
      while (!deadline.hasPassed()) {
        Optional<List<Object>> reply =
            connections.block(
                deadline, (connection, left) -> lock.get().option("WAIT", left).sendOn(connection));
        if (reply.isPresent() && reply.get().get(0) != null
            || connections.call(lock.get()).get(0) != null) {
          Lock held = new Lock(connections, key, token, length);
          // A retry does not extend a grant that we missed, so its time left is not known.
          held.lease.renew();
          return Optional.of(held);
        }
      }
      return Optional.empty();
    } catch (GuardException e) {
      disown(connections, key, token);
      throw e;
    }
  }

  /** The server may grant the lock until it has seen the waiter's connection close. */
  private static void disown(Connections connections, String key, byte[] token) {
    Runnable unlock = () -> connections.send(Request.guard("UNLOCK", key).add(token));
    unlock.run();
    for (Duration delay : List.of(ofMillis(20), ofMillis(200), connections.timeout)) {
      connections.chores.after(delay, unlock);
    }
  }

  @Override
  public boolean isHeld() {
    return lease.isHeld();
  }

  @Override
  public void close() {
    if (!closed.getAndSet(true) && !connections.await(lease.release())) {
      throw new LockException("the lock " + key + " was lost before it was released");
    }
  }
}
