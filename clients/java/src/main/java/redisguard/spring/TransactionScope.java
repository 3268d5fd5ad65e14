package redisguard.spring;

import static java.time.Duration.ofDays;
import static java.time.Duration.ofNanos;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.core.Ordered;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;
import redisguard.Transaction;
import redisguard.UnavailableException;
import redisguard.connection.Errors;

/**
 * The cache's work that waits for one transaction. A transaction that it has suspended counts too,
 * since with two databases a method can still use that one's connection.
 */
final class TransactionScope implements TransactionSynchronization, Transaction {
  private static final ThreadLocal<TransactionScope> SUSPENDED = new ThreadLocal<>();
  private static final boolean HEARS_OF_SAVEPOINTS =
      ClassUtils.hasMethod(TransactionSynchronization.class, "savepointRollback", Object.class);
  private static final String SAVEPOINTS = "savepointCounter";
  static final Duration UNKNOWN_AGE = ofDays(Integer.MAX_VALUE);

  private record Write(Runnable write, Runnable inDoubt) {}

  private final TransactionScope outer = SUSPENDED.get();

  /** Null if nobody saw the transaction begin. */
  private final Long beganAt;

  private final boolean isReadOnly =
      TransactionSynchronizationManager.isCurrentTransactionReadOnly();
  private final boolean seesOthersUncommitted =
      Objects.equals(
          TransactionSynchronizationManager.getCurrentTransactionIsolationLevel(),
          TransactionDefinition.ISOLATION_READ_UNCOMMITTED);
  private final List<Runnable> fills = new ArrayList<>();
  private final Deque<Write> writes = new ArrayDeque<>();
  private boolean hasWritten;

  private TransactionScope(Long beganAt) {
    this.beganAt = beganAt;
    TransactionSynchronizationManager.registerSynchronization(this);
  }

  static void begin() {
    if (isInTransaction() && find() == null) {
      new TransactionScope(System.nanoTime());
    }
  }

  private static boolean isInTransaction() {
    return TransactionSynchronizationManager.isActualTransactionActive()
        && TransactionSynchronizationManager.isSynchronizationActive();
  }

  private static TransactionScope find() {
    for (var hook : TransactionSynchronizationManager.getSynchronizations()) {
      if (hook instanceof TransactionScope scope) {
        return scope;
      }
    }
    return null;
  }

  /** Null outside a transaction. */
  static TransactionScope innermost() {
    if (!isInTransaction()) {
      return SUSPENDED.get();
    }
    TransactionScope scope = find();
    return scope == null ? new TransactionScope(null) : scope;
  }

  /** False if the caller must make the write now. */
  static boolean defer(Runnable write, Runnable inDoubt, boolean isChange) {
    TransactionScope scope = innermost();
    if (scope == null) {
      return false;
    }
    boolean isDeferred = isInTransaction();
    if (isDeferred) {
      scope.writes.add(new Write(write, inDoubt));
    }
    for (TransactionScope each = scope; each != null; each = each.outer) {
      if (isChange && !(isDeferred && each == scope)) {
        // The change may have gone through a suspended transaction's connection.
        each.writes.add(new Write(inDoubt, inDoubt));
      }
      if (isChange || !each.isReadOnly) {
        each.hasWritten = true;
        each.fills.clear();
      }
    }
    return isDeferred;
  }

  /** Spring names a transaction after the method that it was begun for. */
  boolean beganWith(String method) {
    return outer == null
        && method.equals(TransactionSynchronizationManager.getCurrentTransactionName());
  }

  boolean hasWritten() {
    return hasWritten || outer != null && outer.hasWritten();
  }

  @Override
  public Duration age() {
    if (beganAt == null || seesOthersUncommitted) {
      return UNKNOWN_AGE;
    }
    return outer == null ? ofNanos(System.nanoTime() - beganAt) : outer.age();
  }

  @Override
  public boolean isReadOnly() {
    return isReadOnly && (outer == null || outer.isReadOnly());
  }

  /** Before the application's hooks, which may tell others to read. */
  @Override
  public int getOrder() {
    return Ordered.HIGHEST_PRECEDENCE;
  }

  @Override
  public void suspend() {
    SUSPENDED.set(this);
  }

  @Override
  public void resume() {
    if (outer == null) {
      SUSPENDED.remove();
    } else {
      SUSPENDED.set(outer);
    }
  }

  @Override
  public void savepointRollback(Object savepoint) {
    doubtAll();
  }

  /** Spring before 6.2 tells of no rollback to a savepoint, so there any savepoint counts. */
  @Override
  public void beforeCommit(boolean readOnly) {
    if (!HEARS_OF_SAVEPOINTS
        && TransactionSynchronizationManager.getResourceMap().values().stream()
            .map(DirectFieldAccessor::new)
            .filter(holder -> holder.isReadableProperty(SAVEPOINTS))
            .anyMatch(holder -> !Objects.equals(holder.getPropertyValue(SAVEPOINTS), 0))) {
      doubtAll();
    }
  }

  private void doubtAll() {
    fills.clear();
    for (int left = writes.size(); left > 0; left--) {
      Runnable inDoubt = writes.remove().inDoubt;
      writes.add(new Write(inDoubt, inDoubt));
    }
  }

  @Override
  public void afterCommit(Runnable fill) {
    if (!hasWritten()) {
      fills.add(fill);
    }
  }

  @Override
  public void afterCommit() {
    fills.forEach(outer == null ? TransactionScope::attempt : outer::afterCommit);
    fills.clear();
    makeWrites();
  }

  /** Spring calls this whatever other hooks throw, and also if one of them registered us. */
  @Override
  public void afterCompletion(int status) {
    if (status == STATUS_UNKNOWN) {
      doubtAll();
    }
    if (status != STATUS_ROLLED_BACK) {
      makeWrites();
    }
  }

  private void makeWrites() {
    while (!writes.isEmpty()) {
      attempt(writes.remove().write);
    }
  }

  /** The database has committed, so the caller must not think that it failed. */
  private static void attempt(Runnable write) {
    try {
      write.run();
    } catch (UnavailableException e) {
      Errors.LOG.log(Level.DEBUG, "a write after a commit is kept for a retry", e);
    } catch (RuntimeException e) {
      Errors.LOG.log(Level.ERROR, "a write after a commit failed", e);
    }
  }
}
