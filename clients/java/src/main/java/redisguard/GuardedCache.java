package redisguard;

import static java.util.Objects.requireNonNull;

import java.lang.System.Logger.Level;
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
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import redisguard.commands.Answer;
import redisguard.commands.FilterRebuild;
import redisguard.commands.KeySpace;
import redisguard.commands.WriteCommands;
import redisguard.connection.Errors;
import redisguard.loading.Client;
import redisguard.loading.Query;
import redisguard.loading.Read;
import redisguard.loading.Table;

/** The rows of one table, read through Redis. Safe to share between threads. */
public final class GuardedCache<V> {
  private final Caches caches;
  private final CacheOptions options;
  private final Table table;
  private final Codec<V> codec;
  private final Transaction transaction;
  private final WriteCommands writes;
  private final KeySpace keys;

  GuardedCache(
      Caches caches, CacheOptions options, Table table, Codec<V> codec, Transaction transaction) {
    this.caches = caches;
    this.options = options;
    this.table = table;
    this.codec = requireNonNull(codec, "codec");
    this.transaction = transaction;
    writes = table.writes();
    keys = writes.keys();
  }

  public CacheOptions options() {
    return options;
  }

  /** A cache of the same client and codec, with other options. */
  public GuardedCache<V> withOptions(CacheOptions other) {
    return new GuardedCache<>(caches, other, caches.open(other), codec, transaction);
  }

  /** The same cache, for values of another type. */
  public <T> GuardedCache<T> withCodec(Codec<T> other) {
    return new GuardedCache<>(caches, options, table, other, transaction);
  }

  /**
   * The same cache, for reads whose loaders run in this transaction. They fill only with settle.
   */
  public GuardedCache<V> within(Transaction current) {
    return new GuardedCache<>(caches, options, table, codec, requireNonNull(current, "current"));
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
    return readOne(id, read, true, same -> Tagged.of(loader.load(id)));
  }

  /** Reads rows in one pipeline and loads the missing ones together. The map keeps the order. */
  public Map<String, Outcome<V>> getMany(Collection<String> ids, BatchLoader<? extends V> loader) {
    return getMany(ids, ReadOptions.DEFAULT, loader);
  }

  /** The same, for fresh values or a named caller. */
  public Map<String, Outcome<V>> getMany(
      Collection<String> ids, ReadOptions read, BatchLoader<? extends V> loader) {
    requireNonNull(loader, "loader");
    return read(ids, read, true, missing -> encodeAll(loader.load(missing), row -> Tagged.of(row)));
  }

  /** As get, with a loader that tags what it finds, for {@link Guard#invalidateTag}. */
  public Outcome<V> getTagged(String id, Loader<Tagged<V>> loader) {
    return getTagged(id, ReadOptions.DEFAULT, loader);
  }

  /** The same, for a fresh value or a named caller. */
  public Outcome<V> getTagged(String id, ReadOptions read, Loader<Tagged<V>> loader) {
    requireNonNull(loader, "loader");
    return readOne(id, read, false, loader);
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
    return read(ids, read, false, missing -> encodeAll(loader.load(missing), row -> row));
  }

  private Outcome<V> readOne(
      String id, ReadOptions read, boolean mayProbe, Loader<Tagged<V>> loader) {
    Outcome<V> kept = kept(id, read);
    if (kept != null) {
      return kept;
    }
    BatchLoader<Tagged<byte[]>> batch =
        one -> encodeAll(Collections.singletonMap(id, loader.load(id)), row -> row);
    return readRemote(List.of(id), query(read, batch, mayProbe)).get(id);
  }

  private Map<String, Outcome<V>> read(
      Collection<String> ids,
      ReadOptions read,
      boolean mayProbe,
      BatchLoader<Tagged<byte[]>> loader) {
    Map<String, Outcome<V>> outcomes = new LinkedHashMap<>();
    new LinkedHashSet<>(ids).forEach(id -> outcomes.put(id, kept(id, read)));
    List<String> remote =
        outcomes.keySet().stream().filter(id -> outcomes.get(id) == null).toList();
    outcomes.putAll(readRemote(remote, query(read, loader, mayProbe)));
    return outcomes;
  }

  private Query query(ReadOptions read, BatchLoader<Tagged<byte[]>> loader, boolean mayProbe) {
    Predicate<byte[]> isDecodable = bytes -> decodeOrNull(Outcome.of(Status.HIT, bytes)) != null;
    return new Query(read, loader, mayProbe, transaction, isDecodable, false);
  }

