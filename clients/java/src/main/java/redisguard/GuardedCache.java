package redisguard;

import java.time.Duration;
import java.util.Collection;
import java.util.Collections;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.stream.Stream;

/** The rows of one table, read through Redis. Safe to share between threads. */
public interface GuardedCache<V> {
  CacheOptions options();

  Codec<V> codec();

  /** A cache of the same client and codec, with other options. */
  GuardedCache<V> withOptions(CacheOptions other);

  /** The same cache, for values of another type. */
  <T> GuardedCache<T> withCodec(Codec<T> other);

  /**
   * The same cache, for reads whose loaders run in this transaction. They fill only with settle.
   */
  GuardedCache<V> within(Transaction current);

  /**
   * Reads a row, calling the loader only if this caller wins the right to.
   *
   * @throws LoadException if the loader throws
   */
  default Outcome<V> get(String id, Loader<? extends V> loader) {
    return get(id, ReadOptions.DEFAULT, loader);
  }

  /** The same, with options for this read. */
  Outcome<V> get(String id, ReadOptions read, Loader<? extends V> loader);

  /** Reads rows in one pipeline and loads the missing ones together. The map keeps the order. */
  default Map<String, Outcome<V>> getMany(Collection<String> ids, BatchLoader<? extends V> loader) {
    return getMany(ids, ReadOptions.DEFAULT, loader);
  }

  /** The same, with options for this read. */
  Map<String, Outcome<V>> getMany(
      Collection<String> ids, ReadOptions read, BatchLoader<? extends V> loader);

  /** As get, with a loader that tags what it finds, for {@link Guard#invalidateTag}. */
  default Outcome<V> getTagged(String id, Loader<Tagged<V>> loader) {
    return getTagged(id, ReadOptions.DEFAULT, loader);
  }

  /** The same, with options for this read. */
  Outcome<V> getTagged(String id, ReadOptions read, Loader<Tagged<V>> loader);

  /** As getMany, with a loader that tags each row. An id that it leaves out has no tags. */
  default Map<String, Outcome<V>> getManyTagged(
      Collection<String> ids, BatchLoader<Tagged<V>> loader) {
    return getManyTagged(ids, ReadOptions.DEFAULT, loader);
  }

  /** The same, with options for this read. */
  Map<String, Outcome<V>> getManyTagged(
      Collection<String> ids, ReadOptions read, BatchLoader<Tagged<V>> loader);

  /**
   * The fresh value or null marker that Redis holds, if any. It takes no lease, and is empty for
   * whatever would need a barrier: a followed cache's marker, and anything with maxStaleness.
   */
  Optional<Outcome<V>> peek(String id);

  /**
   * Call after the database commits a change to the row.
   *
   * @throws UnavailableException if Redis may hold the old value until the write is retried
   */
  default void invalidate(String id) {
    invalidateMany(Collections.singleton(id));
  }

  /** As invalidate, in one pipeline. Every id is tried, whatever happens to the others. */
  void invalidateMany(Collection<String> ids);

  /** As invalidate, but the old value is served as stale for up to that long, while one reloads. */
  void invalidateSoftly(String id, Duration window);

  /** Call after the database commits a new row: clears "no such row" and tells the filter. */
  default void created(String id) {
    invalidate(id);
  }

  /** Call after the database deletes a row. Its id stays in the filter, so a marker answers. */
  void deleted(String id);

  /**
   * Stores a value, or "no such row" for null. Racing puts can cross: prefer invalidate. It does
   * just that with maxStaleness, and for null once reads have shown that the cache is followed.
   */
  void put(String id, V value);

  /** As put, for a value that is known to be the newest: it ends the key's settle window. */
  void replace(String id, V value);

  /**
   * As replace, but it invalidates if another has written the key since that checkpoint, so racing
   * writers cannot cross.
   */
  void replace(String id, V value, String checkpoint);

  /** Call before the database commits the row that will be given to replace. */
  String checkpoint();

  /** Removes this cache's values, by a SCAN of the whole server. With settle it does so twice. */
  void clear();

  /**
   * Builds the filter anew while the old one goes on gating. Every instance may call this at once.
   *
   * @param ids starts a scan of the database's primary. It is called only once the build is
   *     reserved, so that no new row is missed. The stream is closed afterwards.
   * @throws LoadException if the scan throws; nothing is committed
   */
  Rebuild rebuildFilter(RebuildOptions rebuild, Callable<? extends Stream<?>> ids);

  /** What the caches with this prefix have done in this process. */
  Counts counts();
}
