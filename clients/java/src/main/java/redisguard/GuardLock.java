package redisguard;

/**
 * A held lock, renewed until it is closed or garbage-collected. Any thread may close it, so it has
 * no owner and is not reentrant: {@link Guard#reentrantLock} is.
 */
public interface GuardLock extends HeldLock, AutoCloseable {
  /**
   * Releases the lock, even if the thread is interrupted.
   *
   * @throws LockException if it had been lost, so that another holder may have overlapped
   */
  @Override
  void close();
}