  /** Null unless the local cache has an answer that can be decoded. */
  private Outcome<V> kept(String id, ReadOptions read) {
    table.client().connections().checkOpen();
    Outcome<byte[]> kept = read.fresh() ? null : table.kept(id);
    return kept == null ? null : counted(decodeOrNull(kept));
  }

  /** A value that cannot be decoded is read again, warily, so that a hit is decoded only once. */
  private Map<String, Outcome<V>> readRemote(List<String> ids, Query query) {
    Map<String, Outcome<V>> outcomes = new HashMap<>();
    List<String> undecodable = new ArrayList<>();
    Read.run(table, query, ids)
        .forEach(
            (id, outcome) -> {
              if (outcomes.compute(id, (same, none) -> counted(decodeOrNull(outcome))) == null) {
                undecodable.add(id);
              }
            });
    if (!undecodable.isEmpty()) {
      Read.run(table, query.wary(), undecodable)
          .forEach((id, outcome) -> outcomes.put(id, counted(decode(id, outcome))));
    }
    return outcomes;
  }

  private Outcome<V> counted(Outcome<V> outcome) {
    if (outcome != null) {
      table.tally().countRead(outcome.status());
    }
    return outcome;
  }

  /** The fresh value or null marker that Redis holds, if any. It takes no lease. */
  public Optional<Outcome<V>> peek(String id) {
    Client client = table.client();
    Answer answer = client.connections().await(table.reads().readOnly(id, ReadOptions.FRESH));
    return answer.isMiss() || client.pending().doubts(keys, id, answer)
        ? Optional.empty()
        : Optional.ofNullable(decodeOrNull(answer.outcome()));
  }

  /**
   * Call after the database commits a change to the row.
   *
   * @throws UnavailableException if Redis may hold the old value until the write is retried
   */
  public void invalidate(String id) {
    invalidateMany(Collections.singleton(id));
  }

  /** As invalidate, in one pipeline. Every id is tried, whatever happens to the others. */
  public void invalidateMany(Collection<String> ids) {
    caches.write(writes, ids, id -> writes.invalidate(id, null));
  }

  /** As invalidate, but the old value is served as stale for up to that long, while one reloads. */
  public void invalidateSoftly(String id, Duration window) {
    Checks.positiveStorable("window", window);
    write(id, same -> writes.invalidate(id, window));
  }

  /** Call after the database commits a new row: clears "no such row" and tells the filter. */
  public void created(String id) {
    invalidate(id);
  }

  /** Call after the database deletes a row. Its id stays in the filter, so a marker answers. */
  public void deleted(String id) {
    write(id, writes::markDeleted);
  }

  /** Stores a value, or "no such row" for null. Racing puts can cross: prefer invalidate. */
  public void put(String id, V value) {
    byte[] bytes = value == null ? null : encode(id, value);
    write(id, same -> writes.put(id, bytes));
  }

  /** As put, for a value that is known to be the newest: it ends the key's settle window. */
  public void replace(String id, V value) {
    byte[] bytes = value == null ? null : encode(id, value);
    write(id, same -> writes.replace(id, bytes));
  }

  /** Removes this cache's values, by a SCAN of the whole server. With settle it does so twice. */
  public void clear() {
    caches.clear(writes);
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
    return new FilterRebuild(writes.connections(), keys).run(rebuild, ids);
  }

  /** What the caches with this prefix have done in this process. */
  public Counts counts() {
    return table.tally().snapshot(table.client().localFilters(), keys.prefix());
  }

  private void write(String id, Function<String, CompletableFuture<?>> command) {
    caches.write(writes, Collections.singleton(id), command);
  }

  private <R> Map<String, Tagged<byte[]>> encodeAll(
      Map<String, R> rows, Function<R, Tagged<V>> withTags) {
    Map<String, Tagged<byte[]>> encoded = new HashMap<>();
    requireNonNull(rows, "the batch loader returned null instead of a map")
        .forEach(
            (id, row) -> {
              if (row != null) {
                encoded.put(id, withTags.apply(row).map(value -> encode(id, value)));
              }
            });
    return encoded;
  }

  private byte[] encode(String id, V value) {
    try {
      return requireNonNull(codec.encode(value), "the codec returned null");
    } catch (Exception e) {
      throw new EncodeException(keys.key(id), e);
    }
  }

  private Outcome<V> decodeOrNull(Outcome<byte[]> outcome) {
    try {
      return decode("", outcome);
    } catch (GuardException e) {
      Errors.LOG.log(Level.DEBUG, "a cached value is taken for a miss", e);
      return null;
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
