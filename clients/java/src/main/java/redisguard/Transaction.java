package redisguard;

import java.time.Duration;

/** The database transaction that a loader runs in, for {@link GuardedCache#within}. */
public interface Transaction {
  /** The time since the outermost transaction began, which no snapshot of it is older than. */
  Duration age();

  /** False if it may see rows that are not committed. */
  boolean isReadOnly();

  /** Runs the fill if everything that the transaction has seen so far is committed. */
  void afterCommit(Runnable fill);
}
