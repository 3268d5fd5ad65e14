package redisguard.commands;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.Objects.requireNonNull;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.Deque;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import redisguard.GuardException;
import redisguard.LoadException;
import redisguard.Rebuild;
import redisguard.RebuildOptions;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** Reserves, loads and commits every shard of a filter under one token. Closing aborts the rest. */
public final class FilterRebuild implements AutoCloseable {
  private static final int BATCH = 10_000;

  /** The server gives a silent build away after a minute, and a scan may take longer to begin. */
  private static final Duration KEEP_ALIVE = ofSeconds(5);

  private final Connections connections;
  private final KeySpace keys;
  private final RebuildOptions size;
  private final List<String> filters;
  private final String token = UUID.randomUUID().toString();

  /** The shards that may hold this build, the last to be asked first. */
  private final Deque<String> reserved = new ConcurrentLinkedDeque<>();

  public FilterRebuild(Connections connections, KeySpace keys, RebuildOptions size) {
    this.connections = connections;
    this.keys = keys;
    this.size = size;
    this.filters = keys.filters();
  }

  /** In shard order, so that rivals meet at the first and exactly one goes on. */
  public boolean reserve() {
    return filters.stream().allMatch(it -> connections.call(begin("BFRESERVE", it)).get(0) != null);
  }

  /** Takes every shard if one is due. Otherwise it returns the time until it should ask again. */
  public Optional<Duration> claim(Duration every) {
    long soonest = Long.MAX_VALUE;
    for (String filter : filters) {
      List<Object> reply = claimShard(filter, every, false);
      if (reply.get(1) != null) {
        return claimOthers(filter, every);
      }
      soonest = Math.min(soonest, (Long) reply.get(2));
      if (!Request.text(reply).equals("CURRENT")) {
        break;
      }
    }
    return Optional.of(ofMillis(soonest));
  }

  private Optional<Duration> claimOthers(String ours, Duration every) {
    return filters.stream()
        .filter(filter -> !filter.equals(ours))
        .map(filter -> claimShard(filter, every, true))
        .filter(reply -> reply.get(1) == null)
        .findFirst()
        .map(refusal -> ofMillis((Long) refusal.get(2)));
  }

  private List<Object> claimShard(String filter, Duration every, boolean isForced) {
    List<Object> reply =
        connections.call(begin("BFCLAIM", filter).option("EVERY", every).flag("FORCE", isForced));
    if (reply.get(1) == null) {
      reserved.pop();
    }
    return reply;
  }

  /** The shard counts as reserved from now on, since a call that fails may have run. */
  private Request begin(String verb, String filter) {
    reserved.push(filter);
    return Request.guard(verb, filter)
        .add(BigDecimal.valueOf(size.errorRate()).toPlainString())
        .add((size.capacity() - 1) / filters.size() + 1)
        .option("TOKEN", token);
  }

  /** Call once every shard is ours, so that the scan misses no new row. */
  public Rebuild complete(Callable<? extends Stream<?>> ids) {
    if (!load(ids)) {
      return Rebuild.EMPTY;
    }
    // The shard that was taken first goes last: it keeps rivals out until the end.
    for (; !reserved.isEmpty(); reserved.pop()) {
      connections.call(
          Request.guard("BFCOMMIT", reserved.peek()).add(token).option("TRUST", size.trust()));
    }
    return Rebuild.COMMITTED;
  }

  @Override
  public void close() {
    tellAll("BFABORT");
  }

  private void tellAll(String verb) {
    reserved.forEach(filter -> connections.send(Request.guard(verb, filter).add(token)));
  }

  /** False if there were no ids. */
  private boolean load(Callable<? extends Stream<?>> ids) {
    Future<?> keepAlive = connections.chores.tick(KEEP_ALIVE, () -> tellAll("BFLOAD"));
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
    } finally {
      keepAlive.cancel(false);
    }
  }

  private void loadBatch(Iterator<?> rest) {
    Map<Integer, Request> byShard = new HashMap<>();
    Deadline due = Deadline.after(KEEP_ALIVE);
    for (int count = 0; count < BATCH && !due.hasPassed() && rest.hasNext(); count++) {
      String id = requireNonNull(rest.next(), "an id is null").toString();
      byShard
          .computeIfAbsent(
              keys.shard(id), shard -> Request.guard("BFLOAD", filters.get(shard)).add(token))
          .add(id);
    }
    connections.callAll(byShard.values().stream());
  }
}
