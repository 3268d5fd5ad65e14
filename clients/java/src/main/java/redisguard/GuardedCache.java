package redisguard;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** The rows of one table, read through Redis. Safe to share between threads. */
public final class GuardedCache<V> {
  private static final int CLEAR_BATCH = 1000;

  private final Guard guard;
  private final CacheOptions options;
  private final Codec<V> codec;
  private final KeySpace keys;
  private final CacheCommands commands;

  GuardedCache(Guard guard, CacheOptions options, Codec<V> codec) {
    this.guard = guard;
    this.options = options;
    this.codec = requireNonNull(codec, "codec");
    this.keys = options.keys();
    this.commands = new CacheCommands(guard.connections, options);
  }

  /**
   * Reads a row, calling the loader only if this caller wins the right to.
   *
   * @throws LoadException if the loader throws
   */
  public Outcome<V> get(String id, Loader<? extends V> loader) {
    return get(id, ReadOptions.DEFAULT, loader);
  }

  /** The same, for a fresh value or a named caller. */
  public Outcome<V> get(String id, ReadOptions read, Loader<? extends V> loader) {
    requireNonNull(loader, "loader");
    return getMany(
            Collections.singleton(id), read, one -> Collections.singletonMap(id, loader.load(id)))
        .get(id);
  }

  /** Reads rows in one pipeline and loads the missing ones together. The map keeps the order. */
  public Map<String, Outcome<V>> getMany(Collection<String> ids, BatchLoader<? extends V> loader) {
    return getMany(ids, ReadOptions.DEFAULT, loader);
  }

  /** The same, for fresh values or a named caller. */
  public Map<String, Outcome<V>> getMany(
      Collection<String> ids, ReadOptions read, BatchLoader<? extends V> loader) {
    requireNonNull(loader, "loader");
    return read(ids, read, missing -> encodeAll(loader.load(missing), row -> Tagged.of(row)));
  }

  /** As get, with a loader that tags what it finds, for {@link Guard#invalidateTag}. */
  public Outcome<V> getTagged(String id, Loader<Tagged<V>> loader) {
    return getTagged(id, ReadOptions.DEFAULT, loader);
  }

  /** The same, for a fresh value or a named caller. */
  public Outcome<V> getTagged(String id, ReadOptions read, Loader<Tagged<V>> loader) {
    requireNonNull(loader, "loader");
    return getManyTagged(
            Collections.singleton(id), read, one -> Collections.singletonMap(id, loader.load(id)))
        .get(id);
  }

  /** As getMany, with a loader that tags each row. An id that it leaves out has no tags. */
  public Map<String, Outcome<V>> getManyTagged(
      Collection<String> ids, BatchLoader<Tagged<V>> loader) {
    return getManyTagged(ids, ReadOptions.DEFAULT, loader);
  }

  /** The same, for fresh values or a named caller. */
  public Map<String, Outcome<V>> getManyTagged(
      Collection<String> ids, ReadOptions read, BatchLoader<Tagged<V>> loader) {
    requireNonNull(loader, "loader");
    return read(ids, read, missing -> encodeAll(loader.load(missing), row -> row));
  }

  private Map<String, Outcome<V>> read(
      Collection<String> ids, ReadOptions read, BatchLoader<Tagged<byte[]>> loader) {
    guard.connections.checkOpen();
    Map<String, Outcome<V>> outcomes = new LinkedHashMap<>();
    Set<String> remote = new LinkedHashSet<>();
    for (String id : ids) {
      Outcome<byte[]> kept = read.fresh() ? null : guard.local.get(keys.key(id));
      outcomes.put(id, kept == null ? null : decode(id, kept));
      if (kept == null) {
        remote.add(id);
      }
    }
    if (!remote.isEmpty()) {
      new Read(guard, commands, options, read, loader)
          .run(remote)
          .forEach((id, outcome) -> outcomes.put(id, decode(id, outcome)));
    }
    return outcomes;
  }

