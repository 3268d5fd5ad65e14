package redisguard.spring;

import org.springframework.util.ClassUtils;
import redisguard.Transaction;

/** What the caches need to know of this thread's transaction. It works without spring-tx too. */
public final class Transactions {
  private static final boolean HAS_SPRING_TX = has("support.TransactionSynchronizationManager");
  static final boolean HAS_LISTENERS = has("TransactionExecutionListener");

  private Transactions() {}

  private static boolean has(String name) {
    String type = "org.springframework.transaction." + name;
    return ClassUtils.isPresent(type, Transactions.class.getClassLoader());
  }

  /** Runs an eviction after the commit, since before it a reader could cache the old row again. */
  public static void evictAfterCommit(Runnable eviction) {
    write(eviction, eviction, true);
  }

  /**
   * Runs a write now, or with the commit of this thread's transaction.
   *
   * @param inDoubt runs in its place if the transaction may have committed only in part
   */
  static void write(Runnable write, Runnable inDoubt, boolean isChange) {
    if (!HAS_SPRING_TX || !TransactionScope.defer(write, inDoubt, isChange)) {
      write.run();
    }
  }

  /** For an eviction that cannot wait. In a transaction it is made again after the commit. */
  static void evictNowAndAfterCommit(Runnable eviction) {
    if (HAS_SPRING_TX) {
      TransactionScope.defer(eviction, eviction, true);
    }
    eviction.run();
  }

  /** Null outside a transaction. */
  static Transaction current() {
    return HAS_SPRING_TX ? TransactionScope.innermost() : null;
  }

  /** The caches may lack what this transaction has written. */
  static boolean hasWritten(Transaction transaction) {
    return transaction != null && ((TransactionScope) transaction).hasWritten();
  }
}
