package redisguard;

import static java.time.Duration.ofMillis;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.lettuce.core.RedisURI;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.stream.Stream;

/** A client of the guard module. Make one for the process and share it. */
public final class Guard implements AutoCloseable {
  final Duration timeout;
  final LocalCache local;
  final Connections connections;
  final Flights flights = new Flights();
  final Semaphore outageSlots;
  final ThreadPoolExecutor refreshers;
  final ScheduledThreadPoolExecutor timer;

  Guard(GuardBuilder settings) {
    timeout = settings.timeout;
    local = new LocalCache(settings);
    outageSlots = new Semaphore(settings.outageLoads, true);
    refreshers =
        new ThreadPoolExecutor(
            0,
            settings.backgroundRefreshes,
            60,
            SECONDS,
            new SynchronousQueue<>(),
            daemons("guard-refresh"));
    timer = new ScheduledThreadPoolExecutor(1, daemons("guard-timer"));
    timer.setRemoveOnCancelPolicy(true);
    ConnectionWatch watch = new ConnectionWatch(local, timeout);
    connections = new Connections(settings, watch);
    timer.scheduleWithFixedDelay(watch::heartbeat, 1, 1, SECONDS);
    if (settings.localEntries > 0) {
      requireTracking();
    }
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
    return new GuardedCache<>(this, options, codec);
  }

  /**
   * Call after the database commits a change: removes whatever was loaded with this tag, in every
   * cache.
   *
   * @throws UnavailableException if some primary may still hold old values
   */
  public void invalidateTag(String tag) {
    invalidateTag(tag, TagOptions.DEFAULT);
  }

  /** The same, softly or with a settle window. */
  public void invalidateTag(String tag, TagOptions options) {
    Tagged.check(tag);
    try {
      connections.callEveryPrimary(
          () ->
              new Request("GUARD.INVALIDATETAG")
                  .add(tag)
                  .option("SOFT", options.soft())
                  .option("SETTLE", options.settle()));
    } finally {
      // Whether or not Redis took it. No reply names its tags, and a load has none until it ends.
      local.forgetTagged();
      flights.detachAll();
    }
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
    return GuardLock.acquire(
        this, key, Checks.positive("length", length), Checks.notNegative("wait", wait));
  }

  /** Counts one call against a limit for any span of the window. */
  public Throttle throttle(String key, long limit, Duration window) {
    return throttle(key, limit, window, 1);
  }

  /** The same, for a call that counts as several. */
  public Throttle throttle(String key, long limit, Duration window, long cost) {
    Checks.positive("window", window);
    List<Object> reply =
        connections.call(
            Request.guard("THROTTLE", key).add(limit).add(window).option("COST", cost));
    return new Throttle(Request.isOne(reply), (Long) reply.get(1), ofMillis((Long) reply.get(2)));
  }

  /** Cancels background refreshes, which gives their leases back, and disconnects. */
  @Override
  public void close() {
    refreshers.shutdownNow();
    try {
      refreshers.awaitTermination(timeout.toNanos(), NANOSECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    timer.shutdownNow();
    connections.close();
  }

  /** Fails at start-up, where a user who may not track would else go without a local cache. */
  private void requireTracking() {
    try {
      connections.call(ConnectionWatch.tracking());
    } catch (GuardException e) {
      close();
      throw e;
    }
  }

  private static ThreadFactory daemons(String name) {
    return task -> {
      Thread thread = new Thread(task, name);
      thread.setDaemon(true);
      return thread;
    };
  }
}
