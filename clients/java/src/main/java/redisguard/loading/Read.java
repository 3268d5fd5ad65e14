package redisguard.loading;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import redisguard.Outcome;
import redisguard.Status;
import redisguard.Transaction;
import redisguard.commands.Answer;
import redisguard.connection.Deadline;
import redisguard.loading.Flights.Flight;

/**
 * One call of get or getMany. It leads the keys that nobody in this process is reading, then
 * follows the others. It never waits while it holds a lease, so batches cannot deadlock.
 */
public final class Read {
  private final Table table;
  private final Query query;
  private final Questions questions;
  private final Screening screening;
  private final long askedAt = System.nanoTime();
  private final Deadline deadline;
  private final Map<String, Flight> led = new LinkedHashMap<>();
  private final Map<String, Outcome<byte[]>> outcomes = new HashMap<>();

  /** The loader's error, such as "not found", may be older than what later callers have seen. */
  private boolean isErrorOutdated;

  private Read(Table table, Query query) {
    this.table = table;
    this.query = query;
    questions = new Questions(table, table.reads(), query);
    screening = questions.screening;
    deadline = Deadline.after(table.settings().maxWait);
  }

  /** The ids must differ. Each gets an outcome. */
  public static Map<String, Outcome<byte[]>> run(Table table, Query query, Collection<String> ids) {
    Transaction transaction = query.transaction();
    if (transaction != null
        && !(transaction.isReadOnly() && query.mayFill(table.settings().settle))) {
      return PrivateRead.run(table, query, ids);
    }
    Nesting nesting = Nesting.current();
    List<String> shared = new ArrayList<>(ids.size());
    List<String> alone = new ArrayList<>();
    // This also checks every id before any flight is joined, so that none is left unfinished.
    ids.forEach(id -> (nesting.couldWaitForItself(table.keys().key(id)) ? alone : shared).add(id));
    Map<String, Outcome<byte[]>> outcomes = new Read(table, query).share(shared);
    if (transaction != null) {
      // Waiting holds a database connection, which may be the one that the loader needs.
      shared.stream().filter(id -> outcomes.get(id).status() == Status.BUSY).forEach(alone::add);
    }
    if (!alone.isEmpty()) {
      outcomes.putAll(PrivateRead.run(table, query, alone));
    }
    return outcomes;
  }

  private Map<String, Outcome<byte[]>> share(List<String> ids) {
    Flights flights = table.client().flights();
    for (List<String> open = ids; !open.isEmpty(); ) {
      Map<String, Flight> followed = new HashMap<>();
      for (String id : open) {
        Flight candidate = flights.create(id, table.keys().key(id), query);
        Flight flight = flights.join(candidate, table.loadTimeout());
        (flight == candidate ? led : followed).put(id, flight);
      }
      lead();
      open = follow(followed);
    }
    return outcomes;
  }

  /** Returns the ids that must be asked for again. */
  private List<String> follow(Map<String, Flight> followed) {
    List<String> open = new ArrayList<>();
    followed.forEach(
        (id, flight) -> {
          // The leader may need a whole timeout to find that Redis is down.
          Deadline patience = deadline.plus(table.client().connections().timeout);
          Result result = flight.follow(query.options().caller(), askedAt, patience);
          if (result == null || !mayTake(flight, result)) {
            open.add(id);
          } else {
            take(id, result);
          }
        });
    return open;
  }

  /** Another cache's copy may be older than ours may be, and a named caller must reach Redis. */
  private boolean mayTake(Flight flight, Result result) {
    boolean isTooOld =
        table.needsOwnAnswer(result.outcome().status()) && flight.begun - askedAt < 0;
    return !isTooOld && (result.rejectedBy() == null || result.rejectedBy() == screening.filter);
  }

  private void lead() {
    try {
      Map<String, Answer> busy = settle(questions.askFirst(led.keySet(), id -> led.get(id).begun));
      // Only now, since a lease would lapse during the wait for a sync.
      if (screening.isHolding()) {
        busy.putAll(settle(screening.askHeld()));
      }
      while (!busy.isEmpty() && !deadline.hasPassed()) {
        String first = busy.keySet().iterator().next();
        questions.await(first, deadline).ifPresent(answer -> settle(Map.of(first, answer)));
        busy = settle(questions.ask(led.keySet()));
      }
      busy.forEach((id, answer) -> finish(id, Result.shared(answer.outcome())));
    } catch (RuntimeException | Error e) {
      abandon(e);
      throw e;
    }
  }

