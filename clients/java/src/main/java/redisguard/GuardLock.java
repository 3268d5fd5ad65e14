package redisguard;

import java.util.concurrent.atomic.AtomicBoolean;
import redisguard.commands.Lease;
import redisguard.connection.Connections;

/** A held lock, renewed until it is closed. It is not reentrant. */
public final class GuardLock implements AutoCloseable {
  private final Connections connections;
  private final String key;
  private final Lease lease;
  private final AtomicBoolean closed = new AtomicBoolean();

  GuardLock(Connections connections, String key, Lease lease) {
    this.connections = connections;
    this.key = key;
    this.lease = lease;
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
