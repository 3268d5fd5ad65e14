package redisguard.client;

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
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import redisguard.BatchLoader;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Counts;
import redisguard.GuardException;
import redisguard.GuardedCache;
import redisguard.Loader;
import redisguard.Outcome;
import redisguard.ReadOptions;
import redisguard.Rebuild;
import redisguard.RebuildOptions;
import redisguard.Status;
import redisguard.Tagged;
import redisguard.Transaction;
import redisguard.checks.Checks;
import redisguard.commands.Answer;
import redisguard.commands.FilterRebuild;
import redisguard.connection.Errors;
import redisguard.loading.Client;
import redisguard.loading.Kept;
import redisguard.loading.Query;
import redisguard.loading.Read;
import redisguard.loading.Table;
import redisguard.values.RoundTrip;

/** Turns one cache's values into bytes and back, around its reads and writes. */
record RedisCache<V>(
    RedisGuard guard, CacheOptions options, Table table, Codec<V> codec, Transaction transaction)
    implements GuardedCache<V> {
  RedisCache {
    requireNonNull(codec, "codec");
  }

  @Override
  public CacheOptions options() {
    return options;
  }

  @Override
  public GuardedCache<V> withOptions(CacheOptions other) {
    return new RedisCache<>(guard, other, guard.open(other), codec, transaction);
  }

  @Override
  public <T> GuardedCache<T> withCodec(Codec<T> other) {
    return new RedisCache<>(guard, options, table, other, transaction);
  }

  @Override
  public GuardedCache<V> within(Transaction current) {
    return new RedisCache<>(guard, options, table, codec, requireNonNull(current, "current"));
  }

  @Override
  public Outcome<V> get(String id, ReadOptions read, Loader<? extends V> loader) {
    requireNonNull(loader, "loader");
    return readOne(id, read, true, same -> Tagged.of(loader.load(id)));
  }

  @Override
  public Map<String, Outcome<V>> getMany(
      Collection<String> ids, ReadOptions read, BatchLoader<? extends V> loader) {
    requireNonNull(loader, "loader");
    return read(ids, read, true, missing -> encodeAll(loader.load(missing), row -> Tagged.of(row)));
  }

  @Override
  public Outcome<V> getTagged(String id, ReadOptions read, Loader<Tagged<V>> loader) {
    requireNonNull(loader, "loader");
    return readOne(id, read, false, loader);
  }

  @Override
  public Map<String, Outcome<V>> getManyTagged(
      Collection<String> ids, ReadOptions read, BatchLoader<Tagged<V>> loader) {
    requireNonNull(loader, "loader");
    return read(ids, read, false, missing -> encodeAll(loader.load(missing), row -> row));
  }

  @Override
  public Optional<Outcome<V>> peek(String id) {
    Client client = table.client();
    if (table.hasMaxStaleness()) {
      client.connections().checkOpen();
      return Optional.empty();
    }
    Answer answer = client.connections().await(table.reads().peek(id));
    return answer.isMiss()
            || answer.status() == Status.STALE
            || client.pending().doubts(table.keys(), id, answer)
        ? Optional.empty()
        : Optional.ofNullable(decodeOrNull(answer.outcome()));
  }

  @Override
  public void invalidateMany(Collection<String> ids) {
    guard.changes.writeKeys(table.writes(), ids, id -> table.writes().invalidate(id, null));
  }

  @Override
  public void invalidateSoftly(String id, Duration window) {
    Checks.positiveStorable("window", window);
    write(id, same -> table.writes().invalidate(id, window));
  }

  @Override
  public void deleted(String id) {
    write(id, table.writes()::markDeleted);
  }

  @Override
  public void put(String id, V value) {
    store(id, value, table.writes()::put);
  }

  @Override
  public void replace(String id, V value) {
    replace(id, value, null);
  }

  @Override
  public void replace(String id, V value, String checkpoint) {
    store(id, value, (same, bytes) -> table.writes().replace(id, bytes, checkpoint));
  }

  @Override
  public String checkpoint() {
    return table.writes().checkpoint();
  }

  /** With no lease, it could land after the follower has applied a newer change. */
  private void store(String id, V value, BiFunction<String, byte[], CompletableFuture<?>> command) {
    if (table.hasMaxStaleness() || value == null && table.reads().isKnownToConfirm()) {
      invalidate(id);
    } else {
      byte[] bytes = value == null ? null : encode(id, value);
      write(id, same -> command.apply(id, bytes));
    }
  }

  @Override
  public void clear() {
    guard.changes.clear(table.writes());
  }

  @Override
  public Rebuild rebuildFilter(RebuildOptions rebuild, Callable<? extends Stream<?>> ids) {
    if (table.keys().filterName() == null) {
      throw new IllegalStateException(
          "the cache " + table.keys().prefix() + " has no filter to rebuild");
    }
    try (var build = new FilterRebuild(table.client().connections(), table.keys(), rebuild)) {
      return build.reserve() ? build.complete(ids) : Rebuild.BUSY;
    }
  }

  @Override
  public Counts counts() {
    return table.tally().snapshot(table.client().localFilters(), table.keys().prefix());
  }

  private Outcome<V> readOne(
      String id, ReadOptions read, boolean mayProbe, Loader<Tagged<V>> loader) {
    return table
        .settings()
        .tracer
        .read(() -> findOne(id, read, mayProbe, loader), outcome -> nameOf(List.of(outcome)));
  }

  private Outcome<V> findOne(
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
    return table
        .settings()
        .tracer
        .read(() -> find(ids, read, mayProbe, loader), outcomes -> nameOf(outcomes.values()));
  }

  private String nameOf(Collection<Outcome<V>> outcomes) {
    List<Status> statuses = outcomes.stream().map(Outcome::status).distinct().toList();
    return statuses.size() == 1 ? statuses.get(0).name().toLowerCase(Locale.ROOT) : "mixed";
  }

  private Map<String, Outcome<V>> find(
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
    return new Query(table.complete(read), loader, mayProbe, transaction, isDecodable, false);
  }

  /** Null unless the local cache has an answer that can be decoded. */
  private Outcome<V> kept(String id, ReadOptions read) {
    table.client().connections().checkOpen();
    boolean mustAsk = read.fresh() || read.maxStaleness() != null || table.hasMaxStaleness();
    Kept kept = mustAsk ? null : table.kept(id);
    return kept == null ? null : counted(kept.decode(codec, this::decodeOrNull));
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

  private void write(String id, Function<String, CompletableFuture<?>> command) {
    guard.changes.writeKeys(table.writes(), Collections.singleton(id), command);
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
      return requireNonNull(RoundTrip.encode(codec, value), "the codec returned null");
    } catch (Exception e) {
      throw new EncodeException(table.keys().key(id), e);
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
            throw new GuardException(
                "cannot decode the value of " + table.keys().key(id) + ": " + e, e);
          }
        });
  }
}
