package redisguard.localfilter;

import java.time.Duration;
import java.util.Comparator;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import redisguard.CacheOptions;
import redisguard.commands.KeySpace;
import redisguard.connection.Connections;

/** All the copies of one client. */
public final class LocalFilters {
  private final Connections connections;
  private final SyncThread thread = new SyncThread();
  private final Map<LocalFilter.Settings, LocalFilter> filters = new ConcurrentHashMap<>();

  public LocalFilters(Connections connections) {
    this.connections = connections;
  }

  /** A cache that is opened again, as Spring's are, shares its copy. */
  public LocalFilter open(CacheOptions.Settings cache) {
    var settings =
        new LocalFilter.Settings(
            KeySpace.of(cache),
            cache.localFilterMaxAge,
            cache.localFilterMaxBytes,
            cache.syncInterval);
    return filters.computeIfAbsent(
        settings, same -> new LocalFilter(connections, thread, settings));
  }

  /** Tells the copies that may answer with no sync of a write by any cache with their filter. */
  public void addOwn(KeySpace writer, String id) {
    for (LocalFilter filter : filters.values()) {
      if (!filter.isExact() && filter.keys.filter(id).equals(writer.filter(id))) {
        filter.addOwn(id);
      }
    }
  }

  public long syncs(String prefix) {
    return of(prefix).mapToLong(LocalFilter::syncs).sum();
  }

  public long bytes(String prefix) {
    return of(prefix).flatMap(LocalFilter::copies).mapToLong(ShardCopy::bytes).sum();
  }

  /** That of the oldest shard. Empty if none has a whole copy. */
  public Optional<Duration> age(String prefix) {
    return of(prefix)
        .flatMap(LocalFilter::copies)
        .map(ShardCopy::last)
        .filter(Objects::nonNull)
        .map(last -> Duration.ofNanos(System.nanoTime() - last.sentAt()))
        .max(Comparator.naturalOrder());
  }

  private Stream<LocalFilter> of(String prefix) {
    return filters.values().stream().filter(filter -> filter.keys.prefix().equals(prefix));
  }

  /** Ends every wait for a sync, and frees the bits. */
  public void close() {
    thread.stop();
    filters.values().forEach(LocalFilter::close);
  }
}
