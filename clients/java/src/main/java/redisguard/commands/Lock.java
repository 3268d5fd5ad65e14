package redisguard.commands;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.time.Duration.ofMillis;

import java.lang.ref.WeakReference;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import redisguard.GuardException;
import redisguard.GuardLock;
import redisguard.LockException;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** A lock, and how it is taken. */
public final class Lock implements GuardLock {
  /** By this a server that has just restarted tells a lock from a cached value. */
  private static final String TOKEN_PREFIX = "lock:";

  private final Connections connections;
  private final String key;
  private final byte[] token;
  private final long fence;
  private final Hold hold;
  private final AtomicBoolean closed = new AtomicBoolean();

  private Lock(Connections connections, String key, byte[] token, long fence, Hold hold) {
    this.connections = connections;
    this.key = key;
    this.token = token;
    this.fence = fence;
    this.hold = hold;
  }

  /** Empty if the lock is still taken after the wait. It is not renewed past its owner, if any. */
  public static Optional<GuardLock> acquire(
      Connections connections, String key, Duration length, Duration wait, Thread owner) {
    // Our own token makes a retry safe, and lets us free a lock whose grant we never saw.
    byte[] token = (TOKEN_PREFIX + UUID.randomUUID()).getBytes(US_ASCII);
    Supplier<Request> ask =
        () -> Request.guard("LOCK", key).add(length).option("TOKEN", token).add("DETAILS");
    try {
      Grant grant = awaitGrant(connections, ask, Deadline.after(wait));
      if (grant == null) {
        return Optional.empty();
      }
      Hold hold = new Hold(connections, key, token, length, grant.until, grant.missingReplicas);
      Lock lock = new Lock(connections, key, token, grant.fence, hold);
      var handle = new WeakReference<>(lock);
      hold.watch(() -> !handle.refersTo(null) && (owner == null || owner.isAlive()));
      return Optional.of(lock);
    } catch (GuardException e) {
      disown(connections, key, token);
      throw e;
    }
  }

  private record Grant(long fence, Deadline until, long missingReplicas) {
    /** Null for a refusal. */
    static Grant of(Supplier<List<Object>> call) {
      Deadline asked = Deadline.after(Duration.ZERO);
      List<Object> reply = call.get();
      if (reply == null || reply.get(0) == null) {
        return null;
      }
      Deadline until = asked.plus(ofMillis((Long) reply.get(2)));
      return new Grant((Long) reply.get(1), until, (Long) reply.get(3));
    }
  }

  private static Grant awaitGrant(Connections connections, Supplier<Request> ask, Deadline end) {
    Connections.Blocking<List<Object>> waiting =
        (connection, left) -> ask.get().option("WAIT", left).sendOn(connection);
    while (true) {
      Grant grant = Grant.of(() -> connections.call(ask.get()));
      if (grant != null || end.hasPassed()) {
        return grant;
      }
      grant = Grant.of(() -> connections.block(end, waiting).orElse(null));
      if (grant != null) {
        return grant;
      }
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
  public long fence() {
    return fence;
  }

  @Override
  public boolean isHeld() {
    return hold.isHeld();
  }

  @Override
  public void verify() {
    requireHeld(hold.verify());
  }

  @Override
  public CompletionStage<Void> lost() {
    return hold.lost();
  }

  @Override
  public void close() {
    if (!closed.getAndSet(true)) {
      boolean wasHeld = hold.release();
      var reply = connections.send(Request.guard("UNLOCK", key).add(token));
      try {
        requireHeld(Request.isOne(Errors.uninterruptibly(() -> connections.await(reply))));
      } finally {
        // A loss matters more to the caller than a failure to release.
        requireHeld(wasHeld);
      }
    }
  }

  private void requireHeld(boolean isHeld) {
    if (!isHeld) {
      throw new LockException("the lock " + key + " was lost before it was released");
    }
  }
}
