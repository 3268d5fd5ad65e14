package redisguard;

import io.lettuce.core.RedisURI;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import redisguard.checks.Checks;

/** A client of the guard module. Make one for the process and share it. */
public interface Guard extends AutoCloseable {
  /** Connects with the default settings. */
  static Guard connect(String url) {
    return builder(url).connect();
  }

  /** For one server ({@code redis://}, {@code rediss://}) or {@code redis-sentinel://}. */
  static GuardBuilder builder(String url) {
    return builder(RedisURI.create(url));
  }

  /** The same from a Lettuce URI, whose timeout will be set to the builder's. */
  static GuardBuilder builder(RedisURI uri) {
    return new GuardBuilder(List.of(uri), false);
  }

  /** For a cluster, from the URLs of some of its nodes. */
  static GuardBuilder cluster(String... urls) {
    return cluster(Stream.of(urls).map(RedisURI::create).toList());
  }

  /** The same from Lettuce URIs, whose timeouts will be set to the builder's. */
  static GuardBuilder cluster(List<RedisURI> uris) {
    Checks.that(!uris.isEmpty(), "at least one URL is needed");
    return new GuardBuilder(List.copyOf(uris), true);
  }

  /** For tests: caches, filters, locks and rate limits that live in this one object. */
  static GuardBuilder inMemory() {
    return new GuardBuilder(List.of(), false);
  }

  <V> GuardedCache<V> cache(CacheOptions options, Codec<V> codec);

  /**
   * Call after the database commits a change: removes whatever was loaded with this tag, in every
   * cache.
   *
   * @throws UnavailableException if some primary may hold old values until the retry
   */
  default void invalidateTag(String tag) {
    invalidateTag(tag, TagOptions.DEFAULT);
  }

  /** The same, softly or with a settle window. */
  void invalidateTag(String tag, TagOptions options);

  /**
   * Takes a lock, for a try-with-resources block.
   *
   * @param length how long the lock outlives a holder that dies
   * @throws LockException if the wait runs out
   * @throws UnavailableException if Redis is down, or the lock did not reach its replicas in time
   */
  default GuardLock lock(String key, Duration length, Duration wait) {
    return tryLock(key, length, wait)
        .orElseThrow(
            () ->
                new LockException(
                    "the lock " + key + " was still taken after " + wait.toMillis() + " ms"));
  }

  /** As lock, but empty if the wait runs out. */
  Optional<GuardLock> tryLock(String key, Duration length, Duration wait);

  /**
   * A lock that is yet to be taken. All that this client makes for one key are the same lock.
   *
   * @param length how long the lock outlives a holder that dies
   */
  ReentrantGuardLock reentrantLock(String key, Duration length);

  /** Counts one call against a limit for any span of the window. */
  default Throttle throttle(String key, long limit, Duration window) {
    return throttle(key, limit, window, 1);
  }

  /** The same, for a call that counts as several. */
  Throttle throttle(String key, long limit, Duration window, long cost);

  /** True while no node of Redis answers. */
  boolean isInOutage();

  /** How many failed writes are waiting for their retry. */
  int pendingWrites();

  /** How many failed writes there has been no room to keep. */
  long droppedWrites();

  /** Cancels background work, tries the pending writes once more, and disconnects. */
  @Override
  void close();
}
