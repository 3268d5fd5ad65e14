package redisguard;

import static java.time.Duration.ofMillis;
import static java.util.stream.Collectors.toMap;
import static redisguard.Threads.eventually;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import redisguard.client.RedisGuard;

/** What each verb of a scenario does. */
final class Verbs implements AutoCloseable {
  private static final int RACING_CALLERS = 8;

  private final AtomicLong unknownIds = new AtomicLong();
  private final Topology servers;
  private final ScenarioDatabase db;
  private final Map<String, Guard> clients = new ConcurrentHashMap<>();
  private final Map<String, GuardedCache<String>> caches = new ConcurrentHashMap<>();
  private final Map<String, GuardLock> locks = new ConcurrentHashMap<>();

  Verbs(Topology servers, ScenarioDatabase db) {
    this.servers = servers;
    this.db = db;
  }

  List<String> run(String verb, List<String> words, JsonNode step) throws Exception {
    String with = step.path("with").asText("a");
    String line = String.join(" ", words);
    Guard guard = clients.get(with);
    GuardedCache<String> cache = caches.get(with);
    return switch (verb) {
      case "get", "get_many" -> read(cache, verb.equals("get"), words, step, step.path("load"));
      case "race" -> race(cache, caches.get(step.get("by").asText()), words, step);
      case "replica" -> one(servers.replica.call(line));
      case "down_after" ->
          one(servers.sentinel.call("SENTINEL SET guard down-after-milliseconds " + line));
      case "each" -> asRejected(() -> servers.each(line));
      case "redis" -> asRejected(() -> List.of(servers.call(line)));
      case "info" -> one(servers.info(line));
      case "sent" -> one(servers.sent(line));
      case "time" -> one(servers.time());
      case "count" -> one(db.counts.getOrDefault(line, 0));
      case "stat" -> one(stat(guard, cache.counts(), line));
      case "rebuild" -> {
        RebuildOptions size = ScenarioSettings.size(Long.parseLong(line));
        Duration trust = ScenarioSettings.time(step.path("trust"));
        yield one(cache.rebuildFilter(size.withTrust(trust), db::scan));
      }
      case "lock" -> {
        var lock = guard.tryLock(words.get(0), time(words, 1), time(words, 2));
        lock.ifPresent(held -> locks.put(with + " " + words.get(0), held));
        yield one(lock.isPresent() ? "HELD" : "TAKEN");
      }
      case "held" -> one(locks.get(with + " " + line).isHeld());
      case "fence" -> one(locks.get(with + " " + line).fence());
      case "verify" -> {
        locks.get(with + " " + line).verify();
        yield one("OK");
      }
      case "await_loss" -> {
        Threads.join(locks.get(with + " " + line).lost().toCompletableFuture());
        yield one("OK");
      }
      case "unlock" -> {
        var lock = Optional.ofNullable(locks.remove(with + " " + line));
        lock.ifPresent(GuardLock::close);
        yield one(lock.isPresent() ? "OK" : "NONE");
      }
      case "throttle" -> {
        long limit = Long.parseLong(words.get(1));
        var it = guard.throttle(words.get(0), limit, time(words, 2), Long.parseLong(words.get(3)));
        yield one(it.allowed() + " " + it.remaining() + " " + it.retryAfter().toMillis());
      }
      default -> {
        act(verb, words, step, guard, cache);
        yield one("OK");
      }
    };
  }

  private void act(
      String verb, List<String> words, JsonNode step, Guard guard, GuardedCache<String> cache)
      throws Exception {
    String first = words.isEmpty() ? "" : words.get(0);
    switch (verb) {
      case "open" -> open(words, step);
      case "warm" ->
          eventually(
              "the rows are kept locally",
              () -> {
                long before = servers.sent("guard.get");
                read(cache, false, words, step, step.path("load"));
                return servers.sent("guard.get") == before;
              });
      case "await_copy" ->
          Fixture.awaitCopy(cache, () -> read(cache, true, words, step, step.path("load")));
      case "invalidate" -> cache.invalidate(first);
      case "created" -> cache.created(first);
      case "deleted" -> cache.deleted(first);
      case "invalidate_softly" -> cache.invalidateSoftly(first, time(words, 1));
      case "invalidate_many" -> cache.invalidateMany(words);
      case "clear" -> cache.clear();
      case "invalidate_tag" ->
          guard.invalidateTag(
              first,
              new TagOptions(
                  ScenarioSettings.time(step.path("soft")),
                  ScenarioSettings.time(step.path("settle"))));
      case "sleep" -> Thread.sleep(Long.parseLong(first));
      case "put" -> db.rows.put(first, words.get(1));
      case "remove" -> db.rows.remove(first);
      case "hold" -> db.hold();
      case "resume" -> db.resume();
      case "break", "mend" -> db.broken = first;
      case "kill" -> servers.kill();
      case "kill_second" -> servers.killSecond();
      case "restart" -> servers.restart();
      case "failover" -> servers.failOver();
      case "start_moving" -> servers.startMoving(first);
      case "finish_moving" -> servers.finishMoving(first);
      default -> throw new AssertionError("unknown verb " + verb);
    }
  }

