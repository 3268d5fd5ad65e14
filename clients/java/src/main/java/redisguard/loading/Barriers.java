package redisguard.loading;

import static java.time.Duration.ofMinutes;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeoutException;
import redisguard.GuardException;
import redisguard.UnavailableException;
import redisguard.commands.Barrier;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;

/**
 * Shares GUARD.AWAIT: one is in flight for each key that is awaited, and a read takes the next. The
 * one in flight was sent before the read asked, and so may not cover a commit that it must see.
 */
public final class Barriers {
  private static final Duration LONGEST_WAIT = ofMinutes(1);

  private final Connections connections;
  private final Semaphore permits;
  private final boolean confirms;
  private final Duration wait;
  private final Duration interval;

  // Guarded by this.
  private final Map<String, CompletableFuture<String>> next = new HashMap<>();
  private final Set<String> keysWithSender = new HashSet<>();
  private final Set<String> warned = new HashSet<>();
  private boolean isClosed;

  public Barriers(Connections connections, int permits, Duration wait, Duration interval) {
    this.connections = connections;
    confirms = permits > 0;
    // With confirming off, maxStaleness still needs its barriers.
    this.permits = new Semaphore(confirms ? permits : Integer.MAX_VALUE);
    this.wait = Collections.min(List.of(wait, LONGEST_WAIT));
    this.interval = interval;
  }

  /** Whether "no such row" needs a barrier. */
  public boolean confirms() {
    return confirms;
  }

  /** By key, the proofs of barriers that were sent after this call. A batch takes one permit. */
  Map<String, String> pass(Collection<String> keys) {
    Map<String, String> proofs = new HashMap<>();
    if (connections.isInOutage() || !permits.tryAcquire()) {
      return proofs;
    }
    try {
      Map<String, CompletableFuture<String>> joined = new HashMap<>();
      keys.forEach(key -> joined.computeIfAbsent(key, this::joinNext));
      // The one in flight, and then ours.
      Deadline patience = Deadline.after(wait.plus(connections.timeout).multipliedBy(2));
      joined.forEach((key, barrier) -> proofs.compute(key, (k, v) -> await(barrier, patience)));
      return proofs;
    } finally {
      permits.release();
    }
  }

  private static String await(CompletableFuture<String> barrier, Deadline patience) {
    try {
      return barrier.get(patience.left().toNanos(), NANOSECONDS);
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    } catch (ExecutionException | TimeoutException e) {
      return null;
    }
  }

  /** No reader's thread sends a barrier, so that an interrupt fails nobody else. */
  private synchronized CompletableFuture<String> joinNext(String key) {
    if (isClosed) {
      return completedFuture(null);
    }
    if (keysWithSender.add(key)) {
      connections.chores.after(Duration.ZERO, () -> sendWhileWanted(key));
    }
    return next.computeIfAbsent(key, same -> new CompletableFuture<>());
  }

  /** Null if nobody has joined it, which ends the key's sender. */
  private synchronized CompletableFuture<String> takeNext(String key) {
    CompletableFuture<String> barrier = next.remove(key);
    if (barrier == null) {
      keysWithSender.remove(key);
    }
    return barrier;
  }

  private void sendWhileWanted(String key) {
    for (var barrier = takeNext(key); barrier != null; barrier = takeNext(key)) {
      Deadline paced = Deadline.after(interval);
      barrier.complete(send(key));
      try {
        NANOSECONDS.sleep(paced.left().toNanos());
      } catch (InterruptedException closing) {
        return;
      }
    }
  }

  /** Null for no proof. */
  private String send(String key) {
    try {
      Barrier barrier = Barrier.await(connections, key, wait);
      if (barrier.isUnfollowed()) {
        warnOnce(key, "no follower has that prefix");
      }
      return barrier.proof();
    } catch (UnavailableException e) {
      Errors.LOG.log(Level.DEBUG, "a barrier failed, so its reads load", e);
    } catch (RuntimeException e) {
      warnOnce(key, e instanceof GuardException ? e.getMessage() : e.toString());
    }
    return null;
  }

  private synchronized void warnOnce(String key, String cause) {
    if (!isClosed && warned.add(key)) {
      Errors.LOG.log(
          Level.WARNING, "reads under " + key + " cannot be confirmed, so they load: " + cause);
    }
  }

  /** Call before the chores stop, since no sender runs after that. */
  public synchronized void close() {
    isClosed = true;
    next.values().forEach(barrier -> barrier.complete(null));
    next.clear();
  }
}
