package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import redisguard.commands.FilterHealth;
import redisguard.commands.FilterRebuild;
import redisguard.commands.KeySpace;
import redisguard.commands.Lease;
import redisguard.commands.Locks;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** Builds a filter from its source whenever it needs that. One instance does the work. */
final class FilterKeeper {
  private static final Duration LOOK = ofMillis(100);
  private static final Duration BETWEEN_CHECKS = ofSeconds(5);
  private static final Duration FIRST_PAUSE = ofSeconds(1);
  private static final Duration LONGEST_PAUSE = ofMinutes(1);
  private static final Duration LOCK_LENGTH = ofSeconds(10);

  /** What a filter is built from, and how often. */
  record Source(RebuildOptions size, Duration every, Callable<? extends Stream<?>> ids) {}

  private final Connections connections;
  private final KeySpace keys;
  private final Source source;

  /** Counts our suspensions. Only a build of our own, begun after the last, ends them. */
  private final AtomicLong suspensions = new AtomicLong();

  private volatile long suspensionsMadeGood;
  private volatile long lossesAtCheck = -1;
  private volatile Deadline nextCheck = Deadline.after(Duration.ZERO);

  /** After a check that could not vouch for the filter. */
  private volatile Deadline nextTry = Deadline.after(Duration.ZERO);

  private final AtomicBoolean isBuilding = new AtomicBoolean();

  /** A source that fails or is empty gets longer and longer pauses. */
  private volatile Deadline nextBuild = Deadline.after(Duration.ZERO);

  private volatile Duration pause = FIRST_PAUSE;

  FilterKeeper(Connections connections, KeySpace keys, Source source) {
    this.connections = connections;
    this.keys = keys;
    this.source = source;
  }

  FilterKeeper start() {
    connections.chores.repeat(LOOK, this::look);
    return this;
  }

  /** After a lost connection the filter may be an old copy, which lacks real ids. */
  boolean isTrusted() {
    return isChecked() && suspensions.get() == suspensionsMadeGood;
  }

  private boolean isChecked() {
    return lossesAtCheck == connections.losses();
  }

  /** The filter has missed an add. A build that another instance has begun may miss it too. */
  void oweBuild() {
    suspensions.incrementAndGet();
    nextCheck = Deadline.after(Duration.ZERO);
  }

  private void look() {
    if (connections.isInOutage() || !(isChecked() ? nextCheck : nextTry).hasPassed()) {
      return;
    }
    try {
      check();
    } catch (UnavailableException e) {
      Errors.LOG.log(Level.DEBUG, "cannot check the filter " + keys.filterName(), e);
    } catch (GuardException e) {
      Errors.LOG.log(Level.WARNING, "cannot check the filter " + keys.filterName(), e);
      // A mistake such as a missing permission does not mend itself at once.
      nextTry = Deadline.after(FIRST_PAUSE);
    }
  }

  private void check() {
    final long losses = connections.losses();
    nextCheck = Deadline.after(Collections.min(List.of(BETWEEN_CHECKS, source.every)));
    long owed;
    synchronized (this) {
      if (suspensions.get() != suspensionsMadeGood
          && FilterHealth.suspendUnlessMarked(connections, keys)) {
        suspensions.incrementAndGet();
      }
      owed = suspensions.get();
    }
    FilterHealth health = FilterHealth.of(connections, keys);
    if (health.isMarked()) {
      suspensionsMadeGood = owed;
      lossesAtCheck = losses;
      return;
    }
    // Without the lock we only look: a suspension could undo the holder's commit.
    if (health.doubtfulShards().isEmpty()) {
      lossesAtCheck = losses;
    } else {
      nextTry = Deadline.after(FIRST_PAUSE);
    }
    // On a thread of its own, so that a long scan holds up no check.
    if (!isBuilding.getAndSet(true)) {
      connections.chores.after(Duration.ZERO, this::buildIfOurs);
    }
  }

  private void buildIfOurs() {
    try {
      String name = keys.filterName() + ":keeper";
      Optional<Lease> lock = Locks.acquire(connections, name, LOCK_LENGTH, Duration.ZERO);
      try {
        lock.ifPresent(held -> repair());
      } finally {
        lock.ifPresent(Lease::release);
      }
    } catch (GuardException e) {
      Errors.LOG.log(Level.WARNING, "the filter " + keys.filterName() + " was not rebuilt", e);
    } finally {
      isBuilding.set(false);
    }
  }

  private void repair() {
    final long losses = connections.losses();
    final long owed = suspensions.get();
    FilterHealth health = FilterHealth.of(connections, keys);
    if (health.isMarked()) {
      return;
    }
    FilterHealth.suspend(connections, health.doubtfulShards());
    lossesAtCheck = losses;
    if (nextBuild.hasPassed()) {
      buildIfDue(health, owed);
    }
  }

  private void buildIfDue(FilterHealth health, long owed) {
    String schedule = keys.filterName() + ":rebuilt";
    Optional<byte[]> period = Locks.claim(connections, schedule, source.every);
    if (period.isEmpty() && !health.needsBuild() && owed == suspensionsMadeGood) {
      return;
    }
    RebuildOptions size = source.size;
    long capacity = Math.max(size.capacity(), 2 * health.items());
    Rebuild end = null;
    try {
      end =
          new FilterRebuild(connections, keys)
              .run(new RebuildOptions(capacity, size.errorRate(), size.trust()), source.ids);
    } finally {
      if (end == Rebuild.COMMITTED) {
        pause = FIRST_PAUSE;
        madeGood(owed);
      } else {
        nextBuild = Deadline.after(pause);
        nextCheck = Deadline.after(FIRST_PAUSE);
        pause = Collections.min(List.of(pause.multipliedBy(2), LONGEST_PAUSE));
        period.ifPresent(token -> connections.send(Request.guard("UNLOCK", schedule).add(token)));
      }
    }
  }

  /** A check may have suspended the new generation, or a later add may be missing from it. */
  private synchronized void madeGood(long owed) {
    suspensionsMadeGood = owed;
    if (suspensions.get() != owed) {
      FilterHealth.suspendUnlessMarked(connections, keys);
    }
  }
}
