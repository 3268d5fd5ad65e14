package redisguard;

import java.util.concurrent.CompletionStage;

/** What the holder of a lock can know of it. */
public interface HeldLock {
  /** Greater for each later holder. A store that refuses lower ones is safe from a paused one. */
  long fence();

  /** False for good, once the lock is released, is lost, or may be. It asks no server. */
  boolean isHeld();

  /**
   * Asks the server whether the lock is still held.
   *
   * @throws LockException if it is not
   * @throws UnavailableException if the server does not answer
   */
  void verify();

  /** Completes once the lock is lost, or may be. It never does after a release in good time. */
  CompletionStage<Void> lost();
}