  /** The fresh value or null marker that Redis holds, if any. It takes no lease. */
  public Optional<Outcome<V>> peek(String id) {
    Answer answer = guard.connections.await(commands.readOnly(id, ReadOptions.FRESH));
    return answer.isMiss() ? Optional.empty() : Optional.of(decode(id, answer.outcome()));
  }

  /**
   * Call after the database commits a change to the row.
   *
   * @throws UnavailableException if Redis may still hold the old value
   */
  public void invalidate(String id) {
    write(id, () -> commands.invalidate(id, null));
  }

  /** As invalidate, but the old value is served as stale for up to that long, while one reloads. */
  public void invalidateSoftly(String id, Duration window) {
    Checks.positive("window", window);
    write(id, () -> commands.invalidate(id, window));
  }

  /** Call after the database commits a new row: clears "no such row" and tells the filter. */
  public void created(String id) {
    invalidate(id);
  }

  /** Call after the database deletes a row. Its id stays in the filter, so a marker answers. */
  public void deleted(String id) {
    write(id, () -> commands.markDeleted(id));
  }

  /** Stores a value, or "no such row" for null. Racing puts can cross: prefer invalidate. */
  public void put(String id, V value) {
    byte[] bytes = value == null ? null : encode(id, value);
    if (bytes != null && keys.filterName() != null) {
      created(id);
    }
    write(id, () -> commands.fill(id, Tagged.of(bytes), null));
  }

  /** Removes every key with this cache's prefix, by a SCAN of the whole server. */
  public void clear() {
    Set<String> filters = Set.copyOf(keys.filters());
    List<CompletableFuture<?>> replies = new ArrayList<>();
    try {
      guard.connections.scan(
          keys.prefix(),
          key -> {
            if (!filters.contains(key)) {
              replies.add(guard.connections.send(new Request("UNLINK").key(key)));
            }
            if (replies.size() == CLEAR_BATCH) {
              replies.forEach(guard.connections::await);
              replies.clear();
            }
          });
      replies.forEach(guard.connections::await);
    } finally {
      guard.flights.detachAll();
      guard.local.clear();
    }
  }

  /**
   * Builds the filter anew while the old one goes on gating. Every instance may call this at once.
   *
   * @param ids starts a scan of the database's primary. It is called only once the build is
   *     reserved, so that no new row is missed. The stream is closed afterwards.
   * @throws LoadException if the scan throws; nothing is committed
   */
  public Rebuild rebuildFilter(RebuildOptions rebuild, Callable<? extends Stream<?>> ids) {
    if (keys.filterName() == null) {
      throw new IllegalStateException("the cache " + keys.prefix() + " has no filter to rebuild");
    }
    return new FilterRebuild(guard.connections, keys).run(rebuild, ids);
  }

  /** This process forgets the key whether or not Redis takes the write. */
  private void write(String id, Supplier<CompletableFuture<?>> command) {
    String key = keys.key(id);
    try {
      guard.connections.await(command.get());
    } finally {
      guard.flights.detach(key);
      guard.local.invalidate(key);
    }
  }

  private <R> Map<String, Tagged<byte[]>> encodeAll(
      Map<String, R> rows, Function<R, Tagged<V>> withTags) {
    Map<String, Tagged<byte[]>> encoded = new HashMap<>();
    requireNonNull(rows, "the batch loader returned null instead of a map")
        .forEach(
            (id, row) -> {
              if (row != null) {
                Tagged<V> found = withTags.apply(row);
                byte[] bytes = found.value() == null ? null : encode(id, found.value());
                encoded.put(id, new Tagged<>(bytes, found.tags()));
              }
            });
    return encoded;
  }

  private byte[] encode(String id, V value) {
    try {
      return requireNonNull(codec.encode(value), "the codec returned null");
    } catch (Exception e) {
      throw new GuardException("cannot encode the value of " + keys.key(id) + ": " + e, e);
    }
  }

  private Outcome<V> decode(String id, Outcome<byte[]> outcome) {
    return outcome.map(
        bytes -> {
          try {
            return requireNonNull(codec.decode(bytes), "the codec returned null");
          } catch (Exception e) {
            throw new GuardException("cannot decode the value of " + keys.key(id) + ": " + e, e);
          }
        });
  }
}