  private void open(List<String> names, JsonNode step) {
    CacheOptions options = ScenarioSettings.cache(step.path("cache"), db);
    GuardBuilder builder = servers == null ? Guard.inMemory() : servers.client();
    Guard guard =
        names.size() > 1
            ? clients.get(names.get(1))
            : ScenarioSettings.client(builder, step.path("client")).connect();
    clients.put(names.get(0) + " " + clients.size(), guard);
    clients.put(names.get(0), guard);
    caches.put(names.get(0), guard.cache(options, ScenarioSettings.codec(step.path("cache"))));
  }

  /** The flood keeps syncs in flight, so that each read begins while an older one is under way. */
  private List<String> race(
      GuardedCache<String> cache, GuardedCache<String> writer, List<String> ids, JsonNode step) {
    AtomicBoolean isOver = new AtomicBoolean();
    var flood =
        Threads.inThreads(
            RACING_CALLERS,
            caller -> {
              while (!isOver.get()) {
                cache.get("unknown-" + unknownIds.incrementAndGet(), id -> null);
              }
              return caller;
            });
    List<String> results = new ArrayList<>();
    try {
      for (String id : ids) {
        db.rows.put(id, "v" + id);
        writer.created(id);
        results.addAll(read(cache, true, List.of(id), step, step.path("load")));
      }
    } finally {
      isOver.set(true);
    }
    Threads.join(flood);
    return results;
  }

  private List<String> read(
      GuardedCache<String> cache, boolean isOne, List<String> ids, JsonNode step, JsonNode load) {
    ReadOptions options =
        new ReadOptions(step.path("fresh").asBoolean(), step.path("caller").asText(null))
            .withMaxStaleness(ScenarioSettings.time(step.path("max_staleness")));
    BatchLoader<String> plain = some -> load(cache, some, Steps.texts(load.path("reads")));
    BatchLoader<Tagged<String>> tagging =
        some -> {
          Map<String, String> found = plain.load(some);
          return some.stream().collect(toMap(id -> id, id -> describe(id, found.get(id), load)));
        };
    boolean isTagging = load.has("tags") || load.has("ttl") || load.has("store");
    if (isOne) {
      return one(
          isTagging
              ? cache.getTagged(ids.get(0), options, id -> tagging.load(List.of(id)).get(id))
              : cache.get(ids.get(0), options, id -> plain.load(List.of(id)).get(id)));
    }
    var outcomes =
        isTagging ? cache.getManyTagged(ids, options, tagging) : cache.getMany(ids, options, plain);
    return ids.stream().map(id -> outcomes.get(id).toString()).toList();
  }

  private Map<String, String> load(GuardedCache<String> cache, List<String> ids, List<String> reads)
      throws Exception {
    if (!reads.isEmpty()) {
      List<String> rest = reads.subList(1, reads.size());
      cache.get(reads.get(0), id -> load(cache, List.of(id), rest).get(id)).value();
    }
    return db.query("load", ids);
  }

  private static Tagged<String> describe(String id, String value, JsonNode load) {
    var tags = Steps.texts(load.path("tags")).stream().map(tag -> tag.replace("$id", id)).toList();
    Tagged<String> row = Tagged.of(value, tags);
    row = load.has("ttl") ? row.withTtl(ScenarioSettings.time(load.get("ttl"))) : row;
    return load.path("store").asBoolean(true) ? row : row.notStored();
  }

  private static long stat(Guard guard, Counts counts, String name) {
    return switch (name) {
      case "in_outage" -> guard.isInOutage() ? 1 : 0;
      case "pending_writes" -> guard.pendingWrites();
      case "dropped_writes" -> guard.droppedWrites();
      case "local_entries" -> ((RedisGuard) guard).client.local().size();
      case "unconfirmed" -> counts.unconfirmed();
      case "loads" -> counts.loads();
      case "failed_loads" -> counts.failedLoads();
      case "probes" -> counts.probes();
      case "load_ms" -> counts.loadTime().toMillis();
      case "local_rejections" -> counts.localRejections();
      case "syncs" -> counts.syncs();
      case "copy_bytes" -> counts.copyBytes();
      case "copy_age_ms" -> counts.copyAge().map(Duration::toMillis).orElse(-1L);
      default -> counts.reads().get(Status.valueOf(name.toUpperCase(Locale.ROOT)));
    };
  }

  private static List<String> asRejected(Supplier<List<String>> call) {
    try {
      return call.get().stream().map(reply -> reply.replaceAll("\\bnull\\b", "nil")).toList();
    } catch (GuardException e) {
      return one("ERROR rejected: " + e.getMessage());
    }
  }

  private static Duration time(List<String> words, int index) {
    return ofMillis(Long.parseLong(words.get(index)));
  }

  private static List<String> one(Object result) {
    return List.of(result.toString());
  }

  @Override
  public void close() {
    Set.copyOf(clients.values()).forEach(Guard::close);
  }
}
