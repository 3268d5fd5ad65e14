package redisguard;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;

/** A held lock, renewed until it is closed. It is not reentrant. */
public final class GuardLock implements AutoCloseable {
  private final Connections connections;
  private final String key;
  private final Lease lease;
  private final AtomicBoolean closed = new AtomicBoolean();

  private GuardLock(Guard guard, String key, byte[] token, Duration length) {
    this.connections = guard.connections;
    this.key = key;
    this.lease = new Lease(guard, key, token, length);
  }

  static Optional<GuardLock> acquire(Guard guard, String key, Duration length, Duration wait) {
    Connections connections = guard.connections;
    // Our own token makes a retry safe, and lets us free a lock whose grant we never saw.
    byte[] token = UUID.randomUUID().toString().getBytes(US_ASCII);
    Supplier<Request> lock = () -> Request.guard("LOCK", key).add(length).option("TOKEN", token);
    Deadline deadline = Deadline.after(wait);
    try {
      while (connections.call(lock.get()).get(0) == null) {
        if (deadline.hasPassed()) {
          return Optional.empty();
        }
        Optional<List<Object>> reply =
            connections.block(
                deadline, (connection, left) -> lock.get().option("WAIT", left).sendOn(connection));
        if (reply.isPresent() && reply.get().get(0) != null) {
          break;
        }
      }
    } catch (GuardException e) {
      connections.send(Request.guard("UNLOCK", key).add(token));
      throw e;
    }
    return Optional.of(new GuardLock(guard, key, token, length));
  }

  /** False once a renewal was refused, or none has succeeded for the lock's whole length. */
  public boolean isHeld() {
    return lease.isHeld();
  }

  /**
   * Releases the lock.
   *
   * @throws LockException if it had been lost, so that another holder may have overlapped
   */
  @Override
  public void close() {
    if (!closed.getAndSet(true) && !connections.await(lease.release())) {
      throw new LockException("the lock " + key + " was lost before it was released");
    }
  }
}
