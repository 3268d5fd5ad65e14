package redisguard;

/** A held lock, renewed until it is closed. It is not reentrant. */
public interface GuardLock extends AutoCloseable {
  /** False once a renewal was refused, or none has succeeded for the lock's whole length. */
  boolean isHeld();

  /**
   * Releases the lock.
   *
   * @throws LockException if it had been lost, so that another holder may have overlapped
   */
  @Override
  void close();
}
