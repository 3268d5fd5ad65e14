package redisguard.commands;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.function.BooleanSupplier;
import redisguard.GuardException;
import redisguard.UnavailableException;
import redisguard.connection.Chores;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** How long a granted lock is sure to last, and the watch that keeps that up to date. */
final class Hold {
  private static final Duration WATCH_PERIOD = ofMillis(250);

  /** In milliseconds, between polls for the replicas. The last repeats. */
  private static final int[] PAUSES = {0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128};

  /** By this poll a replica is late enough to ask Sentinel about it. */
  private static final int LATE = 8;

  private final Connections connections;
  private final String key;
  private final byte[] token;
  private final Duration length;

  /** Once it has passed, it never changes. */
  private Deadline until;

  private boolean isReleased;
  private Future<?> nextLook;
  private CompletableFuture<Void> loss;

  /** The grant lasts until then on the primary, and so many replicas do not yet have it. */
  Hold(
      Connections connections,
      String key,
      byte[] token,
      Duration length,
      Deadline granted,
      long missingReplicas) {
    this.connections = connections;
    this.key = key;
    this.token = token;
    this.length = length;
    until = missingReplicas == 0 || connections.replicaWait.isZero() ? granted : replicated(null);
    if (until.hasPassed()) {
      throw unavailable("it ended before it could be used", null);
    }
  }

  synchronized boolean isHeld() {
    return !isReleased && !until.hasPassed();
  }

  boolean verify() {
    if (isHeld() && (Long) connections.call(ask()).get(0) == 0) {
      setEnd(Deadline.after(Duration.ZERO));
    }
    return isHeld();
  }

  /** Ends the watch, and says whether the lock was held until now. */
  synchronized boolean release() {
    boolean wasHeld = isHeld();
    isReleased |= wasHeld;
    nextLook.cancel(false);
    return wasHeld;
  }

  synchronized CompletionStage<Void> lost() {
    if (!isReleased && until.hasPassed()) {
      return CompletableFuture.completedStage(null);
    }
    if (loss == null) {
      loss = new CompletableFuture<>();
      awaitEnd();
    }
    return loss.minimalCompletionStage();
  }

  /** On the JDK's timer, which neither a silent server nor a closed client holds up. */
  private synchronized void awaitEnd() {
    if (isHeld()) {
      long nanos = Math.min(until.left().toNanos(), ofSeconds(1).toNanos());
      CompletableFuture.delayedExecutor(nanos, NANOSECONDS, Runnable::run).execute(this::awaitEnd);
    } else if (!isReleased) {
      loss.completeAsync(() -> null, Hold::inNewThread);
    }
  }

  /** The application's listeners may block. */
  private static void inNewThread(Runnable task) {
    Chores.daemons("guard-lock-lost").newThread(task).start();
  }

  private synchronized void setEnd(Deadline end) {
    if (isHeld()) {
      until = end;
      if (loss != null && end.hasPassed()) {
        awaitEnd();
      }
    }
  }

  /** Renews the lock once a third of it is gone. Meanwhile it looks for a loss. */
  synchronized void watch(BooleanSupplier hasHolder) {
    var pauses = List.of(WATCH_PERIOD, length.dividedBy(3), until.left().dividedBy(2));
    nextLook = connections.chores.after(Collections.min(pauses), () -> look(hasHolder));
  }

  private void look(BooleanSupplier hasHolder) {
    if (!isHeld()) {
      return;
    }
    if (!hasHolder.getAsBoolean()) {
      Errors.LOG.log(Level.WARNING, "the holder of the lock " + key + " is gone: it will lapse");
      return;
    }
    try {
      setEnd(replicated(isDue() ? length : null));
    } catch (GuardException e) {
      Errors.LOG.log(Level.DEBUG, "the next try may be in time", e);
    }
    watch(hasHolder);
  }

  private synchronized boolean isDue() {
    return until.left().compareTo(length.dividedBy(3).multipliedBy(2)) <= 0;
  }

  /** The lock's end on every replica that could be promoted. It has passed if the lock is lost. */
  private Deadline replicated(Duration renewal) {
    Deadline deadline = Deadline.after(connections.replicaWait);
    GuardException trouble = null;
    for (int poll = 0; ; poll++) {
      boolean isLast = poll > 0 && deadline.hasPassed();
      String view = connections.hasSentinel() ? "" : null;
      if (view != null && (poll >= LATE || isLast)) {
        try {
          view = connections.sentinelView();
        } catch (GuardException e) {
          trouble = e;
        }
      }
      Deadline asked = Deadline.after(Duration.ZERO);
      Request ask = ask().option("RENEW", poll == 0 ? renewal : null).option("SENTINEL", view);
      List<Object> reply = connections.call(ask);
      if ((Long) reply.get(1) == 0 || connections.replicaWait.isZero()) {
        return asked.plus(ofMillis((Long) reply.get(0)));
      }
      if (isLast) {
        String why = reply.get(1) + " of the replicas that could be promoted lack it";
        throw unavailable(trouble == null ? why : why + ", and Sentinel cannot be asked", trouble);
      }
      Connections.pause(deadline, ofMillis(PAUSES[Math.min(poll, PAUSES.length - 1)]));
    }
  }

  private Request ask() {
    return Request.guard("VERIFY", key).add(token);
  }

  private UnavailableException unavailable(String why, Throwable cause) {
    return new UnavailableException("the lock " + key + " was given back: " + why, cause);
  }
}
