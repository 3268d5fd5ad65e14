package redisguard.client;

import static java.time.Duration.ofMillis;
import static java.util.Objects.requireNonNullElse;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.function.Predicate;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.GuardBuilder;
import redisguard.GuardLock;
import redisguard.GuardedCache;
import redisguard.ReentrantGuardLock;
import redisguard.TagOptions;
import redisguard.Throttle;
import redisguard.checks.Checks;
import redisguard.commands.Followed;
import redisguard.commands.KeySpace;
import redisguard.commands.Lock;
import redisguard.commands.ReadCommands;
import redisguard.commands.ThreadsLock;
import redisguard.commands.WriteCommands;
import redisguard.connection.Connections;
import redisguard.connection.Errors;
import redisguard.connection.Request;
import redisguard.connection.ServerConnections;
import redisguard.loading.Barriers;
import redisguard.loading.Changes;
import redisguard.loading.Client;
import redisguard.loading.Flights;
import redisguard.loading.LocalCache;
import redisguard.loading.PendingWrites;
import redisguard.loading.Table;
import redisguard.loading.Tally;
import redisguard.localfilter.LocalFilters;
import redisguard.memory.InMemory;
import redisguard.values.NotStorable;

/** One client: its connections, and what its caches share. */
public final class RedisGuard implements Guard {
  public final Client client;
  final Changes changes;
  private final Connections connections;
  private final boolean isInMemory;
  private final Map<String, Tally> tallies = new ConcurrentHashMap<>();
  private final Set<List<String>> keptFilters = ConcurrentHashMap.newKeySet();
  private final ThreadLocal<Map<String, ThreadsLock.Owned>> threadsLocks =
      ThreadLocal.withInitial(HashMap::new);

  /** Named in META-INF/services. */
  public static final class Connector implements GuardBuilder.Connector {
    @Override
    public Guard connect(GuardBuilder.Settings settings) {
      return new RedisGuard(settings);
    }
  }

  private RedisGuard(GuardBuilder.Settings settings) {
    // In memory, a copy of an answer or of a filter would save nothing.
    isInMemory = settings.uris.isEmpty();
    var local =
        new LocalCache(
            isInMemory ? 0 : settings.localEntries, settings.absentTtl, settings.outageServing);
    connections = isInMemory ? new InMemory(settings) : new ServerConnections(settings, local);
    client =
        new Client(
            connections,
            local,
            new LocalFilters(connections),
            new Flights(),
            new PendingWrites(connections, settings.pendingWrites),
            new Barriers(
                connections,
                settings.confirmations,
                settings.confirmWait,
                settings.confirmInterval),
            new Semaphore(settings.outageLoads, true),
            new Semaphore(settings.backgroundRefreshes));
    changes = new Changes(client);
  }

  @Override
  public <V> GuardedCache<V> cache(CacheOptions options, Codec<V> codec) {
    return new RedisCache<>(this, options, open(options), codec, null);
  }

  Table open(CacheOptions options) {
    CacheOptions.Settings settings = options.settings();
    Predicate<Throwable> isOwn = it -> it instanceof EncodeException || it instanceof NotStorable;
    settings.isOwnError =
        isOwn.or(requireNonNullElse(settings.isOwnError, DatabaseFailures::isOwnError));
    KeySpace keys = KeySpace.of(settings);
    if (settings.filterSource != null && keptFilters.add(keys.filters())) {
      new FilterKeeper(connections, keys, settings.filterSource).askAfter(Duration.ZERO);
    }
    var writes = new WriteCommands(connections, keys, settings);
    changes.register(writes);
    return new Table(
        client,
        new ReadCommands(
            connections, keys, settings.lease, client.barriers().confirms(), new Followed()),
        writes,
        settings.localFilterMaxAge == null || isInMemory
            ? null
            : client.localFilters().open(settings),
        tallies.computeIfAbsent(keys.prefix(), prefix -> new Tally()));
  }

  @Override
  public void invalidateTag(String tag, TagOptions options) {
    Checks.tag(tag);
    changes.invalidateTag(tag, options);
  }

  @Override
  public Optional<GuardLock> tryLock(String key, Duration length, Duration wait) {
    Checks.positiveStorable("length", length);
    return Lock.acquire(connections, key, length, Checks.notNegative("wait", wait), null);
  }

  @Override
  public ReentrantGuardLock reentrantLock(String key, Duration length) {
    Checks.positiveStorable("length", length);
    return new ThreadsLock(connections, threadsLocks, key, length);
  }

  @Override
  public Throttle throttle(String key, long limit, Duration window, long cost) {
    Checks.positiveStorable("window", window);
    List<Object> reply =
        connections.call(
            Request.guard("THROTTLE", key).add(limit).add(window).option("COST", cost));
    return new Throttle(Request.isOne(reply), (Long) reply.get(1), ofMillis((Long) reply.get(2)));
  }

  @Override
  public boolean isInOutage() {
    return connections.isInOutage();
  }

  @Override
  public int pendingWrites() {
    return client.pending().count();
  }

  @Override
  public long droppedWrites() {
    return client.pending().dropped();
  }

  @Override
  public void close() {
    try {
      client.barriers().close();
      connections.chores.close();
      client.pending().retry();
    } finally {
      connections.close();
      client.localFilters().close();
    }
    if (!client.pending().isEmpty()) {
      Errors.LOG.log(
          Level.ERROR, "closed with writes that Redis never took: old values may remain");
    }
  }
}
