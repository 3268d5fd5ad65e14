package redisguard.commands;

import static java.time.Duration.ofSeconds;
import static java.util.Objects.requireNonNull;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.Deque;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.stream.Stream;
import redisguard.GuardException;
import redisguard.LoadException;
import redisguard.Rebuild;
import redisguard.RebuildOptions;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** Reserves, loads and commits every shard of a filter under one token. */
public final class FilterRebuild {
  private static final int BATCH = 10_000;

  /** Well inside the minute after which the server lets another build take over. */
  private static final Duration LONGEST_SILENCE = ofSeconds(10);

  private final Connections connections;
  private final KeySpace keys;
  private final List<String> filters;
  private final String token = UUID.randomUUID().toString();

  public FilterRebuild(Connections connections, KeySpace keys) {
    this.connections = connections;
    this.keys = keys;
    this.filters = keys.filters();
  }

  public Rebuild run(RebuildOptions options, Callable<? extends Stream<?>> ids) {
    Deque<String> reserved = new ConcurrentLinkedDeque<>();
    try {
      // In shard order, so that rivals meet at the first and exactly one goes on.
      for (String filter : filters) {
        reserved.push(filter);
        if (connections.call(reserve(filter, options)).get(0) == null) {
          return Rebuild.BUSY;
        }
      }
      if (!load(ids)) {
        return Rebuild.EMPTY;
      }
      // The first shard goes last: it keeps rivals out until the end.
      for (; !reserved.isEmpty(); reserved.pop()) {
        connections.call(
            Request.guard("BFCOMMIT", reserved.peek()).add(token).option("TRUST", options.trust()));
      }
      return Rebuild.COMMITTED;
    } finally {
      reserved.forEach(filter -> connections.send(Request.guard("BFABORT", filter).add(token)));
    }
  }

  private Request reserve(String filter, RebuildOptions options) {
    return Request.guard("BFRESERVE", filter)
        .add(BigDecimal.valueOf(options.errorRate()).toPlainString())
        .add((options.capacity() - 1) / filters.size() + 1)
        .option("TOKEN", token);
  }

  /** False if there were no ids. */
  private boolean load(Callable<? extends Stream<?>> ids) {
    try (Stream<?> stream = ids.call()) {
      Iterator<?> rest = stream.iterator();
      boolean hasAny = rest.hasNext();
      while (rest.hasNext()) {
        loadBatch(rest);
      }
      return hasAny;
    } catch (GuardException e) {
      throw e;
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    } catch (Exception e) {
      throw new LoadException(e);
    }
  }

  private void loadBatch(Iterator<?> rest) {
    Map<Integer, Request> byShard = new HashMap<>();
    Deadline due = Deadline.after(LONGEST_SILENCE);
    for (int count = 0; count < BATCH && !due.hasPassed() && rest.hasNext(); count++) {
      String id = requireNonNull(rest.next(), "an id is null").toString();
      byShard
          .computeIfAbsent(
              keys.shard(id), shard -> Request.guard("BFLOAD", filters.get(shard)).add(token))
          .add(id);
    }
    byShard.values().stream().map(connections::send).toList().forEach(connections::await);
  }
}
