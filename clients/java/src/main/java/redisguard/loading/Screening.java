package redisguard.loading;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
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
    // The server's defence must see every read that names a caller.
    filter = query.options().caller() == null ? table.localFilter() : null;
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
        answers.put(id, reject(id, 0));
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
    Deadline patience = patience();
    Map<String, Answer> answers = new LinkedHashMap<>();
    List<String> remote = new ArrayList<>();
    held.forEach(
        (id, it) -> {
          await(it.sync, patience);
          Snapshot snapshot = filter.since(id, it.begun);
          if (snapshot != null && snapshot.bits().lacks(id) && isGated(id)) {
            answers.put(id, reject(id, filter.isExact() ? snapshot.markAge() : 0));
          } else {
            remote.add(id);
          }
        });
    held.clear();
    return withRedis(answers, remote);
  }

  /** For confirming: each id's shard after a new sync, where it is current by the deadline. */
  Map<String, Snapshot> syncAgain(Collection<String> ids, Deadline deadline) {
    Map<String, Snapshot> snapshots = new HashMap<>();
    if (filter != null) {
      long now = System.nanoTime();
      List<String> gated = ids.stream().filter(this::isGated).toList();
      var syncs = gated.stream().map(id -> filter.syncAfter(id, now)).toList();
      syncs.forEach(sync -> await(sync, deadline));
      gated.forEach(id -> snapshots.compute(id, (same, none) -> filter.since(id, now)));
    }
    return snapshots;
  }

  /** Whether the id's first ABSENT came from the copy. */
  boolean hasRejected(String id) {
    return rejected.contains(id);
  }

  private Answer reject(String id, long markAge) {
    rejected.add(id);
    return Answer.absent(markAge);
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
