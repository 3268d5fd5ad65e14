package redisguard.loading;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import java.util.function.ToLongFunction;
import redisguard.commands.Answer;
import redisguard.commands.Barrier;
import redisguard.commands.Sync;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.localfilter.LocalFilter;
import redisguard.localfilter.Snapshot;

/** Asks the filter's copy about one call's ids, and leaves to Redis those that it cannot decide. */
final class Screening {
  /** Null if this call may not use a copy. */
  final LocalFilter filter;

  private final Table table;
  private final Function<Collection<String>, Map<String, Answer>> redis;
  private final Map<String, Held> held = new LinkedHashMap<>();
  private final Set<String> rejected = new HashSet<>();

  /** An id that the copy lacked, and the sync that it waits for. */
  private record Held(long begun, CompletableFuture<Void> sync) {}

  Screening(Table table, Query query, Function<Collection<String>, Map<String, Answer>> redis) {
    this.table = table;
    this.redis = redis;
    // The server must see every read that names a caller, or has a maxStaleness.
    boolean isPlain = query.options().caller() == null && query.options().maxStaleness() == null;
    filter = isPlain ? table.localFilter() : null;
  }

  /**
   * Answers the ids that need no sync, so that real rows wait for none. {@link #askHeld} answers
   * the others.
   *
   * @param begun the {@link System#nanoTime} at which an id's read began
   */
  Map<String, Answer> ask(Collection<String> ids, ToLongFunction<String> begun) {
    if (filter == null) {
      return redis.apply(ids);
    }
    Map<String, Answer> answers = new LinkedHashMap<>();
    List<String> remote = new ArrayList<>();
    for (String id : ids) {
      if (!filter.lacks(id) || !isGated(id) || filter.takeAuditTurn()) {
        remote.add(id);
      } else if (filter.recentlyLacked(id)) {
        rejected.add(id);
        answers.put(id, Answer.ABSENT);
      } else {
        long moment = begun.applyAsLong(id);
        held.put(id, new Held(moment, filter.syncAfter(id, moment)));
      }
    }
    return withRedis(answers, remote);
  }

  boolean isHolding() {
    return !held.isEmpty();
  }

  boolean isHolding(String id) {
    return held.containsKey(id);
  }

  Map<String, Answer> askHeld() {
    Map<String, Held> due = new LinkedHashMap<>(held);
    held.clear();
    return afterSyncs(due, Map.of(), new ArrayList<>());
  }

  /** After their barriers. The copy answers for the ids that it had lacked, once it has synced. */
  Map<String, Answer> askAgain(Collection<String> ids, Map<String, String> proofs) {
    long now = System.nanoTime();
    Map<String, Held> due = new LinkedHashMap<>();
    List<String> remote = new ArrayList<>();
    for (String id : ids) {
      if (rejected.remove(id) && !proofs.get(id).equals(Barrier.NO_PROOF)) {
        due.put(id, new Held(now, filter.syncAfter(id, now)));
      } else {
        remote.add(id);
      }
    }
    return due.isEmpty() ? redis.apply(remote) : afterSyncs(due, proofs, remote);
  }

  private Map<String, Answer> afterSyncs(
      Map<String, Held> due, Map<String, String> proofs, List<String> remote) {
    Deadline patience = patience();
    Map<String, Answer> answers = new LinkedHashMap<>();
    due.forEach(
        (id, it) -> {
          await(it.sync, patience);
          Snapshot snapshot = filter.since(id, it.begun);
          boolean lacks = snapshot != null && snapshot.bits().lacks(id) && isGated(id);
          Answer answer = lacks ? absence(snapshot.feed(), proofs.get(id)) : null;
          if (answer == null) {
            remote.add(id);
          } else {
            rejected.add(id);
            answers.put(id, answer);
          }
        });
    return withRedis(answers, remote);
  }

  /** What it means that the copy lacks an id. Null leaves that to Redis. */
  private Answer absence(Sync.Feed feed, String proof) {
    if (!table.reads().confirms() || !filter.isExact()) {
      return Answer.ABSENT;
    }
    if (feed == null) {
      // Under a followed prefix, no barrier covers a filter that the follower does not feed.
      return table.doubtsAbsence() ? null : Answer.ABSENT;
    }
    if (proof == null) {
      table.reads().followed().note(true);
      return Answer.unconfirmed(feed.barrier());
    }
    return feed.isCoveredBy(proof) ? Answer.ABSENT : null;
  }

  /** Whether the id's last answer came from the copy. */
  boolean hasRejected(String id) {
    return rejected.contains(id);
  }

  private boolean isGated(String id) {
    return !table.client().pending().covers(table.keys().prefix(), table.keys().key(id));
  }

  private Map<String, Answer> withRedis(Map<String, Answer> answers, List<String> remote) {
    if (!remote.isEmpty()) {
      answers.putAll(redis.apply(remote));
    }
    return answers;
  }

  private Deadline patience() {
    return Deadline.after(filter.interval()).plus(table.client().connections().timeout);
  }

  private void await(CompletableFuture<Void> sync, Deadline deadline) {
    try {
      sync.get(deadline.left().toNanos(), NANOSECONDS);
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    } catch (ExecutionException | TimeoutException e) {
      Errors.LOG.log(System.Logger.Level.DEBUG, "no sync came in time, so Redis is asked", e);
    }
    table.client().connections().checkOpen();
  }
}
