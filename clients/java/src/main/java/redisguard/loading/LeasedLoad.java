package redisguard.loading;

import static java.time.Duration.ofMillis;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.function.Function;
import java.util.stream.Stream;
import redisguard.GuardException;
import redisguard.Tagged;
import redisguard.UnavailableException;
import redisguard.commands.Answer;
import redisguard.commands.Lease;
import redisguard.connection.Errors;

/**
 * Loads under leases, and ends each of them: with a fill, a release or a back-off.
 *
 * @param outdateError is run if the loader's error is not good for later callers
 */
record LeasedLoad(Table table, Query query, Loads loads, Runnable outdateError) {
  Map<String, Result> run(Map<String, Answer> granted) {
    return run(granted, loads::probeAndLoad);
  }

  private Map<String, Result> run(
      Map<String, Answer> granted, Function<Set<String>, Map<String, Tagged<byte[]>>> load) {
    Map<String, Result> results = new HashMap<>();
    if (!query.mayFill(table.settings().settle)) {
      // The transaction grew old while it waited for the lease.
      granted.forEach(table.reads()::release);
      outdateError.run();
      load.apply(granted.keySet())
          .forEach((id, row) -> results.put(id, Result.loaded(row, Result.GoodFor.NOBODY_ELSE)));
      return results;
    }
    Map<String, Lease> leases = new LinkedHashMap<>();
    granted.forEach((id, answer) -> leases.put(id, hold(id, answer)));
    Map<String, Tagged<byte[]>> rows;
    try {
      rows = load.apply(leases.keySet());
    } catch (RuntimeException | Error e) {
      giveUp(leases.values(), e);
      throw e;
    }
    Map<String, CompletableFuture<Boolean>> fills = new LinkedHashMap<>();
    leases.forEach((id, lease) -> fills.put(id, fill(id, rows.get(id), lease)));
    fills.forEach((id, fill) -> results.put(id, resultOf(rows.get(id), goodFor(fill))));
    return results;
  }

  private Result resultOf(Tagged<byte[]> row, Result.GoodFor goodFor) {
    boolean isHidden = row.value() == null && loads.hidesAbsence();
    return Result.loaded(row, isHidden ? Result.GoodFor.NOBODY_ELSE : goodFor);
  }

  /** Empty if the database fails, so that the cached values stand. */
  Map<String, Result> refresh(Map<String, Answer> granted) {
    try {
      return run(granted, loads::load);
    } catch (GuardException e) {
      if (table.isOwnError(e)) {
        // The application now answers so for these ids, as it does for a deleted row.
        granted.keySet().forEach(table.writes()::discard);
        throw e;
      }
      Errors.LOG.log(Level.WARNING, "a refresh failed", e);
      return Map.of();
    }
  }

  /** With no turn free, the leases go back for a later reader to take. */
  void refreshInBackground(Map<String, Answer> granted) {
    Semaphore turns = table.client().refreshTurns();
    if (turns.tryAcquire()) {
      // The future swallows the application's own error, which no caller is left to take.
      var refresh = new FutureTask<>(() -> loads.holding(turns, () -> refresh(granted)));
      table.client().connections().chores.after(Duration.ZERO, refresh);
    } else {
      granted.forEach(table.reads()::release);
    }
  }

  private Lease hold(String id, Answer answer) {
    Duration length = ofMillis(Math.max(1, answer.leaseMillis()));
    return new Lease(
        table.client().connections(),
        table.keys().key(id),
        answer.token(),
        length,
        table.settings().loadTimeout);
  }

  /** A cancelled load, or the application's own error, says nothing about the database. */
  private void giveUp(Collection<Lease> leases, Throwable error) {
    Duration backoff = table.settings().backoff;
    if (Thread.currentThread().isInterrupted()) {
      leases.forEach(Lease::release);
    } else if (table.isOwnError(error)) {
      List<CompletableFuture<Boolean>> releases = leases.stream().map(Lease::release).toList();
      if (releases.stream().anyMatch(release -> goodFor(release) != Result.GoodFor.EVERYONE)) {
        outdateError.run();
      }
    } else {
      String batch = leases.size() > 1 ? UUID.randomUUID().toString() : null;
      awaitReports(
          leases.stream().map(it -> backoff.isZero() ? it.release() : it.fail(backoff, batch)));
    }
  }

  /** So that a caller who retries through another instance finds the back-off. */
  private void awaitReports(Stream<CompletableFuture<?>> reports) {
    try {
      table
          .client()
          .connections()
          .await(CompletableFuture.allOf(reports.toArray(CompletableFuture<?>[]::new)));
    } catch (GuardException e) {
      Errors.LOG.log(Level.DEBUG, "a lease was not given back, so it will lapse", e);
    }
  }

  /** False if the token no longer held. */
  private CompletableFuture<Boolean> fill(String id, Tagged<byte[]> row, Lease lease) {
    if (!row.isStored()) {
      return lease.release();
    }
    lease.stopRenewing();
    return table
        .writes()
        .fill(id, row, lease.token())
        .whenComplete(
            (isStored, error) -> {
              if (error != null) {
                lease.release();
              }
            });
  }

  /** A server that is down or full costs the caching, not the row. */
  private Result.GoodFor goodFor(CompletableFuture<Boolean> fill) {
    try {
      boolean wasHeld = table.client().connections().await(fill);
      return wasHeld ? Result.GoodFor.EVERYONE : Result.GoodFor.EARLIER_CALLERS;
    } catch (GuardException e) {
      if (!(e instanceof UnavailableException) && !Errors.code(e).equals("OOM")) {
        throw e;
      }
      Errors.LOG.log(Level.WARNING, "a loaded row was not cached: " + e.getMessage());
      return query.transaction() == null ? Result.GoodFor.EVERYONE : Result.GoodFor.EARLIER_CALLERS;
    }
  }
}