  private void abandon(Throwable error) {
    // An own error, such as "not found", is a fact about the row.
    boolean isFact = table.isOwnError(error);
    boolean isOutdated = isErrorOutdated || isFact && (hasMaxStaleness() || table.doubtsAbsence());
    Throwable shared = isFact && loads().hidesAbsence() ? null : error;
    // An id that still waits for its sync had no part in the load that failed.
    led.forEach(
        (id, flight) -> flight.abandon(screening.isHolding(id) ? null : shared, isOutdated));
  }

  /** Finishes every flight that it can, loading where it must. Returns those that must wait. */
  private Map<String, Answer> settle(Map<String, Answer> answers) {
    Map<String, Answer> busy = new LinkedHashMap<>();
    Map<String, Answer> leased = new LinkedHashMap<>();
    Map<String, Answer> refreshes = new LinkedHashMap<>();
    Map<String, Answer> unguarded = new LinkedHashMap<>();
    Map<String, String> doubted = new LinkedHashMap<>();
    answers.forEach(
        (id, answer) -> {
          if (answer.needsBarrier()) {
            doubted.put(id, answer.barrier());
          } else if (answer.status() == Status.BUSY) {
            busy.put(id, answer);
          } else if (!answer.isMiss()) {
            finish(id, Result.shared(answer.outcome()));
            if (answer.token() != null) {
              refreshes.put(id, answer);
            }
          } else if (answer.token() != null) {
            leased.put(id, answer);
          } else {
            Optional.ofNullable(questions.keptForOutage(id, answer))
                .ifPresentOrElse(
                    kept -> finish(id, Result.shared(kept)), () -> unguarded.put(id, answer));
          }
        });
    if (!refreshes.isEmpty()) {
      refresh(refreshes, leased.isEmpty());
    }
    if (!leased.isEmpty()) {
      leasedLoad().run(leased).forEach(this::finish);
    }
    if (!unguarded.isEmpty()) {
      isErrorOutdated |= query.transaction() != null;
      loads()
          .inTurn(unguarded, questions.areAllUnlikely(unguarded), deadline)
          .forEach(this::finish);
    }
    if (!doubted.isEmpty()) {
      busy.putAll(settle(questions.confirm(doubted)));
    }
    return busy;
  }

  /** Followers already have the cached value. */
  private void refresh(Map<String, Answer> granted, boolean isFree) {
    LeasedLoad load = leasedLoad();
    if (!table.settings().refreshesInline && query.transaction() == null) {
      load.refreshInBackground(granted);
    } else if (isFree) {
      load.refresh(granted).forEach((id, result) -> outcomes.put(id, result.outcome()));
    } else {
      // Our other leases would lapse meanwhile.
      granted.forEach(table.reads()::release);
    }
  }

  private LeasedLoad leasedLoad() {
    return new LeasedLoad(table, query, loads(), () -> isErrorOutdated = true);
  }

  private Loads loads() {
    return new Loads(table, query, led.values().stream().map(Flight::key).toList());
  }

  private void finish(String id, Result result) {
    Status status = result.outcome().status();
    boolean isLocal = status == Status.ABSENT && screening.hasRejected(id);
    Result marked =
        isLocal ? new Result(result.outcome(), result.goodFor(), screening.filter) : result;
    led.remove(id).finish(isDated(status) ? marked.dated() : marked);
    take(id, marked);
  }

  /** Whether what this read has found is of no use to a caller who began after it. */
  private boolean isDated(Status status) {
    return switch (status) {
      case HIT, STALE, LOADED -> hasMaxStaleness();
      case NULL, ABSENT -> hasMaxStaleness() || table.doubtsAbsence();
      default -> false;
    };
  }

  private boolean hasMaxStaleness() {
    return query.options().maxStaleness() != null;
  }

  private void take(String id, Result result) {
    outcomes.put(id, result.outcome());
    if (result.rejectedBy() != null) {
      table.tally().localRejections.increment();
    }
  }
}
