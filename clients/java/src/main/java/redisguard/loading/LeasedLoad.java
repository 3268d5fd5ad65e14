package redisguard.loading;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.Objects.requireNonNullElse;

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
import java.util.concurrent.RejectedExecutionException;
import java.util.function.Function;
import java.util.stream.Stream;
import redisguard.GuardException;
import redisguard.LoadException;
import redisguard.Tagged;
import redisguard.UnavailableException;
import redisguard.commands.Answer;
import redisguard.commands.Lease;
import redisguard.connection.Connections;
import redisguard.connection.Errors;

/**
 * Loads under leases, and ends each of them: with a fill, a release or a back-off.
 *
 * @param outdateError is run if the loader's error is not good for later callers
 */
record LeasedLoad(Table table, Query query, Loads loads, Runnable outdateError) {
  private static final Duration DEFAULT_LEASE = ofSeconds(3);

  Map<String, Result> run(Map<String, Answer> granted) {
    return run(granted, loads::probeAndLoad);
  }

  private Map<String, Result> run(
      Map<String, Answer> granted, Function<Set<String>, Map<String, Tagged<byte[]>>> load) {
    Map<String, Result> results = new HashMap<>();
    if (!query.mayFill(table.writes().times().settle())) {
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
    fills.forEach((id, fill) -> results.put(id, Result.loaded(rows.get(id), goodFor(fill))));
    return results;
  }

  /** Empty if the database fails, so that the cached values stand. */
  Map<String, Result> refresh(Map<String, Answer> granted) {
    try {
      return run(granted, loads::load);
    } catch (GuardException e) {
      if (isOwnError(e)) {
        // The application now answers so for these ids, as it does for a deleted row.
        granted.keySet().forEach(table.writes()::discard);
        throw e;
      }
      Errors.LOG.log(Level.WARNING, "a refresh failed", e);
      return Map.of();
    }
  }

  /** With the pool full, the leases go back for a later reader to take. */
  void refreshInBackground(Map<String, Answer> granted) {
    try {
      // The future swallows the application's own error, which no caller is left to take.
      table.client().refreshers().submit(() -> refresh(granted));
    } catch (RejectedExecutionException e) {
      granted.forEach(table.reads()::release);
    }
  }

  private Lease hold(String id, Answer answer) {
    Connections connections = table.client().connections();
    String key = table.keys().key(id);
    if (answer.isMiss()) {
      return new Lease(connections, key, answer.token(), ofMillis(Math.max(1, answer.millis())));
    }
    // A reply with a value does not give the lease's length, so set one that we know.
    Duration length = requireNonNullElse(table.writes().times().lease(), DEFAULT_LEASE);
    Lease lease = new Lease(connections, key, answer.token(), length);
    lease.renew();
    return lease;
  }

  /** A cancelled load, or the application's own error, says nothing about the database. */
  private void giveUp(Collection<Lease> leases, Throwable error) {
    Duration backoff = table.rules().backoff();
    if (Thread.currentThread().isInterrupted()) {
      leases.forEach(Lease::release);
    } else if (isOwnError(error)) {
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

  private boolean isOwnError(Throwable error) {
    return error instanceof LoadException && table.rules().isOwnError().test(error.getCause());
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
