package redisguard.spring;

import java.time.Duration;
import java.util.Collections;
import java.util.List;
import org.springframework.util.ClassUtils;
import reactor.util.context.ContextView;
import redisguard.Transaction;
import redisguard.values.NotStorable;

/** What the caches need to know of this thread's transaction. It works without spring-tx too. */
public final class Transactions {
  private static final String SPRING = "org.springframework.";
  private static final boolean HAS_SPRING_TX = has(SPRING + "transaction.TransactionDefinition");
  static final boolean HAS_LISTENERS = has(SPRING + "transaction.TransactionExecutionListener");
  static final boolean HAS_JPA =
      has(SPRING + "orm.jpa.EntityManagerHolder") && has("jakarta.persistence.EntityManager");

  /** Entities that were loaded before a transaction, or outside any, are a snapshot too. */
  private record WithEntities(Transaction transaction, Duration ageThen, long then)
      implements Transaction {
    @Override
    public Duration age() {
      Duration age = ageThen.plusNanos(System.nanoTime() - then);
      return transaction == null ? age : Collections.max(List.of(age, transaction.age()));
    }

    @Override
    public boolean isReadOnly() {
      return transaction == null || transaction.isReadOnly();
    }

    @Override
    public void afterCommit(Runnable fill) {
      if (transaction == null) {
        fill.run();
      } else {
        transaction.afterCommit(fill);
      }
    }
  }

  private Transactions() {}

  static boolean has(String type) {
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

  /** What this thread's reads may be as old as. Null if they see what is committed now. */
  static Transaction snapshot() {
    Duration age = HAS_JPA ? PersistenceContexts.age() : null;
    return age == null ? current() : new WithEntities(current(), age, System.nanoTime());
  }

  /** Whether a method that is called now may be given rows from before its call. */
  static boolean hasEarlierSnapshot(String method) {
    return HAS_JPA && PersistenceContexts.age() != null
        || current() instanceof TransactionScope scope && !scope.beganWith(method);
  }

  /** For a row that is to be shared. A transaction that can write saves its changes first. */
  public static void requireNothingUnsaved() {
    Transaction transaction = current();
    if (HAS_JPA && (transaction == null || transaction.isReadOnly())) {
      String entity = PersistenceContexts.unsavedEntity();
      if (entity != null) {
        throw new NotStorable("may come from a " + entity + " that was changed and not saved");
      }
    }
  }

  static boolean isReactive(ContextView context) {
    return HAS_SPRING_TX && ReactiveTransactions.isIn(context);
  }

  /** The caches may lack what this thread's transaction has written. */
  static boolean hasWritten() {
    return current() instanceof TransactionScope scope && scope.hasWritten();
  }
}
