package redisguard;

import static java.time.Duration.ofMillis;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.lettuce.core.RedisURI;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.stream.Stream;
import redisguard.commands.Locks;
import redisguard.connection.Chores;
import redisguard.connection.Connections;
import redisguard.connection.Endpoint;
import redisguard.connection.Errors;
import redisguard.connection.Request;
import redisguard.loading.Client;
import redisguard.loading.Confirming;
import redisguard.loading.Flights;
import redisguard.loading.LocalCache;
import redisguard.loading.PendingWrites;
import redisguard.localfilter.LocalFilters;

/** A client of the guard module. Make one for the process and share it. */
public final class Guard implements AutoCloseable {
  final Client client;
  final Caches caches;
  private final Connections connections;

  Guard(GuardBuilder settings) {
    var local = new LocalCache(settings.localEntries, settings.absentTtl, settings.outageServing);
    var endpoint =
        new Endpoint(
            settings.uris,
            settings.isCluster,
            settings.ssl,
            settings.timeout,
            settings.waitingConnections);
    connections = new Connections(endpoint, local, settings.startsInOutage);
    client =
        new Client(
            connections,
            local,
            new LocalFilters(connections),
            new Flights(),
            new PendingWrites(connections, settings.pendingWrites),
            new Confirming(settings.confirmations, settings.confirmWait, settings.confirmInterval),
            new Semaphore(settings.outageLoads, true),
            new ThreadPoolExecutor(
                0,
                settings.backgroundRefreshes,
                60,
                SECONDS,
                new SynchronousQueue<>(),
                Chores.daemons("guard-refresh")));
    caches = new Caches(client);
  }

  /** Connects with the default settings. */
  public static Guard connect(String url) {
    return builder(url).connect();
  }

  /** For one server ({@code redis://}, {@code rediss://}) or {@code redis-sentinel://}. */
  public static GuardBuilder builder(String url) {
    return builder(RedisURI.create(url));
  }

  /** The same from a Lettuce URI, whose timeout will be set to the builder's. */
  public static GuardBuilder builder(RedisURI uri) {
    return new GuardBuilder(List.of(uri), false);
  }

  /** For a cluster, from the URLs of some of its nodes. */
  public static GuardBuilder cluster(String... urls) {
    return cluster(Stream.of(urls).map(RedisURI::create).toList());
  }

  /** The same from Lettuce URIs, whose timeouts will be set to the builder's. */
  public static GuardBuilder cluster(List<RedisURI> uris) {
    return new GuardBuilder(List.copyOf(uris), true);
  }

  public <V> GuardedCache<V> cache(CacheOptions options, Codec<V> codec) {
    return new GuardedCache<>(caches, options, caches.open(options), codec, null);
  }

  /**
   * Call after the database commits a change: removes whatever was loaded with this tag, in every
   * cache.
   *
   * @throws UnavailableException if some primary may hold old values until the retry
   */
  public void invalidateTag(String tag) {
    invalidateTag(tag, TagOptions.DEFAULT);
  }

  /** The same, softly or with a settle window. */
  public void invalidateTag(String tag, TagOptions options) {
    Tagged.check(tag);
    caches.invalidateTag(tag, options);
  }

  /**
   * Takes a lock, for a try-with-resources block.
   *
   * @param length how long the lock outlives a holder that dies
   * @throws LockException if the wait runs out
   */
  public GuardLock lock(String key, Duration length, Duration wait) {
    return tryLock(key, length, wait)
        .orElseThrow(
            () ->
                new LockException(
                    "the lock " + key + " was still taken after " + wait.toMillis() + " ms"));
  }

  /** As lock, but empty if the wait runs out. */
  public Optional<GuardLock> tryLock(String key, Duration length, Duration wait) {
    Checks.positiveStorable("length", length);
    return Locks.acquire(connections, key, length, Checks.notNegative("wait", wait))
        .map(lease -> new GuardLock(connections, key, lease));
  }

  /** Counts one call against a limit for any span of the window. */
  public Throttle throttle(String key, long limit, Duration window) {
    return throttle(key, limit, window, 1);
  }

  /** The same, for a call that counts as several. */
  public Throttle throttle(String key, long limit, Duration window, long cost) {
    Checks.positiveStorable("window", window);
    List<Object> reply =
        connections.call(
            Request.guard("THROTTLE", key).add(limit).add(window).option("COST", cost));
    return new Throttle(Request.isOne(reply), (Long) reply.get(1), ofMillis((Long) reply.get(2)));
  }

  /** True while no node of Redis answers. */
  public boolean isInOutage() {
    return connections.isInOutage();
  }

  /** How many failed writes are waiting for their retry. */
  public int pendingWrites() {
    return client.pending().count();
  }

  /** How many failed writes there has been no room to keep. */
  public long droppedWrites() {
    return client.pending().dropped();
  }

  /** Cancels background work, tries the pending writes once more, and disconnects. */
  @Override
  public void close() {
    Chores.stop(client.refreshers(), connections.timeout);
    try {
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
