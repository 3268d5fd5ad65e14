package redisguard.loading;

import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.stream.Collectors.toMap;

import java.lang.System.Logger.Level;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.function.Supplier;
import redisguard.LoadException;
import redisguard.Outcome;
import redisguard.Probe;
import redisguard.Status;
import redisguard.Tagged;
import redisguard.commands.Answer;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.loading.LocalCache.Ticket;

/**
 * Calls a read's loader, and counts it.
 *
 * @param ledKeys those whose readers wait for this thread
 */
record Loads(Table table, Query query, List<String> ledKeys) {
  private static final Tagged<byte[]> NO_ROW = Tagged.of(null);

  /**
   * Whether a "no such row" from the loader is for this caller alone. A transaction's snapshot may
   * be older than an insert that the follower has applied, and no barrier would then remove it.
   */
  boolean hidesAbsence() {
    return query.transaction() != null && table.doubtsAbsence();
  }

  /** A row for each id, in their order. */
  Map<String, Tagged<byte[]>> load(Collection<String> ids) {
    return load(ids, false);
  }

  private Map<String, Tagged<byte[]>> load(Collection<String> ids, boolean hasTurn) {
    Map<String, Tagged<byte[]>> rows = new LinkedHashMap<>();
    if (ids.isEmpty()) {
      return rows;
    }
    List<String> held = new ArrayList<>(ledKeys);
    ids.forEach(id -> held.add(table.keys().key(id)));
    long began = System.nanoTime();
    try {
      Callable<Map<String, ? extends Tagged<byte[]>>> load =
          () -> query.loader().load(List.copyOf(ids));
      var found = Nesting.holding(held, hasTurn, () -> table.settings().tracer.load(load));
      ids.forEach(id -> rows.put(id, requireNonNullElse(found.get(id), NO_ROW)));
    } catch (Exception e) {
      if (e instanceof InterruptedException) {
        Thread.currentThread().interrupt();
      } else if (!table.settings().isOwnError.test(e)) {
        table.tally().failedLoads.increment();
      }
      throw new LoadException(e);
    } finally {
      table.tally().countLoad(System.nanoTime() - began);
    }
    rows.values().forEach(row -> table.tally().countId(row.value() != null));
    if (hidesAbsence()) {
      rows.replaceAll((id, row) -> row.value() == null ? row.notStored() : row);
    }
    return rows;
  }

  /** While most ids have no row, the loader gets only those that the probe finds. */
  Map<String, Tagged<byte[]>> probeAndLoad(Collection<String> ids) {
    Probe probe = table.settings().probe;
    if (probe == null || !query.mayProbe() || !table.tally().isSuspicious()) {
      return load(ids);
    }
    Set<String> existing;
    try {
      table.tally().probes.increment();
      existing = Set.copyOf(probe.existing(List.copyOf(ids)));
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    } catch (Exception e) {
      Errors.LOG.log(Level.DEBUG, "the probe failed, so the loader is asked", e);
      return load(ids);
    }
    Map<String, Tagged<byte[]>> rows = load(ids.stream().filter(existing::contains).toList());
    for (String id : ids) {
      if (rows.putIfAbsent(id, NO_ROW) == null) {
        table.tally().countId(false);
      }
    }
    return rows;
  }

  /**
   * With no lease to be had, only this client's cap protects the database.
   *
   * @param isUnlikely the load takes a turn only if one is spare
   */
  Map<String, Result> inTurn(Map<String, Answer> answers, boolean isUnlikely, Deadline deadline) {
    Semaphore turns = table.client().outageTurns();
    if (Nesting.current().hasOutageTurn()) {
      return loadUnguarded(answers);
    }
    try {
      // Unlike tryAcquire(), a wait of zero does not pass those who are waiting.
      if (!turns.tryAcquire(isUnlikely ? 0 : deadline.left().toNanos(), NANOSECONDS)) {
        Result limited = Result.shared(Outcome.refused(Status.LIMITED, 0));
        return answers.keySet().stream().collect(toMap(id -> id, id -> limited));
      }
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    }
    return holding(turns, () -> loadUnguarded(answers));
  }

  /** Gives back a turn that the caller has taken when the load ends, or at its time limit. */
  <T> T holding(Semaphore turns, Supplier<T> load) {
    CompletableFuture<Void> end = new CompletableFuture<>();
    end.completeOnTimeout(null, table.loadTimeout().toNanos(), NANOSECONDS).thenRun(turns::release);
    try {
      return load.get();
    } finally {
      end.complete(null);
    }
  }

  private Map<String, Result> loadUnguarded(Map<String, Answer> answers) {
    // No settle window limits an old snapshot here, so a transaction's rows stay its own.
    boolean isShared = query.transaction() == null;
    Map<String, Ticket> tickets = new HashMap<>();
    Map<String, Result> results = new HashMap<>();
    try {
      answers.keySet().forEach(id -> tickets.put(id, table.client().local().begin(key(id))));
      load(answers.keySet(), true)
          .forEach(
              (id, row) -> {
                boolean isBypassed =
                    answers.get(id) == Answer.BYPASS
                        || !row.tags().isEmpty() && table.client().pending().hasTags();
                boolean isDoubted = row.value() == null && table.doubtsAbsence();
                if (isShared && row.isStored() && !isBypassed && !isDoubted) {
                  tickets.get(id).keepForOutage(row);
                }
                var goodFor = isShared ? Result.GoodFor.EVERYONE : Result.GoodFor.NOBODY_ELSE;
                results.put(id, Result.loaded(row, goodFor));
              });
      return results;
    } finally {
      tickets.values().forEach(Ticket::close);
    }
  }

  private String key(String id) {
    return table.keys().key(id);
  }
}
