package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import redisguard.Flights.Flight;
import redisguard.LocalCache.Ticket;

/** Calls a read's loader: under leases, in the background, or under the outage cap. */
final class Loads {
  private static final Duration DEFAULT_LEASE = ofSeconds(3);
  private static final Tagged<byte[]> NO_ROW = Tagged.of(null);

  private final Guard guard;
  private final CacheCommands commands;
  private final CacheOptions options;
  private final BatchLoader<Tagged<byte[]>> loader;

  Loads(
      Guard guard,
      CacheCommands commands,
      CacheOptions options,
      BatchLoader<Tagged<byte[]>> loader) {
    this.guard = guard;
    this.commands = commands;
    this.options = options;
    this.loader = loader;
  }

  void loadAndFill(Map<Flight, Answer> granted) {
    if (granted.isEmpty()) {
      return;
    }
    Map<Flight, Lease> leases = new LinkedHashMap<>();
    granted.forEach((flight, answer) -> leases.put(flight, hold(flight, answer)));
    Map<String, Tagged<byte[]>> rows;
    try {
      rows = load(leases.keySet());
    } catch (RuntimeException | Error e) {
      // A cancelled load says nothing about the database.
      if (Thread.currentThread().isInterrupted() || options.backoff.isZero()) {
        leases.values().forEach(Lease::release);
      } else {
        String batch = leases.size() > 1 ? UUID.randomUUID().toString() : null;
        leases.values().forEach(lease -> lease.fail(options.backoff, batch));
      }
      throw e;
    }
    Map<Flight, CompletableFuture<Boolean>> fills = new LinkedHashMap<>();
    leases.forEach(
        (flight, lease) -> fills.put(flight, fill(flight.id, rowOf(flight, rows), lease)));
    fills.forEach(
        (flight, fill) -> {
          if (isRefused(fill)) {
            flight.markOutdated();
          }
          flight.finish(loaded(rowOf(flight, rows)));
        });
  }

  /** With the pool full, the leases go back for a later reader to take. */
  void refreshInBackground(Map<Flight, Answer> granted) {
    if (granted.isEmpty()) {
      return;
    }
    try {
      guard.refreshers.execute(() -> refresh(granted));
    } catch (RejectedExecutionException e) {
      granted.forEach((flight, answer) -> commands.release(flight.id, answer));
    }
  }

  /** With no lease to be had, only this client's cap protects the database. */
  void loadUnguarded(List<Flight> flights, Deadline deadline) {
    if (flights.isEmpty()) {
      return;
    }
    try {
      if (!guard.outageSlots.tryAcquire(deadline.left().toNanos(), NANOSECONDS)) {
        flights.forEach(flight -> flight.finish(Outcome.refused(Status.LIMITED, 0)));
        return;
      }
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    }
    Map<Flight, Ticket> tickets = new HashMap<>();
    try {
      flights.forEach(flight -> tickets.put(flight, guard.local.begin(flight.key())));
      Map<String, Tagged<byte[]>> rows = load(flights);
      for (Flight flight : flights) {
        tickets.get(flight).keepForOutage(rowOf(flight, rows));
        flight.finish(loaded(rowOf(flight, rows)));
      }
    } finally {
      tickets.values().forEach(Ticket::close);
      guard.outageSlots.release();
    }
  }

  private void refresh(Map<Flight, Answer> granted) {
    try {
      loadAndFill(granted);
    } catch (RuntimeException e) {
      Errors.LOG.log(Level.WARNING, "a background refresh failed", e);
    }
  }

  private Lease hold(Flight flight, Answer answer) {
    if (answer.isMiss()) {
      return new Lease(guard, flight.key(), answer.token(), ofMillis(Math.max(1, answer.millis())));
    }
    // A reply with a value does not give the lease's length, so set one that we know.
    Duration length = Objects.requireNonNullElse(options.lease, DEFAULT_LEASE);
    Lease lease = new Lease(guard, flight.key(), answer.token(), length);
    lease.renew();
    return lease;
  }

  private Map<String, Tagged<byte[]>> load(Collection<Flight> flights) {
    try {
      return loader.load(flights.stream().map(flight -> flight.id).toList());
    } catch (Exception e) {
      if (e instanceof InterruptedException) {
        Thread.currentThread().interrupt();
      }
      throw new LoadException(e);
    }
  }

  private CompletableFuture<Boolean> fill(String id, Tagged<byte[]> row, Lease lease) {
    lease.stopRenewing();
    return commands
        .fill(id, row, lease.token())
        .whenComplete(
            (isStored, error) -> {
              if (error != null) {
                lease.release();
              }
            });
  }

  /** A server that is down or full costs the caching, not the row. */
  private boolean isRefused(CompletableFuture<Boolean> fill) {
    try {
      return !guard.connections.await(fill);
    } catch (GuardException e) {
      if (!(e instanceof UnavailableException) && !Errors.code(e).equals("OOM")) {
        throw e;
      }
      Errors.LOG.log(Level.WARNING, "a loaded row was not cached: " + e.getMessage());
      return false;
    }
  }

  private static Tagged<byte[]> rowOf(Flight flight, Map<String, Tagged<byte[]>> rows) {
    return Objects.requireNonNullElse(rows.get(flight.id), NO_ROW);
  }

  private static Outcome<byte[]> loaded(Tagged<byte[]> row) {
    return Outcome.of(row.value() == null ? Status.NULL : Status.LOADED, row.value());
  }
}
