package redisguard.localfilter;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import redisguard.commands.KeySpace;
import redisguard.commands.Sync;
import redisguard.connection.Connections;
import redisguard.connection.Errors;

/** One cache's copy of its filter, over all its shards. */
public final class LocalFilter {
  /** So that the server's audit of the gate goes on. */
  private static final int AUDIT_EVERY = 100;

  final KeySpace keys;
  private final Settings settings;
  private final Connections connections;
  private final List<SyncDriver> shards;
  private final AtomicLong lackingIds = new AtomicLong();
  private final AtomicLong syncs = new AtomicLong();
  private final Set<String> warnings = ConcurrentHashMap.newKeySet();

  /**
   * How a cache keeps its copy.
   *
   * @param maxAge zero for an exact copy
   * @param maxBytes for all shards together
   */
  record Settings(KeySpace keys, Duration maxAge, long maxBytes, Duration interval) {}

  LocalFilter(Connections connections, SyncThread thread, Settings settings) {
    this.connections = connections;
    this.keys = settings.keys;
    this.settings = settings;
    shards =
        keys.filters().stream().map(it -> new SyncDriver(this, connections, thread, it)).toList();
  }

  public boolean isExact() {
    return settings.maxAge.isZero();
  }

  /** Whether a current copy lacks the id. Without one, it asks for one in the background. */
  public boolean lacks(String id) {
    SyncDriver shard = shard(id);
    Snapshot snapshot = shard.current();
    if (snapshot == null) {
      shard.want();
    }
    return snapshot != null && snapshot.bits().lacks(id);
  }

  /** Counts an id that the copy lacks. True if it must go to the server all the same. */
  public boolean takeAuditTurn() {
    return lackingIds.incrementAndGet() % AUDIT_EVERY == 0;
  }

  /** Whether a copy that is within its max age lacks the id. */
  public boolean recentlyLacked(String id) {
    Snapshot snapshot = isExact() ? null : shard(id).current();
    return snapshot != null && snapshot.isYoungerThan(settings.maxAge) && snapshot.bits().lacks(id);
  }

  /** Ends, never with an error, once {@link #since} has its answer. */
  public CompletableFuture<Void> syncAfter(String id, long moment) {
    return shard(id).syncAfter(moment);
  }

  /** The id's shard, if it is current by a sync that was sent after that moment. Otherwise null. */
  public Snapshot since(String id, long moment) {
    Snapshot snapshot = shard(id).current();
    return snapshot != null && snapshot.isLaterThan(moment) ? snapshot : null;
  }

  /** Whether the last whole copy lacked the id, however old it is. That proves nothing. */
  public boolean lastLacked(String id) {
    Snapshot last = shard(id).copy.last();
    return last != null && last.isGating() && last.bits().lacks(id);
  }

  public Duration interval() {
    return settings.interval;
  }

  void addOwn(String id) {
    shard(id).copy.addOwn(id);
  }

  String name() {
    return keys.filterName();
  }

  long shardMaxBytes() {
    return Math.max(1, settings.maxBytes / Math.max(1, keys.shards()));
  }

  CompletableFuture<List<Object>> send(String filter, String cursor) {
    syncs.incrementAndGet();
    return connections.send(Sync.request(filter, cursor, shardMaxBytes(), keys.prefix()));
  }

  void warnOnce(String cause) {
    if (warnings.add(cause)) {
      Errors.LOG.log(
          Level.WARNING,
          "the filter " + name() + " is not copied, so every read goes to Redis: " + cause);
    }
  }

  long syncs() {
    return syncs.get();
  }

  Stream<ShardCopy> copies() {
    return shards.stream().map(shard -> shard.copy);
  }

  void close() {
    shards.forEach(SyncDriver::close);
  }

  private SyncDriver shard(String id) {
    return shards.get(keys.shard(id));
  }
}
